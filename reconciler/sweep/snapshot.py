"""The database as a sweep reads it: every row, in one snapshot, or not at all."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import asyncpg

from reconciler.engine import operations
from reconciler.errors import ReconcilerError
from reconciler.hosts import registry
from reconciler.hosts.model.install import CompiledModel, stored_source
from reconciler.postgres.connection import NOT_INSTALLED, Connection
from reconciler.postgres.long_reads import without_time_limits
from reconciler.schema import catalog
from reconciler.settings import Settings
from reconciler.sweep.inventory import BATCH

_SETTINGS = """
SET LOCAL search_path = pg_catalog, knowledge_lifecycle, pg_temp; SET LOCAL row_security = off; SET LOCAL jit = off;
SET LOCAL lock_timeout = '5s'; SET LOCAL cursor_tuple_fraction = 1"""

_WRITERS = """
SELECT ARRAY(
    SELECT l.virtualtransaction FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_database d ON d.oid = l.database
    WHERE d.datname = current_database() AND l.mode = 'RowExclusiveLock'
        AND l.relation IN (SELECT to_regclass(name) FROM unnest($1::text[]) name))"""


async def read_host(connection: Connection, settings: Settings) -> CompiledModel | None:
    """None for Nodease. Refuses a login or a database with which a row could be overlooked."""
    host = await registry.require(connection)
    if not await connection.fetchval(
        "SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = 'knowledge_lifecycle'"
    ):
        raise ReconcilerError("permission.denied: a sweep reads every row, so it needs the owner's login")
    if (await catalog.installed(connection)).ready_version < catalog.SCHEMA_VERSION:
        raise ReconcilerError(NOT_INSTALLED)
    _refuse(await operations.faults(connection))
    return await host.rules_to_sweep(connection, settings)


@asynccontextmanager
async def snapshot(connection: Connection, host: CompiledModel | None) -> AsyncIterator[None]:
    tables = [table.sql for table in host.layouts] if host else ["public.documents"]
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        await connection.execute(f"{without_time_limits(connection)}; {_SETTINGS}")
        # A table that is rewritten looks empty to every older snapshot, so the lock comes before the snapshot.
        await connection.execute("".join(f"LOCK {table} IN ACCESS SHARE MODE;" for table in tables) or "SELECT")
        _refuse(await connection.fetchval("SELECT ARRAY(SELECT host_faults() UNION SELECT unnest(list_faults()))"))
        if host:
            await require_same_model(connection, host)
        yield


async def outlast_writers(connection: Connection, tables: list[str], seconds: float) -> bool:
    """Waits for the transactions that have written to these tables by now. False if one is still open after that."""
    writers, deadline = set(await connection.fetchval(_WRITERS, tables)), anyio.current_time() + seconds
    while writers and anyio.current_time() < deadline:
        await anyio.sleep(0.1)
        writers &= set(await connection.fetchval(_WRITERS, tables))
    return not writers


async def require_same_model(connection: Connection, host: CompiledModel) -> None:
    stored = await connection.fetchval("SELECT ARRAY(SELECT id FROM knowledge_lifecycle.model_rules)")
    if await stored_source(connection) != host.model.source or set(stored) != {rule.id for rule in host.rules}:
        raise ReconcilerError("the model has changed, and nothing was done: run `reconciler migrate` and sweep again")


async def batches(connection: Connection, query: str) -> AsyncIterator[list[asyncpg.Record]]:
    """The driver's own cursor needs a named statement, which a pooler may not keep."""
    await connection.execute(f"DECLARE sweep NO SCROLL CURSOR FOR {query}")
    while rows := await connection.fetch(f"FETCH {BATCH} FROM sweep"):
        yield rows
    await connection.execute("CLOSE sweep")


def _refuse(faults: list[str]) -> None:
    if faults:
        raise ReconcilerError(
            f"a sweep could overlook rows, so nothing was done. {ascii(faults[0])[1:-1]} See `reconciler doctor`."
        )
