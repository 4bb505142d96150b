"""Claims batches and starts them, a bounded number at a time."""

import time
import uuid
from collections.abc import Awaitable, Callable
from datetime import datetime

import anyio
from anyio.abc import TaskGroup

from reconciler.engine import cycle
from reconciler.engine.batch import Batch
from reconciler.engine.loops.suspects import Suspects
from reconciler.engine.worker import Worker
from reconciler.errors import ReconcilerError
from reconciler.telemetry.health import Health
from reconciler.telemetry.logs import describe, log

# Is told whether the host refused a claim that got nothing, and returns why if that lasts.
AfterClaim = Callable[[bool], Awaitable[ReconcilerError | None]]

# How many times as long as one pass a batch may take before the process counts as stuck.
_BATCH_LIMITS = 15
# While purges fail, the daemon tries this many events a second, to learn when they work again.
_TRIAL_EVENTS = 8
# How long a single run waits for due events that another transaction has locked.
_LOCKED_SECONDS = 3


class Claims:
    def __init__(self, worker: Worker, batches: TaskGroup, health: Health, after_claim: AfterClaim) -> None:
        self._after_claim = after_claim
        self._worker = worker
        self._batches = batches
        self._health = health
        self._once = worker.once
        # Replicas, and restarts of one, begin at different lanes.
        self._lane = str(uuid.uuid4())
        self._retries_before: datetime | None = None
        self._running = 0
        self._batch_ended = anyio.Event()
        self._suspects = Suspects()
        self._last_work = time.monotonic()
        self.failure: Exception | None = None

    async def one_pass(self) -> float:
        """In a single run, it returns a wait only when nothing is due and nothing is in flight."""
        settings = self._worker.settings
        ended = self._batch_ended
        # A batch that hangs in a store gives up its slot. Each store admits only a few, so their number is bounded.
        slots = settings.concurrency + self._worker.stores.stalled
        if self._running >= (1 if self._suspects.hold_claims(self._running) else slots):
            with anyio.move_on_after(0.25):
                await ended.wait()
            return 0

        alone = self._suspects.wanted and not self._running
        trial = self._worker.purges_fail and not self._once
        size = min(self._worker.batch_size, _TRIAL_EVENTS) if trial else self._worker.batch_size
        claim, batch = await cycle.claim(
            self._worker, size, self._lane, alone=alone, retries_before=self._retries_before
        )
        self._lane = claim.lane
        if self._once:
            # A single run waits for no retry, and so takes none that it scheduled itself.
            self._retries_before = self._retries_before or claim.now
        self._suspects.note(claim, alone=alone)

        if batch:
            self._running += 1
            self._batches.start_soon(self._run, batch)
            return 1 if trial else 0
        refusal = await self._after_claim(claim.gated)
        if claim.gated:
            if refusal and self._once:
                raise refusal
            return settings.poll_seconds if refusal else 0
        if self._running and not claim.parked:
            # A batch may put its events back at once, as it does with a large one.
            with anyio.move_on_after(min(settings.poll_seconds, 1)):
                await ended.wait()
        if self._running or alone or claim.parked or self._suspects.wanted or ended.is_set():
            return 0
        if self._once and (claim.locked or claim.suspects):
            if time.monotonic() - self._last_work > _LOCKED_SECONDS:
                raise ReconcilerError("due events are left, because another transaction has locked them")
            await anyio.sleep(0.1)
            return 0
        return settings.poll_seconds

    async def _run(self, batch: Batch) -> None:
        try:
            with self._health.watch("batch", _BATCH_LIMITS):
                await cycle.run(batch)
        except Exception as error:
            self.failure = error
            self._worker.metrics.loop_failures.labels("claim").inc()
            log.error("batch_failed", **describe(error))
        finally:
            self._running -= 1
            self._last_work = time.monotonic()
            self._batch_ended.set()
            self._batch_ended = anyio.Event()
