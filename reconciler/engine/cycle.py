"""The cycle, from top to bottom: claim, prepare, check, storage, complete, and a verdict for what is left.

Each step is a transaction of its own or runs outside any, so no lock is held during a storage call. A crash at any
point leaves the leases to expire, and the next owner starts again from `prepare`.
"""

import time
from contextlib import aclosing
from datetime import datetime

import anyio

from reconciler.engine.batch import Batch
from reconciler.engine.items import Item, Page, State
from reconciler.engine.lease import Lease
from reconciler.engine.part import Part
from reconciler.engine.queue import Claim
from reconciler.engine.steps import check, folders, prepare, progress, settle, storage
from reconciler.engine.steps.complete import Purge
from reconciler.engine.steps.vectors import VectorsPart
from reconciler.engine.worker import Worker


async def claim(
    worker: Worker, size: int, lane: str, *, alone: bool, retries_before: datetime | None
) -> tuple[Claim, Batch | None]:
    """Step 1. Leases due events under a new fence."""
    asked_at = time.monotonic()
    claimed = await worker.queue.claim(size, lane, alone=alone, retries_before=retries_before)
    return claimed, Batch(worker, Lease(worker.queue, claimed, asked_at)) if claimed.events else None


async def run(batch: Batch) -> None:
    """Steps 2 to 6. If this raises, the leases are left to expire, as after a crash."""
    purge = Purge(batch)
    async with anyio.create_task_group() as renewal:
        renewal.start_soon(batch.lease.keep)
        try:
            pages, unprepared = await prepare.first_pages(batch)
            await _clean_pages(batch, purge, pages)

            # Slow rows come last, so that no other event waits for them.
            slow = purge.slow_items()
            waiting = {item.event for item in slow}
            await settle.record(batch, unprepared | settle.judge(batch, batch.pages.keys() - waiting))
            batch.note_states(await purge.complete_slowly(slow))
            await settle.record(batch, settle.judge(batch, waiting))
            batch.tally.count_lost_fences()
        finally:
            batch.lease.end()
            batch.tally.publish(batch.worker.metrics)


async def _clean_pages(batch: Batch, purge: Purge, pages: list[Page]) -> None:
    """Cleans parts side by side. A large event's next pages are read meanwhile, so the database is never idle."""
    # Each store admits one part less than the concurrency, and those that hang must leave room for the others.
    concurrency, stores = batch.worker.settings.concurrency, len(batch.worker.stores.breakers)
    room = anyio.Semaphore((concurrency - 1) * max(stores - 1, 1) + 2 + prepare.PARTS_PER_PAGE)

    async def clean(items: list[Item]) -> None:
        batch.note_states(await _clean(batch, purge, items))
        room.release()

    async with (
        anyio.create_task_group() as cleaning,
        aclosing(prepare.parts(batch, pages, stop=lambda: purge.has_failed)) as parts,
    ):
        async for items in parts:
            await room.acquire()
            cleaning.start_soon(clean, items)


async def _clean(batch: Batch, purge: Purge, items: list[Item]) -> dict[Item, State]:
    """Steps 3 to 5, for items of one store. Returns the state of each item that got anywhere."""

    async def check_and_delete(part: Part) -> None:
        await part.note_identity()
        try:
            objects = await check.objects_to_delete(part)
            await storage.delete(part, objects)
            await check.other_spellings(part)
            await progress.note_keepers(part)
        finally:
            purge.note_objects(part.store.address, part.identity, part.objects)

    async def empty_folders(part: Part) -> None:
        await part.note_identity()
        try:
            await folders.empty(part)
        finally:
            purge.note_objects(part.store.address, part.identity, part.objects)

    async def remove_vectors(part: VectorsPart) -> None:
        try:
            await part.run()
        finally:
            purge.note_fingerprints(part.fingerprints, part.identity)

    held_back: dict[Item, State] = {item: item.obstacle for item in items if item.obstacle}
    held_back |= await purge.rehearse_if_in_doubt(items)
    due = [item for item in items if item not in held_back and not item.records_in]
    vectors = [item for item in items if item not in held_back and item.records_in]
    results = await storage.in_their_store(batch, [item for item in due if not item.is_prefix], check_and_delete)
    results |= await storage.in_their_store(batch, [item for item in due if item.is_prefix], empty_folders)
    results |= await storage.in_store_of_vectors(batch, vectors, remove_vectors)
    return held_back | await purge.complete(results)
