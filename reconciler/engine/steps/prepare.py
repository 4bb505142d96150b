"""Step 2. The host checks that each event is still valid, and gives its items a page at a time."""

import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from reconciler.engine.batch import Batch
from reconciler.engine.items import Item, Page
from reconciler.engine.queue import PageRow, Verdict
from reconciler.postgres.connection import DatabaseError
from reconciler.reasons import EventType, Reason
from reconciler.stores.locators import Locator, as_written
from reconciler.stores.parser import LocatorParser

# A page is this many parts, which are worked on side by side.
PARTS_PER_PAGE = 2
# A batch takes no further page after either limit, and a large event then goes to the back of its lane.
_PAGES_PER_BATCH = 16
_PAGING_SECONDS = 5
# So many events share the items of a further read at first, or those with a few dozen left would each cost a round.
_EVENTS_PER_READ = 8


async def first_pages(batch: Batch) -> tuple[list[Page], dict[str, Verdict]]:
    """An event whose page cannot be read gets its verdict instead."""
    pages: list[Page] = []

    async def read(events: Sequence[str]) -> None:
        share = batch.worker.batch_size * PARTS_PER_PAGE * len(events) // len(batch.lease.events)
        pages.extend(await batch.lease.retry(partial(_read, batch, events, share)))

    failed = await batch.find_failures(batch.lease.events, read)
    return pages, {event: Verdict(reason.action, reason, None) for event, reason in failed.items()}


async def parts(batch: Batch, pages: list[Page], stop: Callable[[], bool]) -> AsyncGenerator[list[Item], None]:
    """The items of these pages, and then of a large event's next ones."""
    size = batch.worker.batch_size
    until = time.monotonic() + _PAGING_SECONDS
    unread: deque[Page] = deque()
    events_per_read = _EVENTS_PER_READ
    for read in range(_PAGES_PER_BATCH + 1):
        for page in pages:
            batch.pages[page.event].append(page)
        unread += (page for page in pages if page.next_cursor)
        for part in _split([item for page in pages for item in page.items], size):
            yield part
        if not unread or read == _PAGES_PER_BATCH or stop() or time.monotonic() > until:
            return
        if read and not any(page.next_cursor for page in pages):
            # They did not fill the read.
            events_per_read *= 2
        some, pages = [unread.popleft() for _ in range(min(len(unread), events_per_read))], []
        # The events' next batch meets the same failure, or none.
        with suppress(DatabaseError):
            cursors = {page.event: page.next_cursor for page in some}
            pages = await _read(batch, list(cursors), size * PARTS_PER_PAGE, cursors)


async def _read(
    batch: Batch, events: Sequence[str], size: int, cursors: dict[str, str | None] | None = None
) -> list[Page]:
    rows = await batch.worker.queue.prepare(batch.lease.fence, events, size, cursors)
    parser, asked_at = batch.worker.stores.parser, time.monotonic()
    return [_page_of(row, parser, asked_at) for row in rows]


def _page_of(row: PageRow, parser: LocatorParser, asked_at: float) -> Page:
    """This is the only place where a deleted row's locator is parsed."""
    event, is_last, last_reason = row.event, row.next_cursor is None, row.last_reason or row.failure
    items = []
    for item_id, obstacle, text, store, stamp, kind, rule in row.items:
        locator = None if kind in ("rows", "records") else parser.parse(as_written(text or "", store, kind == "prefix"))
        reason, records_in = Reason.of(obstacle) if obstacle else None, store if kind == "records" else None
        items.append(Item(event, item_id, stamp, reason, locator, is_last, last_reason, rule, records_in))
    failure, event_type = Reason.of(row.failure) if row.failure else None, EventType(row.event_type)
    return Page(event, event_type, asked_at - row.age, row.abandon, failure, row.next_cursor, row.min_age, items)


def _split(items: list[Item], size: int) -> list[list[Item]]:
    """Into parts that need one store each, so that a slow store holds up only its own.

    An item with only rows goes with its event's objects, so that one transaction can finish the event.
    """
    stores = {item.event: item.locator.store for item in items if isinstance(item.locator, Locator)}
    by_store: defaultdict[str | None, list[Item]] = defaultdict(list)
    for item in items:
        of_files = item.locator.store if isinstance(item.locator, Locator) else stores.get(item.event)
        by_store[item.records_in or of_files].append(item)
    return [part for alike in by_store.values() for part in _cut(alike, size)]


def _cut(items: list[Item], size: int) -> Iterator[list[Item]]:
    """Each part has up to `size` items that need the store, and up to as many that have only rows."""
    part: list[Item] = []
    counts = [0, 0]
    for item in items:
        needs_store = bool(item.locator or item.records_in)
        if counts[needs_store] == size:
            yield part
            part, counts = [], [0, 0]
        part.append(item)
        counts[needs_store] += 1
    yield part
