from functools import partial
from typing import Annotated

import anyio
import typer

from reconciler.database import migrate as migrations
from reconciler.settings import Settings

Timeout = Annotated[float, typer.Option(min=1, metavar="SECONDS", help="Give up after this long.")]
report = partial(print, flush=True)


def migrate(
    with_host_schema: Annotated[
        bool, typer.Option("--with-host-schema", help="First create the host's tables, in an empty database.")
    ] = False,
    timeout: Timeout = 3600,
) -> None:
    """Install, upgrade or repair, while the host keeps writing.

    Connect as the owner of the host's tables, and not through a transaction pooler. It is safe to repeat.

    \b
    Example:
      RECONCILER_DATABASE_URL=postgresql://owner@db/app reconciler migrate
    """
    dsn = Settings.load().dsn
    anyio.run(partial(migrations.migrate, dsn, report, with_host_schema=with_host_schema, limit_seconds=timeout))
