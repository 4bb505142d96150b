"""Keeps up with the application's schema: gaps in capture, new partitions, and references that the model lacks."""

import time
from typing import NamedTuple

from reconciler.engine.queue import Queue
from reconciler.hosts.model import operations as model_operations
from reconciler.postgres.connection import DatabaseError, explain
from reconciler.telemetry.logs import log
from reconciler.telemetry.metrics import Metrics

_IDLE_SECONDS = 1


class _NextReview(NamedTuple):
    due: bool
    held: int
    failure: str | None


class SchemaWatch:
    def __init__(self, queue: Queue, metrics: Metrics) -> None:
        self._queue = queue
        self._metrics = metrics
        self._held = 0

    async def one_pass(self) -> float:
        for step in ("watch_capture", "adopt_partition", "forget_lost_references", "start_second_runs"):
            (more,) = await self._queue.call(step)
            if more:
                return 0
        started, review = time.monotonic(), await self._next_review()
        if looks := review.due and not await self._queue.host_faults():
            await model_operations.review_references(self._queue.settings)
            review = await self._next_review()
        self._metrics.rules_in_review.set(review.held)
        if review.held > self._held:
            log.error("needs_review", rules=review.held, remedy="`reconciler doctor` names the evidence")
        self._held = review.held
        if looks and review.failure:
            log.warning("scan_failed", sqlstate=review.failure)
            raise DatabaseError(review.failure, f"the look for references failed: {explain(review.failure)}")
        return max(_IDLE_SECONDS, self._queue.settings.poll_seconds, 3 * (time.monotonic() - started))

    async def _next_review(self) -> _NextReview:
        (row,) = await self._queue.call("next_review")
        return _NextReview(**row)
