"""What became of a batch, as metrics and one log line."""

from collections import Counter
from dataclasses import dataclass, field

from reconciler.cleanup.rounds import Round
from reconciler.reasons import Action, EventType, Reason, Status
from reconciler.telemetry.logs import describe, log
from reconciler.telemetry.metrics import Metrics


@dataclass
class Report:
    events: int
    # Of the events that did not succeed.
    statuses: dict[str, Status] = field(default_factory=dict)
    reasons: Counter[Reason] = field(default_factory=Counter)
    # What was added to receipts.
    counts: Counter[str] = field(default_factory=Counter)
    # The last one.
    failure: dict[str, str] = field(default_factory=dict)
    lost_fences: int = 0

    def note_failure(self, error: Exception) -> None:
        self.failure = describe(error)

    def publish(self, metrics: Metrics, rounds: list[Round], seconds: float) -> None:
        histograms = {event_type: metrics.request_to_receipt.labels(event_type) for event_type in EventType}
        for round in rounds:
            if round.succeeded_after is not None:
                self.statuses[round.id] = Status.SUCCEEDED
                histograms[round.event.event_type].observe(round.succeeded_after)
        outcomes = Counter((round.event.event_type, self.statuses.get(round.id)) for round in rounds)
        for (event_type, status), count in outcomes.items():
            if status:
                metrics.outcomes.labels(event_type, status).inc(count)
        for name, count in self.counts.items():
            if name.startswith("objects_"):
                metrics.objects.labels(name.removeprefix("objects_")).inc(count)
        metrics.documents.inc(self.counts["documents_deleted"])
        metrics.chunks.inc(self.counts["chunks_deleted"])
        metrics.lost_fences.inc(self.lost_fences)

        facts: dict[str, object] = {**Counter(self.statuses.values()), **self.counts, **self.failure}
        if self.reasons:
            facts["reasons"] = {reason.value: count for reason, count in self.reasons.items()}
        if self.lost_fences:
            facts["lost_fences"] = self.lost_fences
        failed = any(reason.action in (Action.RETRY, Action.DEAD_LETTER) for reason in self.reasons)
        write = log.warning if failed or self.lost_fences else log.info
        write("batch", events=self.events, **facts, milliseconds=int(seconds * 1000))
