"""The list of commands, and the one place where an error becomes a message and an exit code."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from reconciler.cli import (
    adopt_volume,
    delete,
    demo,
    doctor,
    events,
    grant,
    hold,
    migrate,
    model,
    pause,
    policy,
    proof,
    redrive,
    replay,
    run,
    status,
    sweep,
    undo,
    uninstall,
    verify,
)
from reconciler.cli.repeats import refuse_repeats
from reconciler.errors import ReconcilerError
from reconciler.settings import Settings
from reconciler.telemetry import logs

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.add_typer(model.app, name="model")
app.command()(migrate.migrate)
app.command()(run.run)
app.command()(status.status)
app.add_typer(events.app, name="events")
app.command()(redrive.redrive)
app.command()(pause.pause)
app.command()(pause.resume)
app.add_typer(policy.app, name="policy")
app.command()(delete.delete)
app.command()(undo.undo)
app.command()(proof.proof)
app.command()(replay.replay)
app.command()(doctor.doctor)
app.command()(verify.verify)
app.command()(sweep.sweep)
app.add_typer(hold.app, name="hold")
app.command()(grant.grant)
app.command()(adopt_volume.adopt_volume)
app.command()(uninstall.uninstall)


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

    Settings come from RECONCILER_* environment variables. Exit codes: 0 done, 1 refused or a problem found,
    2 wrong usage or settings.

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
