"""Breaks each guarantee in a copy of the code, and requires its test to fail."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from mutations.mutation import ROOT, Mutation, find_stale, load

_FOLDERS = ("reconciler", "sql", "tests", "deploy", "docs")


def run(mutation: Mutation) -> tuple[bool, str]:
    """Returns whether the test noticed, and what it said."""
    with tempfile.TemporaryDirectory() as copy:
        for folder in _FOLDERS:
            shutil.copytree(ROOT / folder, Path(copy, folder), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        Path(copy, mutation.file).write_text(mutation.mutated_source())
        report = Path(copy, "report.xml")
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-qx", f"--junitxml={report}", *mutation.test_ids()],
            cwd=copy,
            # Daemons that a test starts must load the copy too.
            env=os.environ | {"PYTHONPATH": copy},
            capture_output=True,
            text=True,
        )
        # An error in a fixture is no failure: it means that the mutation broke more than the guarantee.
        failure = ElementTree.parse(report).find(".//failure") if report.exists() else None
    if failure is None:
        return False, (done.stdout + done.stderr).strip().rpartition("\n")[2]
    said = failure.get("message", "")
    # A test that ran out of time may only have met a busy machine.
    return mutation.complaint in said and "pytest-timeout" not in said, said.partition("\n")[0][:200]


def main() -> int:
    parser = argparse.ArgumentParser(prog="make mutations ARGS=...", description=__doc__)
    parser.add_argument("prefixes", nargs="*", metavar="NAME", help="run only those whose names start like this")
    prefixes = tuple(parser.parse_args().prefixes or [""])
    chosen = [mutation for mutation in load() if mutation.name.startswith(prefixes)]
    for prefix in prefixes:
        if not any(mutation.name.startswith(prefix) for mutation in chosen):
            parser.error(f"no mutation's name starts with {prefix!r}")
    if stale := find_stale(chosen):
        sys.exit("\n".join(stale))

    caught = 0
    for mutation in chosen:
        noticed, said = run(mutation)
        caught += noticed
        print(f"{'caught' if noticed else 'MISSED'}  {mutation.name}  {said}", flush=True)
    print(f"{caught} of {len(chosen)} caught")
    return int(caught < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
