"""One claim's leases: kept alive in the database, and judged here by the monotonic clock."""

import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import TypeVar

import anyio

from reconciler.engine.queue import Claim, Queue
from reconciler.postgres.connection import DatabaseError
from reconciler.postgres.pool import TIMED_OUT, NoConnection, StatementFailed, Unavailable
from reconciler.stores.calls import Permit
from reconciler.telemetry.logs import describe, log

T = TypeVar("T")


@dataclass
class _Permit:
    events: Collection[str]
    until: float = 0

    def __call__(self) -> bool:
        return time.monotonic() < self.until


class Lease:
    def __init__(self, queue: Queue, claim: Claim, asked_at: float) -> None:
        """`asked_at` is from before the claim was sent, so our deadlines pass before the database's do."""
        self.fence = claim.fence
        self.events = claim.events
        self._queue = queue
        self._seconds = queue.settings.lease_seconds
        self._renew_at = asked_at + self._seconds / 3
        self._deadlines = dict.fromkeys(claim.events, asked_at + self._seconds)
        self._permits: list[_Permit] = []
        self._ended = anyio.Event()

    def permit(self, events: Collection[str]) -> Permit:
        """Allows storage calls for as long as all of these events are held."""
        self._permits.append(permit := _Permit(events))
        self._update_permits()
        return permit

    def end(self) -> None:
        self._deadlines.clear()
        self._update_permits()
        self._ended.set()

    async def keep(self) -> None:
        while True:
            with anyio.move_on_after(self._renew_at - time.monotonic()):
                await self._ended.wait()
            if not self._deadlines:
                return
            asked_at = time.monotonic()
            try:
                renewed, lost = await self._queue.renew(self.fence, self._deadlines)
            except DatabaseError as error:
                log.debug("renewal_failed", **describe(error))
                renewed, lost = [], []
            for event in self._deadlines.keys() & renewed:
                self._deadlines[event] = asked_at + self._seconds
            for event in lost:
                self._deadlines.pop(event, None)
            self._update_permits()
            complete = len(renewed) == len(self._deadlines)
            self._renew_at = asked_at + self._seconds / (3 if complete else 10)

    async def retry(self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeats a fenced call through a database outage of up to one lease.

        A call that times out, or twice loses its connection, while the database answers others has failed.
        """
        until = time.monotonic() + self._seconds
        delay = 0.05
        strikes = 0
        while True:
            try:
                return await call()
            except Unavailable as error:
                if not isinstance(error, NoConnection) and await self._database_answers():
                    strikes += 1
                    if strikes == 2 or error.sqlstate == TIMED_OUT:
                        raise StatementFailed(error.sqlstate, str(error)) from error
                elif time.monotonic() > until:
                    raise
            await anyio.sleep(delay)
            delay = min(delay * 2, 1)

    async def _database_answers(self) -> bool:
        try:
            await self._queue.renew(self.fence, ())
        except DatabaseError:
            return False
        return True

    def _update_permits(self) -> None:
        for permit in self._permits:
            permit.until = min((self._deadlines.get(event, 0) for event in permit.events), default=0)
