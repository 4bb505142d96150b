"""Every metric. Label values come from closed sets."""

import time
from collections import Counter as Tally
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from reconciler.reasons import Action, EventType, Reason, Status


@dataclass
class Backlog:
    events: Tally[tuple[Status, EventType]] = field(default_factory=Tally)
    waiting: Tally[Reason] = field(default_factory=Tally)
    dead: Tally[Reason] = field(default_factory=Tally)
    # When the first and the last of the events that wait for a reason come due, if time alone makes them.
    until: dict[Reason, tuple[float, float]] = field(default_factory=dict)
    # What safety_net() returns.
    net: dict[str, Any] = field(default_factory=lambda: {"pauses": [], "brakes": []})
    pending_rows: int = 0
    oldest_due_seconds: float = 0
    last_success: float | None = None
    # How many organizations it covers, if not all.
    organizations: int | None = None
    # What keeps all cleanup from running. Only the commands ask.
    faults: list[str] = field(default_factory=list)


class _BacklogCollector(Collector):
    """Reports no backlog before the first snapshot, since zeros would be a claim."""

    def __init__(self) -> None:
        self.backlog: Backlog | None = None
        self.taken = time.monotonic()
        # The labels that have a series even at zero. Any other has one while something is counted under it.
        self.events: list[tuple[Status, EventType]] = []
        self.waiting: list[Reason] = []
        self.dead: list[Reason] = []

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily(
            "reconciler_snapshot_age_seconds", "Age of the backlog figures", time.monotonic() - self.taken
        )
        if (backlog := self.backlog) is None:
            return
        events = GaugeMetricFamily("reconciler_events", "Events in the queue", labels=["status", "event_type"])
        for labels in dict.fromkeys([*self.events, *backlog.events]):
            events.add_metric(labels, backlog.events[labels])
        yield events
        yield GaugeMetricFamily(
            "reconciler_pending_rows", "Deleted rows whose events are pending", backlog.pending_rows
        )
        for name, text, expected, tally in (
            ("reconciler_waiting_events", "Unfinished events that met an obstacle", self.waiting, backlog.waiting),
            ("reconciler_dead_events", "Dead letters", self.dead, backlog.dead),
        ):
            family = GaugeMetricFamily(name, text, labels=["reason"])
            for reason in dict.fromkeys([*expected, *tally]):
                family.add_metric([reason], tally[reason])
            yield family
        yield GaugeMetricFamily(
            "reconciler_oldest_due_age_seconds",
            "How long the oldest due event has been due",
            backlog.oldest_due_seconds,
        )
        yield GaugeMetricFamily(
            "reconciler_last_success_timestamp_seconds",
            "When an event last succeeded, on any replica; 0 if none is on record",
            backlog.last_success or 0,
        )
        paused_at = [datetime.fromisoformat(pause["since"]).timestamp() for pause in backlog.net["pauses"]]
        yield GaugeMetricFamily("reconciler_pauses", "Pauses in force", len(paused_at))
        yield GaugeMetricFamily(
            "reconciler_oldest_pause_age_seconds",
            "How long the oldest pause has lasted; 0 if there is none",
            max(time.time() - min(paused_at), 0) if paused_at else 0,
        )
        yield GaugeMetricFamily(
            "reconciler_brakes_tripped", "Organizations whose brake has tripped", len(backlog.net["brakes"])
        )
        yield GaugeMetricFamily(
            "reconciler_next_grace_end_timestamp_seconds",
            "When the next grace period ends; 0 if no delete is in one",
            backlog.until.get(Reason.GRACE_PERIOD, (0, 0))[0],
        )


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._backlog = _BacklogCollector()
        registry.register(self._backlog)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"reconciler_{name}_total", text, labels, registry=registry)

        self.outcomes = counter("outcomes", "Rounds, by the status they ended in", "event_type", "outcome")
        self.objects = counter("objects", "Objects added to receipts", "outcome")
        self.documents = Counter("reconciler_documents_deleted_total", "Document rows deleted", registry=None)
        self.chunks = Counter("reconciler_chunks_deleted_total", "Chunks deleted", registry=None)
        self.rows = Counter("reconciler_rows_deleted_total", "Rows deleted by a model's rules", registry=None)
        self.vectors = Counter(
            "reconciler_vectors_deleted_total", "Records deleted in stores of vectors", registry=None
        )
        self.collections = Counter("reconciler_collections_dropped_total", "Collections dropped", registry=None)
        self.recoveries = counter("recoveries", "Expired leases recovered", "event_type")
        self.lost_fences = counter("lost_fences", "Events that this replica no longer held when it was done")
        self.receipts_removed = counter("receipts_removed", "Events removed by retention")
        self.loop_failures = counter("loop_failures", "Passes of a loop that failed", "loop")
        self.store_paused = Gauge(
            "reconciler_store_paused",
            "1 while a store or the database is unfit for cleanup",
            ["store"],
            registry=registry,
        )
        self.store_not_ours = Gauge(
            "reconciler_store_not_ours",
            "1 while a store belongs to another database",
            ["store"],
            registry=registry,
        )
        self.rules_in_review = Gauge(
            "reconciler_rules_in_review", "Rules of the model that evidence holds back", registry=None
        )
        self.journal_stopped = Gauge(
            "reconciler_journal_stopped",
            "1 while the journal keeps this replica from working",
            ["reason"],
            registry=None,
        )
        self.request_to_receipt = Histogram(
            "reconciler_request_to_receipt_seconds",
            "Time from a delete to its receipt",
            ["event_type"],
            buckets=(0.25, 0.5, 1, 2.5, 10, 30, 120, 600, 3600, 21_600, 86_400),
            registry=registry,
        )
        self.storage_latency = Histogram(
            "reconciler_storage_call_seconds",
            "Duration of one request to a store, or of one run of file operations",
            ["store"],
            buckets=(0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
            registry=registry,
        )
        # Those that move on one host only, and are not exported until it asks for them.
        self.optional: dict[str, Collector] = {
            "documents_deleted": self.documents,
            "chunks_deleted": self.chunks,
            "rows_deleted": self.rows,
            "vectors_deleted": self.vectors,
            "collections_dropped": self.collections,
            "rules_in_review": self.rules_in_review,
            "journal_stopped": self.journal_stopped,
        }

    def expect(self, event_types: Collection[EventType], reasons: Collection[Reason], own: Collection[str]) -> None:
        """Exports the series that can move on a host. One that is born at 1 would hide its first step from rate()."""
        for name in own:
            self.registry.register(self.optional[name])
        cancels = any(reason.action is Action.CANCEL for reason in reasons)
        statuses = [status for status in Status if cancels or status is not Status.CANCELLED]
        self._backlog.events = [(status, event_type) for status in statuses for event_type in event_types]
        self._backlog.waiting = [each for each in reasons if each.action in (Action.WAIT, Action.RETRY)]
        self._backlog.dead = [each for each in reasons if each.action in (Action.RETRY, Action.DEAD_LETTER)]
        for status, event_type in self._backlog.events:
            self.recoveries.labels(event_type)
            self.request_to_receipt.labels(event_type)
            if status is not Status.LEASED:
                self.outcomes.labels(event_type, status)

    def publish(self, backlog: Backlog) -> None:
        self._backlog.backlog = backlog
        self._backlog.taken = time.monotonic()
