"""The storage step, for documents of one store. No transaction is open while it runs."""

from contextlib import suppress
from functools import partial

from reconciler.cleanup.lease import Lease
from reconciler.cleanup.rounds import Document
from reconciler.database.queue import Queue
from reconciler.storage.breaker import CircuitBreaker, Rejected
from reconciler.storage.locators import Locator
from reconciler.storage.store import NotPermitted, Outcome, Result


async def remove_objects(documents: list[Document], breaker: CircuitBreaker, queue: Queue, lease: Lease) -> None:
    """Notes each document's result. One that gets none is left for the next round."""
    events = list({document.round.id for document in documents})
    named: dict[Locator, list[Document]] = {}
    results: dict[Locator, Result] = {}
    turned_away = None
    try:
        with suppress(NotPermitted):
            async with breaker.admit(lease.permit(events)) as permit:
                objects = await breaker.store.identify({document.locator for document in documents}, permit)
                for document in documents:
                    found = objects[document.locator]
                    if isinstance(found, Result):
                        document.note(found)
                    else:
                        named.setdefault(found, []).append(document)

                # This comes after the look-ups, to leave the least time between the check and the delete.
                ids = [document.row.id for document in documents]
                unshared = set(named)
                start = None
                while unshared:
                    page = await lease.persist(partial(queue.live_locators, lease.fence, events, ids, start))
                    if unchecked := set(ids).difference(page.checked):
                        unshared = {found for found in unshared if not any(d.row.id in unchecked for d in named[found])}
                    shared = await breaker.store.named_by(unshared, page.locators, permit)
                    results.update(dict.fromkeys(shared, Outcome.SHARED))
                    unshared -= shared
                    if (start := page.next) is None:
                        break

                await breaker.store.delete(unshared, permit, results)
    except Rejected as turned:
        turned_away = turned.reason
    finally:
        _hand_out(results, named)

    breaker.note([*results.values(), *(document.reason for document in documents)])
    if turned_away:
        for document in documents:
            if document.outcome is None and document.reason is None:
                document.note(turned_away)


def _hand_out(results: dict[Locator, Result], named: dict[Locator, list[Document]]) -> None:
    """An object that several hidden documents name was deleted once; for the others it is missing."""
    for found, result in results.items():
        first = named[found][0].row.id
        for document in named[found]:
            again = result is Outcome.DELETED and document.row.id != first
            document.note(Outcome.MISSING if again else result)
