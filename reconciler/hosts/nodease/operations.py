"""Typed calls of the operator's SQL functions that only Nodease has."""

import json
from uuid import UUID

import anyio
import asyncpg

from reconciler.engine.operations import call
from reconciler.postgres.connection import Connection

_HOLD_TRIES = 10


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


async def undo(connection: Connection, organization: UUID, actor: UUID, event: UUID, request_id: str | None) -> None:
    query = "SELECT knowledge_lifecycle.undo_delete($1, $2, $3, $4)"
    await call(connection, query, organization, actor, event, request_id)


async def knowledge_base_deletes(connection: Connection, organization: UUID) -> set[UUID]:
    """The events of those that are waiting, or none if this login may not list events."""
    wanted = {
        "organization": str(organization),
        "type": "knowledge_base.purge",
        "statuses": ["pending", "retry_scheduled"],
    }
    try:
        return set(
            await call(
                connection, "SELECT ARRAY(SELECT knowledge_lifecycle.list_event_ids($1, NULL))", json.dumps(wanted)
            )
        )
    except asyncpg.PostgresError:
        return set()
