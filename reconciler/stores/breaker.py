"""The circuit breaker in front of each store. It pauses the store during an outage and limits its share of work."""

import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager

import anyio

from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.stores.calls import Outage, PartialOutage, Permit
from reconciler.stores.store import RecordStore, Store
from reconciler.telemetry.logs import describe, log
from reconciler.telemetry.metrics import Metrics

# A probe is cheap, so it need not back off as far as an event does.
_LONGEST_PAUSE = 30
# Work that has started no call for this long is taken to hang.
_STALL_SECONDS = 2


class Rejected(Exception):
    """The breaker let no work through."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class CircuitBreaker:
    def __init__(self, store: Store | RecordStore, settings: Settings, metrics: Metrics) -> None:
        self._store = store
        self._settings = settings
        self._paused = metrics.store_paused.labels(store.name)
        # One less than the batch slots, so that a store that hangs leaves one to the others.
        self._places = anyio.Semaphore(settings.concurrency - 1)
        self._last_call = 0.0
        self._trouble: Reason | None = None
        self._rejects_for: Reason | None = None
        self._pause = 0.0
        self._probe_at = 0.0

    @property
    def stalled(self) -> int:
        """How many places are taken by work that hangs."""
        hangs = time.monotonic() - self._last_call > _STALL_SECONDS
        return self._settings.concurrency - 1 - self._places.value if hangs else 0

    @asynccontextmanager
    async def admit(self, permit: Permit) -> AsyncIterator[Permit]:
        """Yields a permit that ends with the block. Raises Rejected on an outage."""
        await self._take_place()
        inside = True

        def noting_permit() -> bool:
            self._last_call = time.monotonic()
            return inside and permit()

        try:
            self._reject_if_down()
            self._last_call = time.monotonic()
            yield noting_permit
        except Outage as outage:
            self.report(outage)
            raise Rejected(outage.reason) from outage
        finally:
            inside = False
            self._places.release()

    def note(self, results: Iterable[object]) -> None:
        """Starts probing if any of these results waits for the store to be trusted."""
        if self._trouble is None and any(result is self._store.not_trusted for result in results):
            self.report(Outage(self._store.not_trusted))

    def report(self, outage: Outage) -> None:
        if outage.reason is not self._trouble:
            log.warning("store_paused", store=self._store.name, reason=outage.reason, **describe(outage))
        if self._trouble is None:
            self._pause = 0
            self._schedule_probe()
        self._trouble = outage.reason
        # An untrusted store's work goes on, because the first object found there makes it trusted.
        partial = isinstance(outage, PartialOutage) or outage.reason is self._store.not_trusted
        self._rejects_for = None if partial else outage.reason
        self._paused.set(1)

    async def probe_if_due(self, check_marker: Callable[[], Awaitable[object]]) -> bool:
        """Returns whether events that wait for this store now stand a better chance."""
        if self._trouble is None or time.monotonic() < self._probe_at:
            return False
        was_rejecting = self._rejects_for is not None
        try:
            # The store comes first, because its probe may get a new client.
            await self._store.require_fit()
            await check_marker()
        except Outage as outage:
            self.report(outage)
            self._schedule_probe()
            return was_rejecting and self._rejects_for is None
        self._trouble = self._rejects_for = None
        self._paused.set(0)
        log.info("store_resumed", store=self._store.name)
        return True

    def _reject_if_down(self) -> None:
        if reason := self._rejects_for:
            raise Rejected(reason)

    async def _take_place(self) -> None:
        """Waits for as long as those ahead keep starting calls."""
        patience = self._settings.storage_timeout_seconds / 4
        while True:
            self._reject_if_down()
            with anyio.move_on_after(max(self._last_call + patience - time.monotonic(), 0.01)):
                await self._places.acquire()
                return
            if self._places.value == 0 and time.monotonic() - self._last_call > patience:
                raise Rejected(Reason.STORE_SLOW)

    def _schedule_probe(self) -> None:
        base = self._settings.retry_base_seconds
        longest = min(self._settings.retry_max_seconds, max(base, _LONGEST_PAUSE))
        self._pause = min(max(self._pause * 2, base), longest)
        self._probe_at = time.monotonic() + self._pause * random.uniform(0.5, 1)
