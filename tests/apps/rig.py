"""What every application's test needs: a database, a store, the product, and a table of what each delete left."""

import json
import os
import re
import subprocess
import tomllib
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.docs import ROOT, page
from tests.support.process import COMMAND, environment

CLEAN = "Clean"


def installed(application, program="python"):
    path = Path(os.environ.get("TEST_PROGRAMS", "/nonexistent"), application, "bin", program)
    assert path.exists(), f"{application} is not installed, or the tests were not run through make"
    return path


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


@dataclass(frozen=True)
class Part:
    """Something that an application stores, such as one file or the vectors of one text in one collection."""

    kind: str
    name: str
    exists: Callable[[], bool]


@dataclass
class Case:
    """One delete, with the parts that it should remove and those that it must not."""

    title: str
    goes: list[Part]
    stays: list[Part]

    def outcome(self):
        left = [part for part in self.goes if part.exists()]
        lost = [part for part in self.stays if not part.exists()]
        words = [f"**Destroys** {_kinds(lost)}"] * bool(lost) + [f"Leaves {_kinds(left)}"] * bool(left)
        return "; ".join(words) or CLEAN

    def assert_whole(self):
        assert [part for part in self.goes + self.stays if not part.exists()] == [], self.title


def _kinds(parts):
    return ", ".join(dict.fromkeys(part.kind for part in parts))


class Table:
    """What each delete left, with a column for each remedy."""

    def __init__(self, show):
        self.show = show
        self.rows = {}

    def measure(self, column, cases):
        for case in cases:
            self.rows.setdefault(case.title, {})[column] = case.outcome()

    def check(self, application, *columns):
        """Prints the table. Its last column must be clean, and the docs must show the same table."""
        lines = [("Delete", *columns), *((title, *map(row.get, columns)) for title, row in self.rows.items())]
        head, *body = (f"| {' | '.join(line)} |" for line in lines)
        text = "\n".join([head, "|---" * len(lines[0]) + "|", *body])
        self.show(f"\n\n{application}\n\n{text}\n")
        assert {row[columns[-1]] for row in self.rows.values()} == {CLEAN}
        assert f"\n{text}\n\n" in page(f"docs/apps/{application.lower().replace(' ', '-')}.md")


def _files_rules(model, flag=None):
    tables = tomllib.loads(model).get("tables", {})
    rules = ((name, rule) for name, table in tables.items() for rule in table.get("files", ()))
    return {
        (name, rule.get("at"), rule.get("under"), rule.get("store"))
        for name, rule in rules
        if not flag or rule.get(flag)
    }


@contextmanager
def stepped(*command, **variables):
    """Runs a program that ends each step with an empty line, and then waits for one.

    Yields a function that lets it take a step, and returns the lines of JSON that it printed.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), env=environment(variables), **pipes) as process:
        started = False

        def step():
            nonlocal started
            if started:
                print(file=process.stdin, flush=True)
            started, lines = True, []
            while (line := process.stdout.readline()) != "\n":
                assert line, f"{command} has ended"
                lines.append(json.loads(line))
            return lines

        try:
            yield step
        finally:
            process.kill()


class Rig:
    def __init__(self, dsn, db, folder, bucket):
        self.dsn = dsn
        self.db = db
        self.folder = folder
        self.bucket = bucket
        self.uploads = folder / "uploads"
        self.uploads.mkdir()
        self.settings = {"database_url": dsn, "local_root": self.uploads}
        if bucket:
            self.settings |= {"s3_bucket": bucket.name, "s3_endpoint_url": bucket.endpoint, "s3_prefix": "/"}

    def reconciler(self, *arguments):
        return run(*COMMAND, *arguments, env=environment(self.settings))

    def install_example(self, name, edits=None):
        """The test's files are seconds old, so it cannot wait for `min_age`."""
        text = "min_age = '0s'\n" + page(f"examples/{name}.toml").replace('\nmin_age = "5m"', "")
        for old, new in (edits or {}).items():
            text = text.replace(old, new)
        model = self.folder / "model.toml"
        model.write_text(text.replace('store = "local"', 'store = "s3"') if self.bucket else text)
        self.reconciler("model", "check", model)
        self.reconciler("migrate", "--model", model)
        self.reconciler("policy", "set", "--grace", "0s")

    def program(self, application, *arguments, **variables):
        """Runs the application's file in programs/, in its own environment."""
        script = ROOT / f"tests/apps/programs/{application}_app.py"
        return run(installed(application), script, *arguments, env=environment({"DATABASE": self.dsn} | variables))

    def assert_drafted(self, draft, model):
        """The draft must have each of the model's `files` rules, except those for a store that this test lacks."""
        wanted = {rule for rule in _files_rules(model) if rule[-1] != ("local" if self.bucket else "s3")}
        # An optional rule may be commented out, as a suggestion is.
        suggested = re.sub(r"(?m)^# (?=\[\[tables\..*\.files\]\]$|(at|under|store) = )", "", draft)
        rare = _files_rules(suggested) & _files_rules(model, "optional")
        assert wanted and wanted - _files_rules(draft) - rare == set(), draft

    def on_volume(self, name):
        return Part("file", name, (self.uploads / name).exists)

    def in_bucket(self, key):
        return Part("file", key, lambda: key in self.bucket.keys())  # noqa: SIM118

    def file(self, name):
        return self.in_bucket(name) if self.bucket else self.on_volume(name)
