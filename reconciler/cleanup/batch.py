"""The cycle for one claim: prepare, storage, complete, and a verdict for whatever has not succeeded."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup

from reconciler.cleanup.lease import Lease
from reconciler.cleanup.objects import remove_objects
from reconciler.cleanup.pace import Pace
from reconciler.cleanup.parts import Item, Part, split
from reconciler.cleanup.rounds import Document, Round
from reconciler.cleanup.rows import Rows, reason_for
from reconciler.database.connection import DatabaseError
from reconciler.database.pool import StatementFailed
from reconciler.database.queue import Queue, Verdict
from reconciler.reasons import Action, EventType, Reason, Status
from reconciler.settings import Settings
from reconciler.storage.locators import Places
from reconciler.storage.pool import Gates
from reconciler.storage.store import Outcome
from reconciler.telemetry.logs import describe, log
from reconciler.telemetry.metrics import Metrics

# A KB's page is this many parts, which are worked on side by side.
_PARTS_PER_PAGE = 2
# A round takes no further page after either limit, and its KB goes to the back of its lane.
_PAGES_PER_ROUND = 16
_ROUND_SECONDS = 2
_SETTLE_TRIES = 10


@dataclass
class Worker:
    """What all batches of a replica share."""

    settings: Settings
    queue: Queue
    gates: Gates
    metrics: Metrics

    def __post_init__(self) -> None:
        for outcome in Outcome:
            self.metrics.objects.labels(outcome)
        self.places = Places.of(self.settings)
        self.pace = Pace(self.settings.max_rows_per_second)
        # Under a rate limit, a batch is no more than one transaction's worth of documents.
        self.batch_size = min(self.settings.batch_size, self.pace.budget)


class Batch:
    def __init__(self, worker: Worker, lease: Lease) -> None:
        self._worker = worker
        self._queue = worker.queue
        self._lease = lease
        self._rows = Rows(worker.queue, lease, worker.pace)
        self._rounds: list[Round] = []
        self._verdicts: dict[str, Verdict] = {}
        self._statuses: dict[str, Status] = {}
        self._lost = 0
        self._running = 0
        self._part_ended = anyio.Event()

    async def run(self) -> None:
        """If this raises, the leases are left to expire, as after a crash."""
        started = time.monotonic()
        async with anyio.create_task_group() as renewal:
            renewal.start_soon(self._lease.keep)
            try:
                await self._prepare(self._lease.events)
                async with anyio.create_task_group() as parts:
                    await self._start(parts, self._first_items())
                    await self._read_ahead(parts, until=started + _ROUND_SECONDS)
                await self._settle()
                succeeded = sum(round.succeeded_after is not None for round in self._rounds)
                self._lost = len(self._lease.events) - len(self._statuses) - succeeded
            except anyio.get_cancelled_exc_class():
                await self._save_progress()
                raise
            finally:
                self._lease.end()
                self._report(time.monotonic() - started)

    async def _prepare(self, events: list[str]) -> None:
        documents = self._worker.batch_size * _PARTS_PER_PAGE * len(events) // len(self._lease.events)
        try:
            prepared = await self._lease.persist(partial(self._queue.prepare, self._lease.fence, events, documents))
        except StatementFailed as error:
            self._rows.failure = describe(error)
            # Preparing locks no row, so a lock that it meets is on a whole table.
            if len(events) == 1 or error.busy:
                reason = reason_for(error)
                self._verdicts.update(dict.fromkeys(events, Verdict(reason.action, reason, None)))
            else:
                await self._prepare(events[: len(events) // 2])
                await self._prepare(events[len(events) // 2 :])
        else:
            self._rounds += [Round(event, self._worker.places) for event in prepared]

    def _first_items(self) -> Iterator[Item]:
        for round in self._rounds:
            if not round.reason and not round.documents:
                yield round
            yield from round.documents

    async def _read_ahead(self, parts: TaskGroup, until: float) -> None:
        """A large KB's next pages are fetched while its parts run, so that the database is never idle."""
        size = self._worker.batch_size * _PARTS_PER_PAGE
        unfinished = deque(round for round in self._rounds if round.next_page)
        for _ in range(_PAGES_PER_ROUND):
            if not unfinished or self._rows.failure or time.monotonic() > until:
                return
            round = unfinished.popleft()
            try:
                pages = await self._queue.prepare(self._lease.fence, [round.id], size, round.next_page)
            except DatabaseError:
                return  # The next round meets the same failure, or none.
            if pages and pages[0].state == "ready":
                await self._start(parts, round.add_page(pages[0], self._worker.places))
                if round.next_page:
                    unfinished.append(round)

    async def _start(self, parts: TaskGroup, items: Iterable[Item]) -> None:
        """Returns once few enough parts are running to make room for another page."""
        for part in split(items, self._worker.batch_size):
            self._running += 1
            parts.start_soon(self._clean, part)
        while self._running > self._worker.settings.concurrency + 1:
            self._part_ended = anyio.Event()
            await self._part_ended.wait()

    async def _clean(self, part: Part) -> None:
        if part.locator_type is not None:
            await self._remove_objects(part, [item for item in part.items if isinstance(item, Document)])
        await self._rows.remove([item for item in part.items if isinstance(item, Round) or item.ready_for_rows])
        self._running -= 1
        self._part_ended.set()

    async def _remove_objects(self, part: Part, documents: list[Document]) -> None:
        try:
            await remove_objects(documents, self._worker.gates[part.locator_type], self._queue, self._lease)
        except Exception as error:
            if isinstance(error, DatabaseError) and not isinstance(error, StatementFailed):
                raise
            self._rows.failure = describe(error)
            reason = reason_for(error) if isinstance(error, StatementFailed) else Reason.INTERNAL_ERROR
            left = [document for document in documents if document.outcome is None and document.reason is None]
            if len(left) > 1 and reason is not Reason.ROW_BUSY:
                await self._remove_objects(part, left[: len(left) // 2])
                await self._remove_objects(part, left[len(left) // 2 :])
            else:
                for document in left:
                    document.stop(reason)

    async def _settle(self) -> None:
        self._verdicts |= {round.id: round.verdict() for round in self._rounds if round.succeeded_after is None}
        if any(verdict.reason is Reason.ROW_BUSY for verdict in self._verdicts.values()):
            # Its first retries are due at once; this gives the other transaction time to end.
            await anyio.sleep(0.1)
        await self._apply(self._verdicts)

    async def _apply(self, left: dict[str, Verdict]) -> None:
        for _ in range(_SETTLE_TRIES):
            if not left:
                return
            try:
                statuses = await self._lease.persist(partial(self._queue.settle, self._lease.fence, left))
            except StatementFailed as error:
                if not error.busy:
                    # One that cannot be settled is left for its lease to expire.
                    self._rows.failure = describe(error)
                    verdicts = list(left.items())
                    if len(verdicts) > 1:
                        await self._apply(dict(verdicts[::2]))
                        await self._apply(dict(verdicts[1::2]))
                    return
                statuses = dict.fromkeys(left)
            self._statuses |= {event: status for event, status in statuses.items() if status}
            if left := {event: left[event] for event, status in statuses.items() if status is None}:
                await anyio.sleep(0.1)

    async def _save_progress(self) -> None:
        """At shutdown. The release that follows would forget which objects we deleted."""
        verdicts = {round.id: round.verdict() for round in self._rounds if round.succeeded_after is None}
        saved = {
            event: Verdict(Action.CONTINUE, None, verdict.progress)
            for event, verdict in verdicts.items()
            if verdict.progress
        }
        if saved:
            with anyio.move_on_after(1, shield=True), suppress(DatabaseError):
                await self._queue.settle(self._lease.fence, saved)

    def _report(self, seconds: float) -> None:
        metrics = self._worker.metrics
        histograms = {event_type: metrics.request_to_receipt.labels(event_type) for event_type in EventType}
        outcomes: Counter[tuple[str, Status]] = Counter()
        for round in self._rounds:
            if round.succeeded_after is not None:
                self._statuses[round.id] = Status.SUCCEEDED
                histograms[round.event.event_type].observe(round.succeeded_after)
            if round.id in self._statuses:
                outcomes[round.event.event_type, self._statuses[round.id]] += 1
        for labels, count in outcomes.items():
            metrics.outcomes.labels(*labels).inc(count)
        for name, count in self._rows.counts.items():
            if name.startswith("objects_"):
                metrics.objects.labels(name.removeprefix("objects_")).inc(count)
        metrics.documents.inc(self._rows.counts["documents_deleted"])
        metrics.chunks.inc(self._rows.counts["chunks_deleted"])

        facts: dict[str, object] = {
            **Counter(self._statuses.values()),
            **self._rows.counts,
            **self._rows.failure,
        }
        if reasons := Counter(verdict.reason for verdict in self._verdicts.values() if verdict.reason):
            facts["reasons"] = {reason.value: count for reason, count in reasons.items()}
        if self._lost:
            facts["lost_fences"] = self._lost
            metrics.lost_fences.inc(self._lost)
        failed = any(reason.action in (Action.RETRY, Action.DEAD_LETTER) for reason in reasons)
        write = log.warning if failed or self._lost else log.info
        write("batch", events=len(self._lease.events), **facts, milliseconds=int(seconds * 1000))
