"""The daemon's connections. Each call is one transaction, begun and ended by the server."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
import asyncpg

from reconciler.postgres.connection import FAILURES, DatabaseError, explain, open_connection
from reconciler.schema.catalog import SCHEMA_VERSION
from reconciler.telemetry.health import Health

TIMED_OUT = "57014"


class Unavailable(DatabaseError):
    """The database is down, silent, full or no longer the primary. The call may still have committed."""


class NoConnection(Unavailable):
    """The call was never sent."""


class WrongSchema(DatabaseError):
    """This release cannot work with what is installed."""


class StatementFailed(DatabaseError):
    """The call was rolled back."""

    @property
    def busy(self) -> bool:
        return self.sqlstate in ("55P03", "40P01", "40001")

    @property
    def slow(self) -> bool:
        return self.sqlstate == TIMED_OUT


def _outside_step(error: BaseException) -> DatabaseError:
    sqlstate = getattr(error, "sqlstate", None)
    if sqlstate in ("3F000", "42883"):
        return WrongSchema(sqlstate, explain(sqlstate))
    if sqlstate in (None, "42501"):
        return Unavailable(sqlstate, explain(sqlstate, error))
    return _inside_step(sqlstate)


def _inside_step(sqlstate: str) -> DatabaseError:
    if sqlstate in ("KL425", "KL426"):
        return WrongSchema(sqlstate, explain(sqlstate))
    outage = sqlstate.startswith(("08", "25006", "28", "3D", "53", "57P", "58"))
    return (Unavailable if outage else StatementFailed)(sqlstate, explain(sqlstate))


class Pool:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", timeout: float, health: Health) -> None:
        self._timeout = timeout
        self._pool = pool
        self._health = health
        # Waiting for our own connections is no sign of an outage, so it happens outside the time limits.
        self._turns = anyio.Semaphore(pool.get_max_size())

    async def call(self, step: str, seconds: float | None = None, /, **arguments: object) -> list[Any]:
        """Returns the step's rows. A call that outlasts `seconds` has failed, which is no sign of an outage."""
        arguments = {"schema": SCHEMA_VERSION, **arguments}
        parameters = ", ".join(f'"{name}" => ${number}' for number, name in enumerate(arguments, 1))
        query = f"CALL knowledge_lifecycle.run_{step}({parameters}, reply => NULL)"
        async with self._turns:
            try:
                reply = await self._send(query, list(arguments.values()), seconds)
                if "sqlstate" in reply:
                    raise _inside_step(reply["sqlstate"])
            except DatabaseError as error:
                error.step = step
                if isinstance(error, Unavailable):
                    self._health.note_database(answered=False)
                    # The others lead to the same silent or demoted server.
                    await self._pool.expire_connections()
                raise
        self._health.note_database(answered=True)
        return list(reply["result"])

    async def _send(self, query: str, arguments: list[object], seconds: float | None) -> Any:
        try:
            connection = await self._pool.acquire()
        except FAILURES as error:
            sqlstate = getattr(error, "sqlstate", None)
            raise NoConnection(sqlstate, explain(sqlstate, error)) from error
        try:
            limit = min(seconds or self._timeout, self._timeout)
            return json.loads(await connection.fetchval(query, *arguments, timeout=limit))
        except TimeoutError as error:
            raise (StatementFailed if seconds else Unavailable)(TIMED_OUT, explain(None, error)) from error
        except FAILURES as error:
            raise _outside_step(error) from error
        finally:
            # After a timeout this waits for the server to cancel the call, or else drops the connection.
            with anyio.CancelScope(shield=True), suppress(*FAILURES):
                await self._pool.release(connection, timeout=0.5)


async def _nothing_to_reset(_connection: object) -> None:
    """Calls leave no session state behind."""


@asynccontextmanager
async def open_pool(dsn: str | None, size: int, timeout: float, health: Health) -> AsyncIterator[Pool]:
    pool = await asyncpg.create_pool(
        dsn,
        min_size=0,
        max_size=size,
        reset=_nothing_to_reset,
        connect=partial(open_connection, connect_seconds=min(timeout, 5)),
        command_timeout=timeout,
    )
    try:
        yield Pool(pool, timeout, health)
    finally:
        pool.terminate()
