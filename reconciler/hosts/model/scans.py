"""Starts the scans that a model's `unless_mentioned` needs. The database runs one at a time, and rests between them."""

import math
import time
from datetime import UTC, datetime
from typing import NamedTuple

import anyio

from reconciler.engine.loops.recheck import SINGLE_RUN_SECONDS
from reconciler.engine.queue import Queue
from reconciler.postgres.connection import DatabaseError, explain
from reconciler.postgres.long_reads import giving_way, without_time_limits
from reconciler.schema.catalog import SCHEMA_VERSION
from reconciler.telemetry.logs import log

_IDLE_SECONDS = 0.5
_WATCH_SECONDS = 15


class _NextScan(NamedTuple):
    seconds: float | None
    running: bool
    failure: str | None
    now: datetime


class Scans:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        # Remembered rows that were last checked before this are due. If it is None, they are due after a day.
        self._before: datetime | None = None
        self._until = math.inf

    async def one_pass(self) -> float:
        scan = await self._next()
        if scan.seconds is None or scan.running:
            return max(_IDLE_SECONDS, self._queue.settings.poll_seconds)
        if scan.seconds:
            return scan.seconds
        await self._scan()
        return 0

    async def finish_one(self) -> bool:
        """For a single run, which checks each remembered row once while it has time. False if no scan is wanted."""
        if not self._before:
            self._before, self._until = (await self._next()).now, time.monotonic() + SINGLE_RUN_SECONDS
        elif time.monotonic() > self._until:
            self._before = datetime.fromtimestamp(0, UTC)
        scan = await self._next()
        if scan.seconds or scan.running:
            await anyio.sleep(min(scan.seconds or _IDLE_SECONDS, _IDLE_SECONDS))
        elif scan.seconds is not None:
            await self._scan()
        return scan.seconds is not None

    async def _scan(self) -> None:
        async def watch() -> None:
            """A scan has no time limit, so a connection that died silently is noticed by asking on another."""
            await anyio.sleep(_WATCH_SECONDS)
            while (await self._next()).running:
                await anyio.sleep(_WATCH_SECONDS)
            await anyio.sleep(_WATCH_SECONDS)
            group.cancel_scope.cancel()

        try:
            async with anyio.create_task_group() as group:
                group.start_soon(watch)
                await self._scan_mentions(self._before)
                group.cancel_scope.cancel()
        except* DatabaseError as errors:
            raise errors.exceptions[0] from None
        if sqlstate := (await self._next()).failure:
            log.warning("scan_failed", sqlstate=sqlstate)
            raise DatabaseError(sqlstate, f"the scan for mentions failed, so its rows stay: {explain(sqlstate)}")

    async def _next(self) -> _NextScan:
        (row,) = await self._queue.call("next_scan", before=self._before)
        return _NextScan(**row | {"now": datetime.fromisoformat(row["now"])})

    async def _scan_mentions(self, before: datetime | None) -> None:
        """It has no time limit, and so a connection of its own. The one message is one transaction."""
        scan = f"""SELECT knowledge_lifecycle.scan_mentions({SCHEMA_VERSION}, {f"'{before}'" if before else "NULL"})"""
        await giving_way(
            self._queue.settings.dsn,
            lambda connection: connection.execute(
                f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {without_time_limits(connection)}; {scan}"
            ),
        )
