"""Checks the guarantees against the live data, and changes nothing."""

import asyncpg

from reconciler.errors import ReconcilerError
from reconciler.hosts import registry
from reconciler.hosts.protocol import Check
from reconciler.postgres.connection import NOT_INSTALLED, Connection
from reconciler.schema import catalog

_QUERIES = {"expired_leases": "leases that expired over five minutes ago"}


async def verify(connection: Connection, limit_seconds: float) -> list[Check]:
    """Each check is one statement, so that work in progress never looks like a finding."""
    if not (await catalog.installed(connection)).ready_version:
        raise ReconcilerError(NOT_INSTALLED)
    host = await registry.require(connection)
    common = host.schema.read("verify/targets.sql")
    checks = []
    for name, meaning in (host.verifier.QUERIES | _QUERIES).items():
        async with connection.transaction(isolation="read_committed", readonly=True):
            await connection.execute(
                """SELECT set_config('search_path', 'pg_catalog, knowledge_lifecycle', true),
                          set_config('max_parallel_workers_per_gather', '0', true), set_config('jit', 'off', true),
                          -- Statistics from before a burst of deletes would make the joins quadratic.
                          set_config('enable_nestloop', 'off', true),
                          set_config('lock_timeout', '2s', true), set_config('statement_timeout', $1, true)""",
                str(int(limit_seconds * 1000)),
            )
            await catalog.require_every_row(connection, host.verifier.TABLES)
            try:
                found = await connection.fetchval("".join(common + host.schema.read(f"verify/{name}.sql")))
            except asyncpg.QueryCanceledError:
                raise ReconcilerError(f"the check {name} took over {limit_seconds:g} s: raise --timeout") from None
        checks.append(Check(name, found, meaning))
    return checks + await host.verifier.check_schema(connection)
