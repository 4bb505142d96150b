"""Short transactions on the store's server. No error of theirs reaches its log, where it could quote a value."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import asyncpg

from reconciler.errors import UsageError
from reconciler.postgres.connection import FAILURES, Connection, open_connection
from reconciler.reasons import Reason
from reconciler.stores.calls import NotPermitted, Outage, Permit, Timer
from reconciler.stores.postgresql.address import DatabaseAddress

_CONNECTIONS = 4

# The application's statements queue behind our request for a lock, and must not lose a deadlock to us. A frozen
# replica's locks end with its session. A deferred constraint would fail at the commit, where nothing catches it.
_BEGIN = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = '100ms'; SET LOCAL statement_timeout = {milliseconds};
SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL row_security = off; SET LOCAL jit = off;
SET LOCAL log_parameter_max_length_on_error = 0; SET CONSTRAINTS ALL IMMEDIATE;
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"""

# A DO block takes no parameters and returns nothing, so both pass through settings of the transaction.
_REQUEST = "SELECT set_config('reconciler.request', $1, true) IS NULL OR current_setting('transaction_read_only')::bool"
_RUN = """
DO $$
DECLARE
    v_request text[];
    v_reply json;
BEGIN
    v_request := ARRAY(SELECT json_array_elements_text(current_setting('reconciler.request')::json));
    IF v_request[1] ~ '^(LOCK|DROP) ' THEN
        EXECUTE v_request[1];
    ELSE
        EXECUTE v_request[1] INTO v_reply USING v_request[2:];
    END IF;
    PERFORM set_config('reconciler.reply', json_build_object('result', v_reply)::text, true);
EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
    PERFORM set_config('reconciler.reply', json_build_object('sqlstate', SQLSTATE)::text, true);
END $$"""
_REPLY = "SELECT current_setting('reconciler.reply')"

# By the start of a SQLSTATE, of which the first that fits applies.
_OUTAGES = ("08", "25006", "53", "57P", "58")
_REASONS = {
    "42501": Reason.STORE_DENIED,
    # The table went after it was looked up.
    "42P01": Reason.ROW_BUSY,
    "42": Reason.FILTER_REFUSED,
    "55P03": Reason.ROW_BUSY,
    "40": Reason.ROW_BUSY,
    "57014": Reason.STORE_SLOW,
    "23503": Reason.ROW_REFERENCED,
    "23001": Reason.ROW_REFERENCED,
    "2BP01": Reason.COLLECTION_NAME_REFUSED,
    "": Reason.OBJECT_FAILED,
}


class Refused(Exception):
    """The server works, but this cannot be done now. Its transaction is rolled back."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class Transaction:
    def __init__(self, connection: Connection, timer: Timer) -> None:
        self._connection = connection
        self._timer = timer

    async def run(self, statement: str, values: Sequence[str] = ()) -> Any:
        """A query has the values as the array $1, and gives one JSON value."""
        with self._timer.call():
            # A standby may not have the rows yet, and a pooler can lead to one at any time.
            if await self._connection.fetchval(_REQUEST, json.dumps([statement, *values])):
                raise asyncpg.ReadOnlySQLTransactionError("no primary")
            await self._connection.execute(_RUN)
            reply = json.loads(await self._connection.fetchval(_REPLY))
        if not (sqlstate := reply.get("sqlstate")):
            return reply["result"]
        if sqlstate.startswith(_OUTAGES):
            raise Outage(Reason.STORE_UNAVAILABLE)
        raise Refused(next(reason for start, reason in _REASONS.items() if sqlstate.startswith(start)))


class Server:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", timer: Timer) -> None:
        self._pool = pool
        self._timer = timer

    @asynccontextmanager
    async def transaction(self, permit: Permit) -> AsyncIterator[Transaction]:
        try:
            async with self._connection() as connection:
                if not permit():
                    raise NotPermitted
                # The server gives up first, so that a slow table is not taken for an outage.
                await self._send(connection, _BEGIN.format(milliseconds=int(self._timer.seconds * 750)))
                try:
                    yield Transaction(connection, self._timer)
                except Refused:
                    await self._send(connection, "ROLLBACK")
                    raise
                await self._send(connection, "COMMIT")
        except (*FAILURES, UsageError) as error:
            # The others lead to the same silent or demoted server.
            await self._pool.expire_connections()
            denied = str(getattr(error, "sqlstate", "")).startswith(("28", "42501"))
            raise Outage(Reason.STORE_DENIED if denied else Reason.STORE_UNAVAILABLE) from error

    async def _send(self, connection: Connection, statements: str) -> None:
        with anyio.fail_after(self._timer.seconds):
            await connection.execute(statements)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        connection = await self._pool.acquire()
        try:
            yield connection
        finally:
            with anyio.CancelScope(shield=True), suppress(*FAILURES):
                if connection.is_in_transaction():
                    connection.terminate()
                await self._pool.release(connection, timeout=0.5)


@asynccontextmanager
async def open_server(address: DatabaseAddress, password: str | None, timer: Timer) -> AsyncIterator[Server]:
    async def connect(*_dsn: object, **options: Any) -> Connection:
        seconds = min(timer.seconds, 5)
        return await open_connection(
            address.route, connect_seconds=seconds, command_timeout=timer.seconds, password=password, **options
        )

    async def nothing_to_reset(_connection: object) -> None:
        """Every setting ends with its transaction."""

    pool = await asyncpg.create_pool(min_size=0, max_size=_CONNECTIONS, connect=connect, reset=nothing_to_reset)
    try:
        yield Server(pool, timer)
    finally:
        pool.terminate()
