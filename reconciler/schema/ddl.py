"""Changing the schema of a database that the host keeps using."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
import asyncpg

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import Connection, connect
from reconciler.postgres.long_reads import without_time_limits

# Takes a line of progress, for whoever runs the command.
Say = Callable[[str], None]

T = TypeVar("T")

_MIGRATION_LOCK = 0x4B4C_4D49_4752_4154


@asynccontextmanager
async def sole_migrator(dsn: str | None, say: Say, limit_seconds: float) -> AsyncIterator[Connection]:
    with anyio.move_on_after(limit_seconds) as limit:
        async with connect(dsn, timeout=None) as connection:
            await connection.execute(
                f"""{without_time_limits(connection, "SESSION")}; SET search_path = public; SET lock_timeout = 0;
                   SET default_transaction_isolation = 'read committed'"""
            )
            # Polled: a migrator waiting inside the lock would deadlock with the other's index build.
            waiting = False
            while not await connection.fetchval("SELECT pg_try_advisory_lock($1)", _MIGRATION_LOCK):
                if not waiting:
                    say("Waiting for another migrate to finish")
                    waiting = True
                await anyio.sleep(0.2)
            yield connection
            await connection.execute("SELECT pg_advisory_unlock_all(); RESET ALL")
    if limit.cancelled_caught:
        raise ReconcilerError(
            f"not finished after {limit_seconds:g} s: look for a long transaction in pg_stat_activity, "
            "or raise --timeout. Running this again continues where it stopped."
        )


@asynccontextmanager
async def rolled_back(connection: Connection) -> AsyncIterator[None]:
    """A transaction, or a savepoint in the caller's, that leaves no object and no setting behind."""
    transaction = connection.transaction()
    await transaction.start()
    try:
        yield
    finally:
        await transaction.rollback()


async def between_host_writes(connection: Connection, say: Say, change: Callable[[], Awaitable[T]]) -> T:
    """Commits a change that locks host tables. Writes queue behind a waiting lock, so it never waits long."""
    delay = 0.2
    while True:
        try:
            async with connection.transaction():
                await connection.execute("SET LOCAL lock_timeout = '200ms'")
                return await change()
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            if delay == 0.2:
                say("Waiting for a gap between the application's transactions")
            await anyio.sleep(delay)
            delay = min(delay * 2, 2)
