"""Typed calls of the operator's SQL functions."""

import json
from collections.abc import AsyncIterator
from typing import IO, Any
from uuid import UUID

import anyio
import asyncpg

from reconciler.engine.backlog import read_backlog
from reconciler.postgres.connection import Connection
from reconciler.reasons import EventType, Reason
from reconciler.telemetry.metrics import Backlog

_OBJECT_COUNTS = (
    "objects_deleted",
    "objects_missing",
    "objects_shared",
    "objects_version_kept",
    "objects_abandoned",
)
RECEIPT_COUNTS = ("documents_deleted", "chunks_deleted", *_OBJECT_COUNTS)
_MODEL_COUNTS = ("rows_deleted", "rows_linked", "rows_mentioned", "still_owned", "items_skipped", *_OBJECT_COUNTS)
_PAGE = 10_000
_HOLD_TRIES = 10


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
    connection: Connection, limit: int | None, *, history: bool = False, **filters: object
) -> AsyncIterator[dict[str, Any]]:
    """Only what is ours to show: a reason from the closed set, and a receipt of counts."""
    filters["known_reasons"] = list(Reason)
    while limit is None or limit > 0:
        size = min(limit or _PAGE, _PAGE)
        rows = await connection.fetch(
            "SELECT knowledge_lifecycle.list_events($1, $2, $3)", json.dumps(filters, default=str), size, history
        )
        for row in rows:
            event = json.loads(row[0])
            event["receipt"] = _receipt(event["event_type"], event["receipt"])
            event["reason"] = event["reason"] and Reason.of(event["reason"])
            if not history:
                del event["history"]
            filters["after"] = event["id"]
            yield event
        if len(rows) < size:
            return
        limit = limit and limit - size


def _receipt(event_type: str, stored: dict[str, Any]) -> dict[str, int]:
    names = _MODEL_COUNTS if event_type == EventType.ROWS else RECEIPT_COUNTS
    counts = {name: stored[name] if type(stored.get(name)) is int else 0 for name in names}
    if event_type != EventType.ROWS:
        counts["target_missing"] = stored.get("target_missing") is True
    return counts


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

    await connection.copy_from_query(query, output=write)


async def redrive(
    connection: Connection, organization: UUID, actor: UUID, event: UUID, request_id: str | None, abandon: bool
) -> None:
    query = "SELECT knowledge_lifecycle.redrive($1, $2, $3, $4, $5)"
    await call(connection, query, organization, actor, event, request_id, abandon)


async def change_hold(
    connection: Connection,
    place: bool,
    organization: UUID,
    actor: UUID,
    kb: UUID | None,
    request_id: str | None,
    name: str | None = None,
    stop_cleanup: bool = False,
) -> bool:
    """Returns whether anything changed. Outwaits deletes that are being committed."""
    function = "place_hold($1, $2, $3, $4, $5, $6)" if place else "release_hold($1, $2, $3, $4, $5)"
    arguments = [organization, actor, kb, request_id, name, *([stop_cleanup] if place else [])]
    tries = _HOLD_TRIES
    while True:
        try:
            return bool(await call(connection, f"SELECT knowledge_lifecycle.{function}", *arguments))
        except asyncpg.LockNotAvailableError:
            if not (tries := tries - 1):
                raise
            await anyio.sleep(0.2)


async def accepted_deletes(connection: Connection, organization: UUID, kb: UUID | None) -> int:
    return int(await call(connection, "SELECT knowledge_lifecycle.accepted_deletes($1, $2)", organization, kb))


async def holds(connection: Connection, organization: UUID | str | None) -> list[dict[str, Any]]:
    rows = await connection.fetch("SELECT * FROM knowledge_lifecycle.list_holds($1)", organization)
    return [dict(row) | {"name": row["name"] or None} for row in rows]
