"""Typed calls of the operator's SQL functions that only a model has. A tenant of None stands for all."""

from typing import NamedTuple
from uuid import UUID

import asyncpg

from reconciler.database.connection import Connection
from reconciler.database.operations import call
from reconciler.errors import ReconcilerError


class ModelStatus(NamedTuple):
    tables: list[str]
    min_age_seconds: float
    remembered_rows: int
    # The SQLSTATE of the last scan for mentions, while that keeps rows waiting.
    scan_failure: str | None
    # Those whose TRUNCATE awaits approval.
    truncated_tables: list[str]


async def status(connection: Connection) -> ModelStatus:
    (row,) = await connection.fetch("SELECT * FROM knowledge_lifecycle.model_status()")
    return ModelStatus(**dict(row))


async def redrive(
    connection: Connection, tenant: str | None, event: UUID, request_id: str | None, abandon: bool
) -> None:
    await call(connection, "SELECT knowledge_lifecycle.redrive($1, $2, $3, $4)", tenant, event, request_id, abandon)


async def place_hold(connection: Connection, tenant: str | None, name: str | None, request_id: str | None) -> bool:
    """Returns whether the hold is new."""
    try:
        query = "SELECT knowledge_lifecycle.place_hold($1, $2, $3)"
        return bool(await call(connection, query, tenant, name, request_id))
    except asyncpg.PostgresError as error:
        if error.detail != "no_tenants":
            raise
        raise ReconcilerError(
            "no table of the model declares a tenant, so this hold would cover nothing and was not placed. "
            "Leave out --organization to hold everything."
        ) from None


async def release_hold(connection: Connection, tenant: str | None, name: str | None, request_id: str | None) -> bool:
    """Returns whether there was such a hold."""
    return bool(await call(connection, "SELECT knowledge_lifecycle.release_hold($1, $2, $3)", tenant, name, request_id))


async def tables_without_tenant(connection: Connection) -> list[str]:
    return list(await connection.fetchval("SELECT knowledge_lifecycle.tables_without_tenant()"))
