from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
import typer

from reconciler.cli.common import NODEASE_PANEL
from reconciler.errors import UsageError
from reconciler.hosts.model import file
from reconciler.schema.migrate import migrate as install
from reconciler.settings import Settings

Timeout = Annotated[float, typer.Option(min=1, metavar="SECONDS", help="Give up after this long.")]
say = partial(print, flush=True)


def migrate(
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Install this model. Without it, a stored model is kept.")
    ] = None,
    with_host_schema: Annotated[
        bool,
        typer.Option(
            "--with-host-schema",
            help="First create Nodease's tables, in an empty database.",
            rich_help_panel=NODEASE_PANEL,
        ),
    ] = False,
    timeout: Timeout = 3600,
) -> None:
    """Install, upgrade or repair, while the application keeps writing.

    Connect as the owner of the application's tables, and not through a transaction pooler. It is safe to repeat.

    With --model it exits 1, and changes nothing, while `model check` finds evidence that the model has not answered.

    \b
    Example:
      RECONCILER_DATABASE_URL=postgresql://owner@db/app reconciler migrate --model model.toml
    """
    if model and with_host_schema:
        raise UsageError("--with-host-schema creates Nodease's tables, and cannot be combined with --model")
    source = file.read(model) if model else None
    if source is not None:
        # A mistake in the file is reported without a database.
        file.parse(source)
    settings = Settings.load()
    anyio.run(partial(install, settings, say, source, with_host_schema=with_host_schema, limit_seconds=timeout))
