"""Tells the database what one outcome cannot say of an item: how many objects it had, and what is keeping them."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import TypeVar

from reconciler.engine.part import Part
from reconciler.engine.queue import Note
from reconciler.engine.walks import KEEPERS
from reconciler.postgres.pool import StatementFailed
from reconciler.stores.store import Outcome

T = TypeVar("T")

# Another part of the same event locks it for a moment.
_BUSY_TRIES = 10


async def note(part: Part, notes: Collection[Note]) -> dict[str | None, Note]:
    """Returns all that is noted of these items now."""
    if not notes:
        return {}
    lease = part.batch.lease
    stored = await unless_busy(partial(lease.retry, partial(part.batch.worker.queue.note_progress, lease.fence, notes)))
    return {each.item: each for each in stored}


async def unless_busy(call: Callable[[], Awaitable[T]]) -> T:
    """Repeats a call that writes to events, for as long as a moment's lock can explain its failure."""
    for _ in range(_BUSY_TRIES - 1):
        try:
            return await call()
        except StatementFailed as error:
            if not error.busy:
                raise
    return await call()


def watched(keepers: set[str]) -> list[str]:
    return sorted(keepers) if len(keepers) <= KEEPERS else []


async def note_keepers(part: Part) -> None:
    """For the items that stay as a whole. Their objects may go with a prefix, unseen, so they are looked at now."""
    shared = {
        item: found
        for item, found in part.objects.items()
        if found in part.keepers and part.fates.get(found) is Outcome.SHARED
    }
    await note(
        part, [Note(item.event, item.id, keepers=watched(part.keepers[found])) for item, found in shared.items()]
    )
    for rule, found in {item.rule: found for item, found in shared.items()}.items():
        unseen = rule and part.identity and not part.batch.worker.sightings.has_noted(rule, part.identity.fingerprint)
        if unseen and await part.store.has(found, part.permit):
            await part.note_seen({found})
