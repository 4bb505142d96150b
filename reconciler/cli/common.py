"""What commands share: options, a connection, and output."""

import json
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated, TypeVar
from uuid import UUID

import anyio
import typer
from rich.console import Console
from rich.table import Column, Table

from reconciler.errors import UsageError
from reconciler.postgres.connection import Connection, connect
from reconciler.schema import catalog
from reconciler.schema.hosts import MODEL
from reconciler.settings import Settings

T = TypeVar("T")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def parse_id(text: str) -> UUID:
    try:
        return UUID(text.strip().strip("\"',"))
    except ValueError:
        raise typer.BadParameter("not a UUID") from None


def id_option(name: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, parser=parse_id, metavar="ID", help=help)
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


# It stays text until organization_for() has asked the database which host it has.
OrganizationText = Annotated[
    str | None, text_option("--organization", "ID", "An organization's id or, with a model, a tenant's value.")
]
NodeaseActor = Annotated[
    UUID | None,
    typer.Option("--actor", parser=_parse_actor, metavar="ID", help="For Nodease: the user id of one of its managers."),
]
RequestId = Annotated[str | None, typer.Option(metavar="TEXT", help="A ticket or the like, for the audit row.")]


def with_database(job: Callable[[Connection], Awaitable[T]], timeout: float = 60, *, primary: bool = True) -> T:
    """A command that only reads passes `primary=False`, and then also works on a standby."""
    dsn = Settings.load().dsn

    async def connected() -> T:
        async with connect(dsn, timeout, primary=primary) as connection:
            return await job(connection)

    return anyio.run(connected)


async def has_model(connection: Connection) -> bool:
    return await catalog.installed_host(connection) is MODEL


async def organization_for(connection: Connection, text: str | None) -> UUID | str | None:
    """The value of --organization as the installed host's events have it."""
    if text is None or await has_model(connection):
        return await tenant_for(connection, text)
    return id_in("--organization", text)


async def tenant_for(connection: Connection, text: str | None) -> str | None:
    return None if text is None else str(await connection.fetchval("SELECT knowledge_lifecycle.tenant_of($1)", text))


def manager_of(organization: str | None, actor: UUID | None) -> tuple[UUID, UUID]:
    """Nodease needs both, and a model neither."""
    if organization is None or actor is None:
        raise UsageError(f"Missing option '{'--actor' if organization else '--organization'}'.")
    return id_in("--organization", organization), actor


def refuse_with_model(options: dict[str, object]) -> None:
    for name, value in options.items():
        if value is not None:
            why = "the actor is the database login" if name == "--actor" else "it belongs to Nodease"
            raise UsageError(f"{name} does not apply with a model, since {why}. Nothing was done.")


def id_in(option: str, text: str) -> UUID:
    try:
        return parse_id(text)
    except typer.BadParameter:
        raise UsageError(f"Invalid value for '{option}': not a UUID") from None


def printable(text: str) -> str:
    """For users' text, such as a tenant or a table's name, which must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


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


def moment(when: datetime | str) -> str:
    if isinstance(when, str):
        if when.endswith("infinity"):
            return when
        when = datetime.fromisoformat(when)
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def print_json(value: object) -> None:
    print(
        json.dumps(value, indent=2, default=lambda item: item.isoformat() if isinstance(item, datetime) else str(item))
    )
