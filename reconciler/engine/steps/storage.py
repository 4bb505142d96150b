"""Step 4. Deletes objects, with no transaction open, behind the store's breaker and within the lease."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from reconciler.engine.batch import Batch
from reconciler.engine.items import Item
from reconciler.engine.part import Part
from reconciler.engine.steps.vectors import VectorsPart
from reconciler.engine.visit import Visit
from reconciler.reasons import Reason
from reconciler.stores.breaker import Rejected
from reconciler.stores.calls import NotPermitted, Permit
from reconciler.stores.locators import Locator
from reconciler.stores.store import Outcome

V = TypeVar("V", bound=Visit)


async def in_their_store(
    batch: Batch, items: list[Item], work: Callable[[Part], Awaitable[None]]
) -> dict[Item, Outcome | Reason]:
    """Has `work` done on the items that have an object, which must all lie in one store.

    An item that gets no result has changed or lost its lease, and is left for the next batch.
    """
    results: dict[Item, Outcome | Reason] = {
        item: item.locator or Outcome.NONE for item in items if not isinstance(item.locator, Locator)
    }
    if not (locators := {item: item.locator for item in items if isinstance(item.locator, Locator)}):
        return results
    (name,) = {locator.store for locator in locators.values()}

    def begin(some: list[Item], permit: Permit) -> Part:
        return Part(batch, batch.worker.stores[name], {item: locators[item] for item in some}, permit)

    return results | await _visit(batch, name, list(locators), begin, work)


async def in_store_of_vectors(
    batch: Batch, items: list[Item], work: Callable[[VectorsPart], Awaitable[None]]
) -> dict[Item, Outcome | Reason]:
    """The same for items that have records."""
    if not items or not (store := batch.worker.stores.records.get(items[0].records_in or "")):
        return dict.fromkeys(items, Reason.STORE_NOT_CONFIGURED)
    return await _visit(batch, store.name, items, partial(VectorsPart, batch, store), work)


async def _visit(
    batch: Batch,
    store: str,
    items: list[Item],
    begin: Callable[[list[Item], Permit], V],
    work: Callable[[V], Awaitable[None]],
) -> dict[Item, Outcome | Reason]:
    results: dict[Item, Outcome | Reason] = {}
    breaker = batch.worker.stores.breakers[store]

    async def attempt(some: Sequence[Item]) -> None:
        if not (left := [item for item in some if item not in results]):
            return
        try:
            with suppress(NotPermitted):
                async with breaker.admit(batch.lease.permit({item.event for item in left})) as permit:
                    part = begin(left, permit)
                    try:
                        await part.require_our_store()
                        await work(part)
                    finally:
                        results.update(part.decided())
        except Rejected as rejected:
            results.update({item: rejected.reason for item in left if item not in results})
        breaker.note(results.values())

    return await batch.find_failures(items, attempt) | results


async def delete(part: Part, objects: set[Locator]) -> None:
    # The check may have taken long.
    await part.require_our_store()
    written_by = min(part.began, time.monotonic() - part.min_age)
    # A store that has once left an object in place may do so again, and for that object alone.
    doubt = any(item.last_reason == Reason.OBJECT_FAILED for item in part.objects)
    await part.store.objects.delete(objects, part.permit, part.fates, written_by, absent=part.absent, doubt=doubt)
    # Old versions show only when they are erased.
    await part.note_seen({found for found in objects if part.fate_of(found) is Outcome.DELETED})
