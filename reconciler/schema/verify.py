"""Checks the guarantees against the live data, and changes nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import asyncpg

from reconciler.engine import operations
from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import NOT_INSTALLED, Connection
from reconciler.schema import catalog, drift
from reconciler.schema.hosts import MODEL, NODEASE

_EXPIRED_LEASES = {"expired_leases": "leases that expired over five minutes ago"}
_MODEL_QUERIES = {
    "items_without_event": "captured items that no event will clean up",
    "succeeded_with_items": "succeeded events whose captured items remain",
    **_EXPIRED_LEASES,
}
_NODEASE_QUERIES = {
    "hidden_without_event": "hidden documents and KBs that no unfinished or dead event will remove",
    "retrievable_chunks": "chunks of deleted documents that retrieval returns",
    "succeeded_with_rows": "succeeded events whose rows remain",
    "purge_without_audit": "purge events with no audit row",
    **_EXPIRED_LEASES,
}
_TABLES = [
    "audit_logs",
    "document_chunks",
    "document_versions",
    "documents",
    "knowledge_bases",
    "knowledge_ingestion_outbox",
]


class Check(NamedTuple):
    name: str
    found: int
    meaning: str
    # What was found, where that is a part of the schema and no row.
    causes: Sequence[str] | None = None


async def verify(connection: Connection, limit_seconds: float) -> list[Check]:
    """Each check is one statement, so that work in progress never looks like a finding."""
    if not (await catalog.installed(connection)).ready_version:
        raise ReconcilerError(NOT_INSTALLED)
    host = await catalog.installed_host(connection) or NODEASE
    common = host.read("verify/targets.sql")
    checks = []
    for name, meaning in (_MODEL_QUERIES if host is MODEL else _NODEASE_QUERIES).items():
        async with connection.transaction(isolation="read_committed", readonly=True):
            await connection.execute(
                """SELECT set_config('search_path', 'pg_catalog, knowledge_lifecycle', true),
                          set_config('max_parallel_workers_per_gather', '0', true), set_config('jit', 'off', true),
                          -- Statistics from before a burst of deletes would make the joins quadratic.
                          set_config('enable_nestloop', 'off', true),
                          set_config('lock_timeout', '2s', true), set_config('statement_timeout', $1, true)""",
                str(int(limit_seconds * 1000)),
            )
            await catalog.require_every_row(connection, [] if host is MODEL else _TABLES)
            try:
                found = await connection.fetchval("".join(common + host.read(f"verify/{name}.sql")))
            except asyncpg.QueryCanceledError:
                raise ReconcilerError(f"the check {name} took over {limit_seconds:g} s: raise --timeout") from None
        checks.append(Check(name, found, meaning))
    if host is MODEL:
        return checks + await _check_model(connection)
    for name, broken, meaning in (
        ("broken_guards", catalog.broken_triggers, "guard triggers that are missing, disabled or altered"),
        ("broken_indexes", catalog.broken_indexes, "indexes that are missing, invalid or altered"),
        ("broken_functions", catalog.broken_routines, "functions that are missing or altered"),
    ):
        checks.append(Check(name, len(await broken(connection)), meaning))
    return checks


async def _check_model(connection: Connection) -> list[Check]:
    found = (
        (
            "model_mismatches",
            "ways in which the database no longer matches the model",
            await operations.faults(connection),
        ),
        (
            "broken_triggers",
            "triggers that are missing, disabled or altered",
            await drift.broken_in_model(connection, "trigger"),
        ),
        (
            "broken_indexes",
            "indexes that are missing, invalid or altered",
            await drift.broken_in_model(connection, "index"),
        ),
        ("broken_functions", "functions that are missing or altered", await catalog.broken_routines(connection)),
    )
    return [Check(name, len(causes), meaning, causes) for name, meaning, causes in found]
