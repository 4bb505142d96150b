"""Typed calls of the operator's SQL functions that only a model has. A tenant of None stands for all."""

import json
from typing import Any, NamedTuple
from uuid import UUID

import asyncpg

from reconciler.engine.operations import call
from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import Connection
from reconciler.postgres.long_reads import giving_way, without_time_limits
from reconciler.schema.catalog import SCHEMA_VERSION
from reconciler.settings import Settings
from reconciler.stores.stores import parser_for

# A look reads bounded samples, so only a connection that died silently takes this long.
_REVIEW_SECONDS = 1800


class ModelStatus(NamedTuple):
    tables: list[str]
    min_age_seconds: float
    remembered_rows: int
    # The SQLSTATE of the last scan for mentions, while that keeps rows waiting.
    scan_failure: str | None
    # Those whose TRUNCATE awaits approval.
    truncated_tables: list[str]
    # Of the last look for references: its SQLSTATE if it failed, and the tables that it could not read.
    review_failure: str | None
    unread_tables: list[str]
    # What the model has not answered.
    evidence: list[dict[str, Any]]
    # Those that were captured, and have no event yet.
    untaken_rows: int
    # In seconds, for the tables that have a grace period of their own.
    table_graces: dict[str, float]
    # The stores that the rules name.
    stores: list[dict[str, Any]]

    @property
    def rules_in_review(self) -> list[str]:
        return sorted({each["place"] for each in self.evidence if not each["inherited"]})


async def status(connection: Connection) -> ModelStatus:
    (row,) = await connection.fetch("SELECT * FROM knowledge_lifecycle.model_status()")
    return ModelStatus(**dict(row) | {name: json.loads(row[name]) for name in ("evidence", "table_graces", "stores")})


async def count_without_derived(connection: Connection) -> int | None:
    count: int | None = await call(connection, "SELECT knowledge_lifecycle.count_without_derived()")
    return count


def bases_of(settings: Settings) -> list[str]:
    """For each store of files, its name, a space, and what stands before a path in a locator that names it."""
    return [f"{name} {address.spell('')}" for name, address in parser_for(settings).addresses.items()]


async def review_references(settings: Settings) -> None:
    async def look(connection: Connection) -> None:
        async with connection.transaction(isolation="read_committed"):
            await connection.execute(without_time_limits(connection))
            await connection.execute(
                "SELECT knowledge_lifecycle.review_references($1, $2)", SCHEMA_VERSION, bases_of(settings)
            )

    await giving_way(settings.dsn, look, _REVIEW_SECONDS)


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


async def approve_truncate(connection: Connection, tenant: UUID | str | None, table: str) -> dict[str, Any]:
    return dict(
        json.loads(await call(connection, "SELECT knowledge_lifecycle.approve_truncate($1, $2)::text", tenant, table))
    )


async def tables_without_tenant(connection: Connection) -> list[str]:
    return list(await connection.fetchval("SELECT knowledge_lifecycle.tables_without_tenant()"))
