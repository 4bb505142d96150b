"""What the stores have shown: of which rules an object has been seen, and where."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from reconciler.engine.queue import Queue
from reconciler.stores.calls import always, for_each
from reconciler.stores.locators import Locator, Written, fingerprint
from reconciler.stores.store import Store
from reconciler.stores.stores import Stores


class Identity(NamedTuple):
    """What was seen in another bucket, or on another volume at the same path, says nothing about this store."""

    fingerprint: str
    # What the fingerprint was before the store was trusted.
    untrusted: str

    def continues(self, earlier: "Identity") -> bool:
        return earlier.fingerprint in self


async def identity_of(store: Store) -> Identity:
    """Raises Outage."""
    address = store.address.fingerprint("")
    if not store.mounts:
        return Identity(address, address)
    folder, trust = await store.mounts.identity()
    return Identity(fingerprint(address + (trust or folder)), fingerprint(address + folder))


class Sightings:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._noted: defaultdict[str, set[str]] = defaultdict(set)

    def has_noted(self, rule: str, store: str) -> bool:
        return rule in self._noted[store]

    async def note(self, rules: set[str], store: str) -> None:
        if new := rules - self._noted[store]:
            await self._queue.note_seen(new, store)
            self._noted[store] |= new


def by_store(sample: Iterable[Written], stores: Stores) -> dict[str, list[Locator]]:
    """Leaves out the locators that lead to no store."""
    placed: defaultdict[str, list[Locator]] = defaultdict(list)
    for locator in map(stores.parser.parse, sample):
        if isinstance(locator, Locator):
            placed[locator.store].append(locator)
    return dict(placed)


async def has_any(store: Store, locators: list[Locator]) -> bool:
    """The first look-up usually settles it. Raises Outage."""
    found = False

    async def look(locator: Locator) -> None:
        nonlocal found
        if not found and await store.has(locator, always):
            found = True

    await for_each(locators[:1], look)
    await for_each(locators[1:], look)
    return found
