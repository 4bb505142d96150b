"""Starts the scans that a model's `unless_mentioned` needs. The database runs one at a time, and rests between them."""

from datetime import datetime

import anyio

from reconciler.engine.queue import Queue
from reconciler.postgres.connection import DatabaseError, explain
from reconciler.schema.hosts import MODEL
from reconciler.telemetry.logs import log

_IDLE_SECONDS = 0.5
_WATCH_SECONDS = 15


class Scans:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        # Remembered rows that were last checked before this are due. If it is None, they are due after a day.
        self._before: datetime | None = None

    async def one_pass(self) -> float:
        if await self._queue.host() is not MODEL:
            return 86_400
        scan = await self._queue.next_scan(self._before)
        if scan.seconds is None or scan.running:
            return max(_IDLE_SECONDS, self._queue.settings.poll_seconds)
        if scan.seconds:
            return scan.seconds
        await self._scan()
        return 0

    async def finish_one(self) -> bool:
        """For a single run, which checks every remembered row once. Returns False if no scan is wanted."""
        if await self._queue.host() is not MODEL:
            return False
        self._before = self._before or (await self._queue.next_scan(None)).now
        scan = await self._queue.next_scan(self._before)
        if scan.seconds or scan.running:
            await anyio.sleep(min(scan.seconds or _IDLE_SECONDS, _IDLE_SECONDS))
        elif scan.seconds is not None:
            await self._scan()
        return scan.seconds is not None

    async def _scan(self) -> None:
        async def watch() -> None:
            """A scan has no time limit, so a connection that died silently is noticed by asking on another."""
            await anyio.sleep(_WATCH_SECONDS)
            while (await self._queue.next_scan(self._before)).running:
                await anyio.sleep(_WATCH_SECONDS)
            await anyio.sleep(_WATCH_SECONDS)
            group.cancel_scope.cancel()

        try:
            async with anyio.create_task_group() as group:
                group.start_soon(watch)
                await self._queue.scan_mentions(self._before)
                group.cancel_scope.cancel()
        except* DatabaseError as errors:
            raise errors.exceptions[0] from None
        if sqlstate := (await self._queue.next_scan(self._before)).failure:
            log.warning("scan_failed", sqlstate=sqlstate)
            raise DatabaseError(sqlstate, f"the scan for mentions failed, so its rows stay: {explain(sqlstate)}")
