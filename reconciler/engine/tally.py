"""What became of a batch, as metrics and one log line. Nothing here steers the work."""

import time
from collections import Counter, defaultdict

from reconciler.engine.items import Page
from reconciler.engine.queue import Settled, Verdict
from reconciler.reasons import Action, EventType, Reason, Status
from reconciler.telemetry.logs import describe, log
from reconciler.telemetry.metrics import Metrics


class Tally:
    def __init__(self, events: int) -> None:
        # What was added to receipts.
        self.counts: Counter[str] = Counter()
        self._events = events
        self._started = time.monotonic()
        self._outcomes: Counter[tuple[str, str]] = Counter()
        self._reasons: Counter[Reason] = Counter()
        self._seconds_to_receipt: defaultdict[EventType, list[float]] = defaultdict(list)
        self._last_failure: dict[str, str] = {}
        self._lost_fences = 0

    def note_failure(self, error: Exception) -> None:
        self._last_failure = describe(error)

    def note_success(self, page: Page) -> None:
        self._outcomes[page.event_type, Status.SUCCEEDED] += 1
        self._seconds_to_receipt[page.event_type].append(time.monotonic() - page.requested_at)

    def note_verdict(self, settled: Settled, verdict: Verdict) -> None:
        if settled.status:
            self._outcomes[settled.event_type, settled.status] += 1
            self._reasons.update([verdict.reason] if verdict.reason else [])

    def count_lost_fences(self) -> None:
        self._lost_fences = self._events - self._outcomes.total()

    def publish(self, metrics: Metrics) -> None:
        statuses: Counter[str] = Counter()
        for (event_type, status), count in self._outcomes.items():
            metrics.outcomes.labels(event_type, status).inc(count)
            statuses[status] += count
        for event_type, durations in self._seconds_to_receipt.items():
            histogram = metrics.request_to_receipt.labels(event_type)
            for seconds in durations:
                histogram.observe(seconds)
        for name, count in self.counts.items():
            if name.startswith("objects_"):
                metrics.objects.labels(name.removeprefix("objects_")).inc(count)
        metrics.documents.inc(self.counts["documents_deleted"])
        metrics.chunks.inc(self.counts["chunks_deleted"])
        metrics.rows.inc(self.counts["rows_deleted"])
        metrics.vectors.inc(self.counts["vectors_deleted"])
        metrics.collections.inc(self.counts["collections_dropped"])
        metrics.lost_fences.inc(self._lost_fences)

        facts: dict[str, object] = {**statuses, **self.counts, **self._last_failure}
        if self._reasons:
            facts["reasons"] = {reason.value: count for reason, count in self._reasons.items()}
        if self._lost_fences:
            facts["lost_fences"] = self._lost_fences
        failed = any(reason.action in (Action.RETRY, Action.DEAD_LETTER) for reason in self._reasons)
        write = log.warning if failed or self._lost_fences else log.info
        write("batch", events=self._events, **facts, milliseconds=int((time.monotonic() - self._started) * 1000))
