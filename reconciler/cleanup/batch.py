"""The cycle for one claim: prepare, storage, complete, and a verdict for whatever has not succeeded."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup

from reconciler.cleanup.lease import Lease
from reconciler.cleanup.objects import remove_objects
from reconciler.cleanup.pace import Pace
from reconciler.cleanup.parts import Item, Part, split
from reconciler.cleanup.report import Report
from reconciler.cleanup.rounds import Document, Round
from reconciler.cleanup.rows import Rows, reason_for
from reconciler.cleanup.verdicts import Verdicts
from reconciler.database.connection import DatabaseError
from reconciler.database.pool import StatementFailed
from reconciler.database.queue import Queue
from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.storage.locators import LocatorParser
from reconciler.storage.store import Outcome
from reconciler.storage.stores import Stores
from reconciler.telemetry.metrics import Metrics

# A KB's page is this many parts, which are worked on side by side.
_PARTS_PER_PAGE = 2
# A round takes no further page after either limit, and its KB goes to the back of its lane.
_PAGES_PER_ROUND = 16
_ROUND_SECONDS = 2


@dataclass
class Worker:
    """What all batches of a replica share."""

    settings: Settings
    queue: Queue
    stores: Stores
    metrics: Metrics

    def __post_init__(self) -> None:
        for outcome in Outcome:
            self.metrics.objects.labels(outcome)
        self.places = LocatorParser.of(self.settings)
        self.pace = Pace(self.settings.max_rows_per_second)
        # Under a rate limit, a batch is no more than one transaction's worth of documents.
        self.batch_size = min(self.settings.batch_size, self.pace.budget)


class Batch:
    def __init__(self, worker: Worker, lease: Lease) -> None:
        self._worker = worker
        self._queue = worker.queue
        self._lease = lease
        self._report = Report(len(lease.events))
        self._rows = Rows(worker.queue, lease, worker.pace, self._report)
        self._verdicts = Verdicts(worker.queue, lease, self._report)
        self._rounds: list[Round] = []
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
                await self._verdicts.settle(self._rounds)
            except anyio.get_cancelled_exc_class():
                await self._verdicts.save_progress(self._rounds)
                raise
            finally:
                self._lease.end()
                self._report.publish(self._worker.metrics, self._rounds, time.monotonic() - started)
                # Documents refer back to their round, and would keep their memory until a full collection.
                for round in self._rounds:
                    round.documents.clear()

    async def _prepare(self, events: list[str]) -> None:
        documents = self._worker.batch_size * _PARTS_PER_PAGE * len(events) // len(self._lease.events)
        try:
            prepared = await self._lease.persist(partial(self._queue.prepare, self._lease.fence, events, documents))
        except StatementFailed as error:
            self._report.note_failure(error)
            # Preparing locks no row, so a lock that it meets is on a whole table.
            if len(events) == 1 or error.busy:
                self._verdicts.note_unprepared(events, reason_for(error))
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
            if not unfinished or self._report.failure or time.monotonic() > until:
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
            await remove_objects(documents, self._worker.stores[part.locator_type], self._queue, self._lease)
        except Exception as error:
            if isinstance(error, DatabaseError) and not isinstance(error, StatementFailed):
                raise
            self._report.note_failure(error)
            reason = reason_for(error) if isinstance(error, StatementFailed) else Reason.INTERNAL_ERROR
            left = [document for document in documents if document.outcome is None and document.reason is None]
            if len(left) > 1 and reason is not Reason.ROW_BUSY:
                await self._remove_objects(part, left[: len(left) // 2])
                await self._remove_objects(part, left[len(left) // 2 :])
            else:
                for document in left:
                    document.stop(reason)
