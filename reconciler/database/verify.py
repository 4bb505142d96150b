"""Checks the guarantees against the live data, and changes nothing."""

from typing import NamedTuple

import asyncpg

from reconciler.database import catalog
from reconciler.database.connection import NOT_INSTALLED, Connection
from reconciler.database.hosts import SQL
from reconciler.errors import ReconcilerError

_QUERIES = {
    "hidden_without_event": "hidden documents and KBs that no unfinished or dead event will remove",
    "retrievable_chunks": "chunks of deleted documents that retrieval returns",
    "succeeded_with_rows": "succeeded events whose rows remain",
    "purge_without_audit": "purge events with no audit row",
    "expired_leases": "leases that expired over five minutes ago",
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


async def verify(connection: Connection, limit_seconds: float) -> list[Check]:
    """Each check is one statement, so that work in progress never looks like a finding."""
    if not (await catalog.installed(connection)).ready_version:
        raise ReconcilerError(NOT_INSTALLED)
    common = (SQL / "nodease/verify/targets.sql").read_text()
    checks = []
    for name, meaning in _QUERIES.items():
        async with connection.transaction(isolation="read_committed", readonly=True):
            await connection.execute(
                """SELECT set_config('search_path', 'pg_catalog, knowledge_lifecycle', true),
                          set_config('max_parallel_workers_per_gather', '0', true), set_config('jit', 'off', true),
                          -- Statistics from before a burst of deletes would make the joins quadratic.
                          set_config('enable_nestloop', 'off', true),
                          set_config('lock_timeout', '2s', true), set_config('statement_timeout', $1, true)""",
                str(int(limit_seconds * 1000)),
            )
            await catalog.require_every_row(connection, _TABLES)
            try:
                found = await connection.fetchval(common + (SQL / f"nodease/verify/{name}.sql").read_text())
            except asyncpg.QueryCanceledError:
                raise ReconcilerError(f"the check {name} took over {limit_seconds:g} s: raise --timeout") from None
        checks.append(Check(name, found, meaning))
    for name, broken, meaning in (
        ("broken_guards", catalog.broken_triggers, "guard triggers that are missing, disabled or altered"),
        ("broken_indexes", catalog.broken_indexes, "indexes that are missing, invalid or altered"),
        ("broken_functions", catalog.broken_routines, "functions that are missing or altered"),
    ):
        checks.append(Check(name, len(await broken(connection)), meaning))
    return checks
