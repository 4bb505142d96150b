"""Typed calls of the safety net's SQL functions. An organization of None stands for everything."""

import json
from typing import Any
from uuid import UUID

import anyio

from reconciler.engine.operations import call
from reconciler.postgres.connection import Connection

Organization = UUID | str | None


async def pause(connection: Connection, organization: Organization) -> bool:
    """Returns False if it was paused already."""
    return bool(await call(connection, "SELECT knowledge_lifecycle.pause($1)", organization))


async def await_standstill(connection: Connection, organization: Organization) -> None:
    """After a new barrier: returns once the removals that were under way have ended."""
    while await call(connection, "SELECT knowledge_lifecycle.calls_in_flight($1)", organization):
        await anyio.sleep(0.1)


async def resume(connection: Connection, organization: Organization, approve: bool) -> dict[str, Any]:
    return dict(json.loads(await call(connection, "SELECT knowledge_lifecycle.resume($1, $2)", organization, approve)))


async def set_policy(connection: Connection, changes: dict[str, float | None]) -> None:
    await call(connection, "SELECT knowledge_lifecycle.set_policy($1::text::jsonb)", json.dumps(changes))


async def policy(connection: Connection) -> dict[str, Any]:
    """With the pauses and the tripped brakes that this login may see."""
    return dict(json.loads(await call(connection, "SELECT knowledge_lifecycle.show_policy()")))
