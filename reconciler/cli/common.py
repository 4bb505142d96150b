"""What commands share: options, a connection, and output."""

import json
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, TypeVar
from uuid import UUID

import anyio
import typer
from rich.console import Console
from rich.table import Column, Table

from reconciler.hosts import registry
from reconciler.hosts.protocol import Host
from reconciler.postgres.connection import Connection, connect
from reconciler.postgres.long_reads import giving_way
from reconciler.settings import Settings
from reconciler.text import printable as printable
from reconciler.text import read_id

T = TypeVar("T")

# The heading under which --help lists what means nothing with a model.
NODEASE_PANEL = "Only for Nodease"

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def parse_id(text: str) -> UUID:
    if (id := read_id(text)) is None:
        raise typer.BadParameter("not a UUID")
    return id


def id_option(name: str, help: str, panel: str | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        name, parser=parse_id, metavar="ID", help=help, rich_help_panel=panel
    )
    return option


def _parse_actor(text: str) -> UUID:
    try:
        return parse_id(text)
    except typer.BadParameter:
        raise typer.BadParameter("not a UUID. With a model, leave it out: the actor is the database login.") from None


def parse_text(text: str) -> str:
    """An empty value is usually a shell variable that was not set, and must not pass for "all"."""
    if not text:
        raise typer.BadParameter("it is empty")
    if text != text.encode(errors="replace").decode():
        raise typer.BadParameter("it is not UTF-8")
    return text


def text_option(name: str, metavar: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, parser=parse_text, metavar=metavar, help=help)
    return option


# It stays text until the host has read it.
OrganizationText = Annotated[
    str | None, text_option("--organization", "ID", "One tenant: its value in the tenant column.")
]
NodeaseActor = Annotated[
    UUID | None,
    typer.Option(
        "--actor",
        parser=_parse_actor,
        metavar="ID",
        help="The user id of one of the organization's managers. Required, with --organization.",
        rich_help_panel=NODEASE_PANEL,
    ),
]
RequestId = Annotated[str | None, typer.Option(metavar="TEXT", help="A ticket or the like, for the record.")]


def with_database(job: Callable[[Connection], Awaitable[T]], timeout: float = 60, *, primary: bool = True) -> T:
    """A command that only reads passes `primary=False`, and then also works on a standby."""
    settings = Settings.load()

    async def connected() -> T:
        async with connect(settings.dsn, timeout, primary=primary) as connection:
            registry.require_event_types(await registry.installed(connection), settings)
            return await job(connection)

    return anyio.run(connected)


def with_host(job: Callable[[Connection, Host], Awaitable[T]], timeout: float = 60, *, primary: bool = True) -> T:
    async def on_host(connection: Connection) -> T:
        return await job(connection, await registry.require(connection))

    return with_database(on_host, timeout, primary=primary)


def with_long_read(job: Callable[[Connection, Host], Awaitable[T]], timeout: float) -> T:
    """For a command that can read the application's tables for long. It also works on a standby."""

    async def on_host(connection: Connection) -> T:
        return await job(connection, await registry.require(connection))

    return anyio.run(partial(giving_way, Settings.load().dsn, on_host, timeout, primary=False))


def console() -> Console:
    """Text is never taken for markup, and lines that go to a pipe are never wrapped."""
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 1000)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], prose: Sequence[str] = ()) -> Table:
    """Columns named in `prose` give way on a narrow terminal. Numbers are aligned right."""
    rows = list(rows)
    columns = (
        Column(
            header,
            no_wrap=bool(prose) and header not in prose,
            overflow="fold",
            justify="right" if rows and isinstance(rows[0][n], int) else "left",
        )
        for n, header in enumerate(headers)
    )
    result = Table(*columns, box=None, pad_edge=False, show_header=any(headers))
    for row in rows:
        result.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell or "-") for cell in row))
    return result


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def print_json(value: object) -> None:
    print(
        json.dumps(value, indent=2, default=lambda item: item.isoformat() if isinstance(item, datetime) else str(item))
    )
