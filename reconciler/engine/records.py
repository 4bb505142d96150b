"""What a rule names in a store of vectors, and how much of that is there."""

import json
from collections.abc import Collection, Mapping, Sequence

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit, for_each
from reconciler.stores.locators import fingerprint
from reconciler.stores.records import Selection
from reconciler.stores.store import RecordStore

# Some records of a collection, or the name of a whole one.
Target = Selection | str
# For each store, the fixed texts of each of its rules' collections.
Templates = Mapping[str, Sequence[Sequence[str]]]

# The first few usually show whether a rule leads to anything.
_GLANCE = 8


def target_of(keys: Sequence[str], rendered: Sequence[str]) -> Target:
    collection, *values = rendered
    return Selection(collection, tuple(keys), tuple(values)) if keys or values else collection


def expect(stores: Mapping[str, RecordStore], templates: Templates) -> None:
    for name, store in stores.items():
        for fixed in templates.get(name, ()):
            store.expect(fixed)


def identity_of(store: RecordStore) -> str:
    """What sightings know it by."""
    return fingerprint(store.address.fingerprint(""))


def fingerprint_of(store: RecordStore, target: Target) -> str:
    parts = [target] if isinstance(target, str) else [target.collection, target.keys, target.values]
    return fingerprint(store.address.fingerprint(json.dumps(parts)))


async def amounts(store: RecordStore, targets: Collection[Target], permit: Permit) -> dict[Target, int | Reason | None]:
    """How many records each has. None stands for one of which there is no trace, so an empty collection has 0."""
    found: dict[Target, int | Reason | None] = {}

    async def measure(collection: str) -> None:
        found[collection] = await store.records.size(collection, permit)

    if selections := {each for each in targets if isinstance(each, Selection)}:
        for selection, count in (await store.records.count(selections, permit)).items():
            found[selection] = count or None
    await for_each({each for each in targets if isinstance(each, str)}, measure)
    return found


async def has_any(store: RecordStore, targets: Sequence[Target], permit: Permit) -> bool:
    """Something of ours in a store makes that trusted."""
    for some in (targets[:_GLANCE], targets[_GLANCE:]):
        if any(isinstance(amount, int) for amount in (await amounts(store, some, permit)).values()):
            await store.trust.add()
            return True
    return False
