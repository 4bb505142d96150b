"""A mutation is one deliberate fault in the code, with the test that must notice it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]


class Stale(Exception):
    """The code or the tests have changed, and the mutation no longer fits them."""


@dataclass(frozen=True)
class Mutation:
    name: str
    file: str
    text: str
    replacement: str
    test: str
    complaint: str = ""

    def mutated_source(self) -> str:
        path = ROOT / self.file
        source = path.read_text() if path.is_file() else ""
        if (count := source.count(self.text)) != 1:
            raise Stale(f"{self.name}: its text must be in {self.file} once, but is there {count} times")
        return source.replace(self.text, self.replacement)

    def test_ids(self) -> list[str]:
        """The test is looked up by its name, so that it can move to another file."""
        files = [path for path in sorted(ROOT.glob("tests/**/test_*.py")) if f"def {self.test}(" in path.read_text()]
        if not files:
            raise Stale(f"{self.name}: there is no test called {self.test}")
        return [f"{path.relative_to(ROOT)}::{self.test}" for path in files]


def load() -> list[Mutation]:
    entries = tomllib.loads(Path(__file__).with_name("mutations.toml").read_text())
    return [Mutation(name, **fields) for name, fields in entries.items()]


def find_stale(mutations: list[Mutation]) -> list[str]:
    """Says why, for each that cannot be run."""
    problems = []
    for mutation in mutations:
        try:
            mutation.mutated_source()
            mutation.test_ids()
        except Stale as error:
            problems.append(str(error))
    return problems
