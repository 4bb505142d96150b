"""The cycle, from top to bottom: claim, prepare, check, storage, complete, and a verdict for what is left.

Each step is a transaction of its own or runs outside any, so no lock is held during a storage call. A crash at any
point leaves the leases to expire, and the next owner starts again from `prepare`.
"""

import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

import anyio

from reconciler.bisection import bisect
from reconciler.engine.items import Item, Page, Progress, State, read_pages
from reconciler.engine.lease import Lease
from reconciler.engine.owned_part import OwnedPart
from reconciler.engine.purge import Purge
from reconciler.engine.queue import Claim, Verdict
from reconciler.engine.report import Report
from reconciler.engine.sharing import Fenced, Owner
from reconciler.engine.verdict import after_abandoning, reason_for, verdict
from reconciler.engine.worker import Worker
from reconciler.postgres.connection import DatabaseError
from reconciler.postgres.pool import StatementFailed
from reconciler.reasons import Action, Reason
from reconciler.stores.breaker import CircuitBreaker, Rejected
from reconciler.stores.locators import Locator
from reconciler.stores.store import Misspelled, NotPermitted, Outcome, Permit, Result, Store

T = TypeVar("T")

# A page is this many parts, which are worked on side by side.
_PARTS_PER_PAGE = 2
# A batch takes no further page after either limit, and a large event then goes to the back of its lane.
_PAGES_PER_BATCH = 16
_PAGING_SECONDS = 2
_SETTLE_TRIES = 10
# Without a `min_age`, how long the row of an upload that arrived during the cleanup has to be committed.
_NEW_UPLOAD_SECONDS = 300


async def claim(
    worker: Worker, size: int, lane: str, *, alone: bool, retries_before: datetime | None
) -> tuple[Claim, "Batch | None"]:
    """Step 1. Leases due events under a new fence."""
    asked_at = time.monotonic()
    claimed = await worker.queue.claim(size, lane, alone=alone, retries_before=retries_before)
    return claimed, Batch(worker, Lease(worker.queue, claimed, asked_at)) if claimed.events else None


class Batch:
    def __init__(self, worker: Worker, lease: Lease) -> None:
        self._worker = worker
        self._queue = worker.queue
        self._lease = lease
        self._report = Report(len(lease.events))
        self._purge = Purge(worker, lease, self._report)
        self._pages: defaultdict[str, list[Page]] = defaultdict(list)
        self._states: dict[Item, State] = {}
        # The seconds until each object that was too young is old enough.
        self._ripe_in: dict[object, float] = {}

    async def run(self) -> None:
        """If this raises, the leases are left to expire, as after a crash."""
        async with anyio.create_task_group() as renewal:
            renewal.start_soon(self._lease.keep)
            try:
                pages, unprepared = await self._prepare_all()
                await self._clean_pages(pages)
                slow = self._slow_items()
                waiting = {item.event for item in slow}
                await self._settle(unprepared | self._verdicts(self._pages.keys() - waiting))
                self._states |= await self._purge.complete_slowly(slow)
                await self._settle(self._verdicts(waiting))
                self._report.count_lost_fences()
            finally:
                self._lease.end()
                self._report.publish(self._worker.metrics)

    async def _prepare_all(self) -> tuple[list[Page], dict[str, Verdict]]:
        """Step 2. Re-checks the events and reads their first pages. Those for which that fails get their verdict."""
        pages: list[Page] = []

        async def prepare(events: Sequence[str]) -> None:
            share = self._worker.batch_size * _PARTS_PER_PAGE * len(events) // len(self._lease.events)
            pages.extend(await self._lease.retry(partial(self._prepare, events, share)))

        failed = await self._find_failures(self._lease.events, prepare)
        return pages, {event: Verdict(reason.action, reason, None) for event, reason in failed.items()}

    async def _prepare(self, events: Sequence[str], size: int, cursor: str | None = None) -> list[Page]:
        rows = await self._queue.prepare(self._lease.fence, events, size, cursor)
        return read_pages(rows, self._worker.parser, time.monotonic())

    async def _clean_pages(self, pages: list[Page]) -> None:
        """Cleans parts side by side. A large event's next pages are read meanwhile, so the database is never idle."""
        size = self._worker.batch_size
        until = time.monotonic() + _PAGING_SECONDS
        unread: deque[Page] = deque()
        room = anyio.Semaphore(self._worker.settings.concurrency + 1 + _PARTS_PER_PAGE)

        async def clean(part: list[Item]) -> None:
            self._states |= await self._clean(part)
            room.release()

        async with anyio.create_task_group() as parts:
            for read in range(_PAGES_PER_BATCH + 1):
                for page in pages:
                    self._pages[page.event].append(page)
                unread += (page for page in pages if page.next_cursor)
                for part in _split([item for page in pages for item in page.items], size):
                    await room.acquire()
                    parts.start_soon(clean, part)
                if not unread or read == _PAGES_PER_BATCH or self._purge.has_failed or time.monotonic() > until:
                    return
                page, pages = unread.popleft(), []
                # The event's next batch meets the same failure, or none.
                with suppress(DatabaseError):
                    pages = await self._prepare([page.event], size * _PARTS_PER_PAGE, page.next_cursor)

    async def _clean(self, part: list[Item]) -> dict[Item, State]:
        """Steps 3 to 5, for items of one store. Returns the state of each item that got anywhere."""
        states: dict[Item, State] = {item: item.obstacle for item in part if item.obstacle}
        if self._worker.purges_fail or any(item.last_reason == Reason.DATABASE_FAULT for item in part):
            states |= await self._purge.rehearse([item for item in part if item not in states])
        results = await self._remove_objects([item for item in part if item not in states])

        outcomes: dict[Item, Outcome | None] = {}
        for item, result in results.items():
            result = after_abandoning(result, self._pages[item.event][0])
            if isinstance(result, Outcome):
                outcomes[item] = result
            else:
                states[item] = result
                # While a store is away, every row stays. When one object fails, the text in its rows still goes.
                if result.action is not Action.WAIT:
                    outcomes[item] = None

        # Step 5. An item whose object stays keeps that reason, unless its rows say otherwise.
        purged = await self._purge.complete(outcomes)
        for item in outcomes:
            state = purged.get(item, Progress.UNFINISHED)
            if state is not Progress.DONE or item not in states:
                states[item] = state
        return states

    async def _remove_objects(self, items: list[Item]) -> dict[Item, Outcome | Reason]:
        """An item that gets no result has changed or lost its lease, and is left for the next batch."""
        results: dict[Item, Outcome | Reason] = {
            item: item.locator or Outcome.NONE for item in items if not isinstance(item.locator, Locator)
        }

        async def remove(some: Sequence[Item]) -> None:
            if not (left := [item for item in some if item not in results]):
                return
            breaker: CircuitBreaker = self._worker.stores[type(left[0].locator)]
            try:
                with suppress(NotPermitted):
                    async with breaker.admit(self._lease.permit({item.event for item in left})) as permit:
                        await self._check_and_delete(left, breaker.store, permit, results)
            except Rejected as rejected:
                results.update({item: rejected.reason for item in left if item not in results})
            breaker.note(results.values())

        return await self._find_failures(items, remove) | results

    async def _check_and_delete(
        self, items: list[Item], store: Store[Any], permit: Permit, results: dict[Item, Outcome | Reason]
    ) -> None:
        """Steps 3 and 4. Fills in `results` also when it raises, for what was done until then."""
        began = time.monotonic()
        owned = OwnedPart(self._worker.owners[store.name], self._lease, items, store, permit)
        await owned.require()
        permit = owned.permit
        # A locator can have several readings. Looking them up comes first, to keep the check close to the delete.
        objects = await store.identify({item.locator for item in items}, permit)
        identified = {item: found for item in items if isinstance(found := objects[item.locator], Locator)}
        self._purge.note_objects(identified)
        fenced = Fenced(self._lease, permit, {item.event for item in items})
        fates: dict[Locator, Result] = {}
        try:
            # Step 3. An object that a live row names too is kept. The item's rows still go, and its receipt says
            # "shared". The object goes with the last row that names it.
            owners = [self._owner(item, found) for item, found in identified.items()]
            kept, unshared = await self._worker.sharing.check(store, owners, fenced)
            fates |= kept
            # Step 4.
            min_age = max(self._pages[item.event][0].min_age for item in items)
            fates |= await self._too_young(min_age, unshared, store, permit)
            await owned.require()
            await store.delete(unshared - fates.keys(), permit, fates, min(began, time.monotonic() - min_age))
        finally:
            misspelled = _hand_out(items, objects, fates, results)

        # An object that is absent counts as missing only if live rows account for its other spellings.
        strays = [self._owner(item, found) for item, result in misspelled.items() for found in result.found]
        kept, _ = await self._worker.sharing.check(store, strays, fenced)
        for item, result in misspelled.items():
            answers = {kept.get(found) for found in result.found}
            if Reason.AWAITING_SURVEY in answers:
                results[item] = Reason.AWAITING_SURVEY
            else:
                results[item] = Outcome.MISSING if answers == {Outcome.SHARED} else Reason.OBJECT_MISSPELLED

    def _owner(self, item: Item, found: Locator) -> Owner:
        return Owner(item.id, found, self._pages[item.event][0].requested_at)

    async def _too_young(
        self, min_age: float, objects: set[Locator], store: Store[Any], permit: Permit
    ) -> dict[Locator, Reason]:
        """An object that was just written may belong to a row that has not been committed yet."""
        if not min_age:
            return {}
        waiting = {}
        for found, age in (await store.ages(objects, permit)).items():
            if isinstance(age, Reason):
                waiting[found] = age
            elif age < min_age:
                waiting[found] = Reason.OBJECT_TOO_YOUNG
                self._ripe_in[found] = min(min_age - age, min_age)
        return waiting

    def _slow_items(self) -> list[Item]:
        """Those that now get all the time that they need. An event that is making progress saves them for its end."""
        slow = [item for item, state in self._states.items() if state is Reason.ROW_SLOW and self._purge.knows(item)]
        progressing = {item.event for item, state in self._states.items() if state is Progress.DONE} if slow else set()
        verdicts = self._verdicts({item.event for item in slow} & progressing)
        return [item for item in slow if item.event not in verdicts or verdicts[item.event].reason]

    def _verdicts(self, events: Collection[str]) -> dict[str, Verdict]:
        verdicts = {}
        for event in events:
            if found := verdict(self._pages[event], self._states):
                young = found.reason is Reason.OBJECT_TOO_YOUNG
                verdicts[event] = found._replace(seconds=self._seconds_to_ripen(event)) if young else found
            else:
                self._report.note_success(self._pages[event][0])
        return verdicts

    def _seconds_to_ripen(self, event: str) -> float:
        pages = self._pages[event]
        known = [self._ripe_in[item.locator] for page in pages for item in page.items if item.locator in self._ripe_in]
        return max(known, default=pages[0].min_age or _NEW_UPLOAD_SECONDS)

    async def _settle(self, verdicts: dict[str, Verdict]) -> None:
        """Step 6. Puts the events that have not succeeded back in the queue, or ends them."""

        async def settle(events: Sequence[str]) -> None:
            for _ in range(_SETTLE_TRIES):
                some = {event: verdicts[event] for event in events}
                settled = await self._lease.retry(partial(self._queue.settle, self._lease.fence, some))
                for row in settled:
                    self._report.note_verdict(row, verdicts[row.event])
                if not (events := [row.event for row in settled if row.status is None]):
                    return
                await anyio.sleep(0.1)

        # One that cannot be settled is left for its lease to expire.
        await self._find_failures(list(verdicts), settle)

    async def _find_failures(
        self, things: Sequence[T], step: Callable[[Sequence[T]], Awaitable[None]]
    ) -> dict[T, Reason]:
        """Runs a step that waits for no single row, so whatever makes it wait applies to all that it was given."""
        waiting: dict[T, Reason] = {}

        async def attempt(some: Sequence[T]) -> Reason | None:
            try:
                await step(some)
            except Exception as error:
                if isinstance(error, DatabaseError) and not isinstance(error, StatementFailed):
                    raise
                self._report.note_failure(error)
                if (reason := reason_for(error)).action is not Action.WAIT:
                    return reason
                self._worker.purges_fail |= reason is Reason.DATABASE_FAULT
                waiting.update(dict.fromkeys(some, reason))
            return None

        return await bisect(things, attempt) | waiting


def _split(items: list[Item], size: int) -> list[list[Item]]:
    """Into parts that need one store each, so that a slow store holds up only its own.

    An item with no object goes with its event's others, so that one transaction can finish the event.
    """
    stores = {item.event: type(item.locator) for item in items if isinstance(item.locator, Locator)}
    by_store: defaultdict[type | None, list[Item]] = defaultdict(list)
    for item in items:
        by_store[type(item.locator) if isinstance(item.locator, Locator) else stores.get(item.event)].append(item)
    return [alike[start : start + size] for alike in by_store.values() for start in range(0, len(alike), size)]


def _hand_out(
    items: list[Item],
    objects: Mapping[Any, Any],
    fates: Mapping[Locator, Result],
    results: dict[Item, Outcome | Reason],
) -> dict[Item, Misspelled]:
    """Gives each item its object's result, and returns those that are not decided yet."""
    misspelled = {}
    deleted_by: dict[Locator, str | None] = {}
    for item in items:
        found = objects[item.locator]
        result = fates.get(found) if isinstance(found, Locator) else found
        if isinstance(result, Misspelled):
            misspelled[item] = result
        elif result is Outcome.DELETED and deleted_by.setdefault(found, item.id) != item.id:
            # An object that several items name was deleted once.
            results[item] = Outcome.MISSING
        elif result is not None:
            results[item] = result
    return misspelled
