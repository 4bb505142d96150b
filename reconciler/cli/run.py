import gc
from functools import partial
from typing import Annotated

import anyio
import typer

from reconciler.settings import Settings
from reconciler.telemetry import logs


def run(
    once: Annotated[bool, typer.Option("--once", help="Recover, drain what is due, apply retention and exit.")] = False,
) -> None:
    """Run the cleanup daemon until SIGTERM.

    \b
    Example:
      RECONCILER_LOCAL_ROOT=/app/uploads reconciler run
    """
    from reconciler import daemon

    settings = Settings.load()
    logs.configure(settings.log_level)
    # A batch makes thousands of short-lived objects, and each collection would walk all that was imported.
    gc.freeze()
    gc.set_threshold(20_000)
    anyio.run(partial(daemon.run, settings, once=once))
