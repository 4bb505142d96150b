"""Claims batches and starts them, a bounded number at a time."""

import time
import uuid

import anyio
from anyio.abc import TaskGroup

from reconciler.cleanup.batch import Batch, Worker
from reconciler.cleanup.lease import Lease
from reconciler.loops.solitude import Solitude
from reconciler.telemetry.health import Health
from reconciler.telemetry.logs import describe, log

# How many times as long as one pass a batch may take before the process counts as stuck.
_BATCH_LIMITS = 15


class Claims:
    def __init__(self, worker: Worker, batches: TaskGroup, health: Health, *, once: bool) -> None:
        self._worker = worker
        self._batches = batches
        self._health = health
        self._once = once
        # Replicas, and restarts of one, begin at different lanes.
        self._lane = str(uuid.uuid4())
        self._retries_before: str | None = None
        self._running = 0
        self._batch_ended = anyio.Event()
        self._solitude = Solitude()
        self.failure: Exception | None = None

    async def one_pass(self) -> float:
        """Returns a wait only when nothing is due and nothing is in flight."""
        settings = self._worker.settings
        ended = self._batch_ended
        if self._running >= (1 if self._solitude.holds_claims(self._running) else settings.concurrency):
            with anyio.move_on_after(0.25):
                await ended.wait()
            return 0

        alone = self._solitude.wanted and not self._running
        asked_at = time.monotonic()
        claim = await self._worker.queue.claim(
            self._worker.batch_size, self._lane, alone=alone, retries_before=self._retries_before
        )
        self._lane = claim.lane
        if self._once:
            # A single run waits for no retry, and so takes none that it scheduled itself.
            self._retries_before = self._retries_before or claim.now
        self._solitude.note(claim, alone=alone)

        if claim.events:
            self._running += 1
            self._batches.start_soon(self._run, Lease(self._worker.queue, claim, asked_at))
        elif self._running:
            # A batch may put its events back at once, as a large KB does.
            with anyio.move_on_after(min(settings.poll_seconds, 1)):
                await ended.wait()
        elif not self._solitude.wanted and not ended.is_set():
            return settings.poll_seconds
        return 0

    async def _run(self, lease: Lease) -> None:
        try:
            with self._health.watch("batch", _BATCH_LIMITS):
                await Batch(self._worker, lease).run()
        except Exception as error:
            self.failure = error
            self._worker.metrics.loop_failures.labels("claim").inc()
            log.error("batch_failed", **describe(error))
        finally:
            self._running -= 1
            self._batch_ended.set()
            self._batch_ended = anyio.Event()
