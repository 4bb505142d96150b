"""Typed calls of the operator's SQL functions."""

import json
from collections.abc import AsyncIterator, Collection
from typing import IO, Any
from uuid import UUID

from reconciler.engine.backlog import read_backlog
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason
from reconciler.telemetry.metrics import Backlog

_PAGE = 10_000


async def call(connection: Connection, query: str, *arguments: object) -> Any:
    async with connection.transaction(isolation="read_committed"):
        return await connection.fetchval(query, *arguments)


async def backlog(connection: Connection) -> Backlog:
    counted = read_backlog(json.loads(await call(connection, "SELECT knowledge_lifecycle.queue_status()")))
    counted.faults = await faults(connection)
    return counted


async def faults(connection: Connection) -> list[str]:
    """What keeps all cleanup from running, as sentences."""
    return list(await call(connection, "SELECT knowledge_lifecycle.list_faults()"))


async def events(
    connection: Connection, counts: Collection[str], limit: int | None, *, history: bool = False, **filters: object
) -> AsyncIterator[dict[str, Any]]:
    """Only what is ours to show: a reason from the closed set, and a receipt of these counts."""
    filters["known_reasons"] = list(Reason)
    while limit is None or limit > 0:
        size = min(limit or _PAGE, _PAGE)
        query = "SELECT ARRAY(SELECT knowledge_lifecycle.list_events($1, $2, $3)::text)"
        rows = await call(connection, query, json.dumps(filters, default=str), size, history)
        for row in rows:
            event = json.loads(row)
            event["receipt"] = {name: _count(name, event["receipt"].get(name)) for name in counts}
            event["reason"] = event["reason"] and Reason.of(event["reason"])
            if not history:
                del event["history"]
            filters["after"] = event["id"]
            yield event
        if len(rows) < size:
            return
        limit = limit and limit - size


def _count(name: str, stored: object) -> int:
    if name == Reason.TARGET_MISSING:
        return stored is True
    return stored if type(stored) is int else 0


async def write_event_ids(connection: Connection, output: IO[bytes], limit: int | None, **filters: object) -> None:
    """One id a line, streamed from a single query."""
    filters["known_reasons"] = list(Reason)
    # COPY takes no parameters, so the server quotes them.
    query = await connection.fetchval(
        "SELECT format('SELECT knowledge_lifecycle.list_event_ids(%L, %L)', $1::text, $2::bigint)",
        json.dumps(filters, default=str),
        limit and min(limit, 2**63 - 1),
    )

    async def write(data: bytes) -> None:
        output.write(data)

    async with connection.transaction(isolation="read_committed"):
        await connection.copy_from_query(query, output=write)


async def holds(connection: Connection, organization: UUID | str | None) -> list[dict[str, Any]]:
    rows = await connection.fetch("SELECT * FROM knowledge_lifecycle.list_holds($1)", organization)
    return [dict(row) | {"name": row["name"] or None} for row in rows]
