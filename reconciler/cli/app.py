"""The list of commands, and the one place where an error becomes a message and an exit code."""

import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from reconciler.cli import (
    adopt_volume,
    demo,
    doctor,
    events,
    grant,
    hold,
    migrate,
    pause,
    policy,
    proof,
    redrive,
    run,
    status,
    sweep,
    uninstall,
    verify,
)
from reconciler.cli.common import NODEASE_PANEL
from reconciler.cli.repeats import refuse_repeats
from reconciler.errors import ReconcilerError
from reconciler.hosts.model import cli as model
from reconciler.hosts.nodease.cli import delete, replay, undo
from reconciler.settings import Settings
from reconciler.telemetry import logs

# By task, in the order of --help.
COMMANDS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Set up": {
        "demo": demo.demo,
        "model": model.app,
        "migrate": migrate.migrate,
        "grant": grant.grant,
        "doctor": doctor.doctor,
        "run": run.run,
    },
    "Watch and repair": {
        "status": status.status,
        "events": events.app,
        "redrive": redrive.redrive,
        "verify": verify.verify,
    },
    "Hold cleanup back": {"policy": policy.app, "pause": pause.pause, "resume": pause.resume, "hold": hold.app},
    "Prove and maintain": {
        "proof": proof.proof,
        "sweep": sweep.sweep,
        "adopt-volume": adopt_volume.adopt_volume,
        "uninstall": uninstall.uninstall,
    },
    NODEASE_PANEL: {"delete": delete.delete, "undo": undo.undo, "replay": replay.replay},
}


class _InOrder(TyperGroup):
    """Typer would list every command that has subcommands last."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [name for commands in COMMANDS.values() for name in commands]


app = typer.Typer(
    cls=_InOrder,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for task, commands in COMMANDS.items():
    for name, command in commands.items():
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=task)
        else:
            app.command(name, rich_help_panel=task)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"reconciler {version('reconciler')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """When a row is deleted in PostgreSQL, removes its files and vectors too, through any crash.

    Settings come from RECONCILER_* environment variables.
    Exit codes: 0 done, 1 refused or a problem found, 2 wrong usage or settings.

    \b
    Example:
      reconciler demo
    """
    for name in Settings.unknown_names():
        if context.invoked_subcommand == "run":
            logs.configure("warning")
            logs.log.warning("unknown_setting", name=name)
        else:
            print(f"warning: {name} is not a setting, and is ignored", file=sys.stderr)


def run_app() -> None:
    logs.configure("critical")
    try:
        # Not app(), which would install its own traceback printer.
        command = typer.main.get_command(app)
        refuse_repeats(command, sys.argv[1:])
        command(prog_name="reconciler")
    except ReconcilerError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except ImportError:
        raise  # main() explains a missing library.
    except Exception as error:
        print(f"error: unexpected failure ({logs.summary(error)})", file=sys.stderr)
        sys.exit(1)
