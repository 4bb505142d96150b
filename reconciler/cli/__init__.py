"""The `reconciler` command. Each command has a file of its own that parses, calls and prints."""

import os
import signal
import sys


def main() -> None:
    # Loading takes a moment, in which a pod may already be told to stop. Nothing is held yet.
    # Not sys.exit(): Python discards an exception that is raised inside one of the import system's callbacks.
    if sys.argv[1:2] == ["run"]:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda _number, _frame: os._exit(0))

    try:
        from reconciler.cli.app import run_app

        run_app()
    except ImportError as error:
        sys.exit(
            f"error: cannot import {error.name}. An installation made with --no-deps has only the gateway client. "
            "For this command, install reconciler with its dependencies in a virtual environment of its own."
        )
