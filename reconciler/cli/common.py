"""What commands share: options, a connection, and output."""

import json
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from typing import Annotated, TypeVar

import anyio
import typer
from rich.console import Console
from rich.table import Column, Table

from reconciler.database.connection import Connection, connect
from reconciler.settings import Settings

T = TypeVar("T")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def with_database(job: Callable[[Connection], Awaitable[T]], timeout: float = 60) -> T:
    dsn = Settings.load().dsn

    async def connected() -> T:
        async with connect(dsn, timeout) as connection:
            return await job(connection)

    return anyio.run(connected)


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


def print_json(value: object) -> None:
    print(
        json.dumps(value, indent=2, default=lambda item: item.isoformat() if isinstance(item, datetime) else str(item))
    )
