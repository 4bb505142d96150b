"""Reads of the application's tables that can take long. They have no time limit, and give way to its migrations.

A migration that waits for a reader's lock makes every other statement on that table queue behind it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar
from uuid import uuid4

import anyio

from reconciler.postgres.connection import Connection, DatabaseError, connect

T = TypeVar("T")

# Well below deadlock_timeout, after which PostgreSQL could abort the migration.
_POLL_SECONDS = 0.1

# A concurrent index build waits for older transactions by their virtual ids. Waits for rows, and for our own tables,
# are among our own sessions.
_IN_THE_WAY = """
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_locks w
    WHERE CASE WHEN NOT w.granted AND w.locktype IN ('relation', 'virtualxid', 'object') THEN
        pg_catalog.pg_blocking_pids(w.pid) && ARRAY(
            SELECT pid FROM pg_catalog.pg_stat_activity WHERE application_name = $1)
        AND NOT EXISTS (
            SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
            WHERE c.oid = w.relation AND n.nspname = 'knowledge_lifecycle') END)"""


def without_time_limits(connection: Connection, scope: Literal["LOCAL", "SESSION"] = "LOCAL") -> str:
    """The statements that lift the server's limits. Unlike set_config(), they take no snapshot."""
    limits = ["statement_timeout", "idle_in_transaction_session_timeout"]
    if connection.get_server_version().major >= 17:
        limits.insert(0, "transaction_timeout")
    return "; ".join(f"SET {scope} {name} = 0" for name in limits)


async def giving_way(
    dsn: str | None,
    read: Callable[[Connection], Awaitable[T]],
    timeout: float | None = None,
    *,
    primary: bool = True,
    attempts: int = 3,
) -> T:
    """Runs `read` on a connection of its own. When someone waits for one of its locks, it starts again behind them."""
    for _ in range(attempts):
        # Behind a pooler the backend's pid is unknown, but the name follows the client.
        name = f"reconciler {uuid4().hex}"
        async with connect(dsn, timeout, primary=primary, name=name) as connection:
            # Under anyio's cancellation the driver could await nothing more, and the server would go on reading.
            reading = asyncio.ensure_future(read(connection))
            watching = asyncio.ensure_future(_until_in_the_way(dsn, name, primary))
            try:
                await asyncio.wait((reading, watching), return_when=asyncio.FIRST_COMPLETED)
            finally:
                reading.cancel()
                watching.cancel()
                with anyio.move_on_after(5, shield=True):
                    await asyncio.gather(reading, watching, return_exceptions=True)
            if reading.done() and not reading.cancelled():
                return reading.result()
            watching.result()
    raise DatabaseError("55P03", "this gave way to a migration that needed one of the tables: try again")


async def _until_in_the_way(dsn: str | None, name: str, primary: bool) -> None:
    # Most reads are over before they need the second connection.
    await asyncio.sleep(_POLL_SECONDS)
    async with connect(dsn, primary=primary) as connection:
        while not await connection.fetchval(_IN_THE_WAY, name):
            await asyncio.sleep(_POLL_SECONDS)
