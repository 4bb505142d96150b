from typing import Annotated

import anyio
import typer

from reconciler.cli.migrate import Timeout, report
from reconciler.database import uninstall as removal
from reconciler.errors import UsageError
from reconciler.settings import Settings


def uninstall(yes: Annotated[bool, typer.Option("--yes", help="Confirm.")] = False, timeout: Timeout = 3600) -> None:
    """Remove the functions, guards, indexes, grants and holds that `migrate` added, and every proof of erasure.

    It refuses while a purge is unfinished or dead. Nodease's audit rows and events stay, and a model's events go.

    \b
    Example:
      reconciler uninstall --yes
    """
    if not yes:
        raise UsageError(
            "this removes the lifecycle functions, guards, legal holds and proofs of erasure: add --yes to go ahead"
        )
    anyio.run(removal.uninstall, Settings.load().dsn, report, timeout)
