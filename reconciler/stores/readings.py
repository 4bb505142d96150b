"""Which object of a flat store a locator means, out of the readings of a URL and the spellings of a name."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from enum import Enum, auto

from reconciler.reasons import Reason
from reconciler.stores.calls import for_each
from reconciler.stores.locators import Locator
from reconciler.stores.spellings import other_spellings, undecorated
from reconciler.stores.store import Misspelled, Result


class Presence(Enum):
    PRESENT = auto()
    # It is deleted, and the store still lists traces of that.
    ONLY_MARKERS = auto()
    ABSENT = auto()
    # The store will not say. A role that may not list a bucket gets this for every absent key.
    HIDDEN = auto()

    @property
    def seen(self) -> bool:
        return self in (Presence.PRESENT, Presence.ONLY_MARKERS)


def choose_reading(locator: Locator, found: dict[str, Presence]) -> Locator | Reason | None:
    """None if no reading was seen. Of several none is chosen, because a replay would go on to delete the next."""
    present = [key for key, presence in found.items() if presence is Presence.PRESENT]
    if len(present) > 1:
        return Reason.LOCATOR_AMBIGUOUS
    seen = present or [key for key, presence in found.items() if presence.seen]
    return locator.at(seen[0]) if seen else locator.refusal


def spellings_of(locator: Locator, readings: Collection[str]) -> list[str]:
    """The other spellings of these readings. A URL's encoded text has none that its decoded reading lacks."""
    decoded = [key for key in readings if key == locator.path or "%" not in key or not key.isascii()]
    spellings = dict.fromkeys(spelling for key in decoded for spelling in other_spellings(key))
    spellings |= dict.fromkeys(bare for key in readings for bare in undecorated(key))
    return [spelling for spelling in spellings if spelling not in locator.readings]


def without_claimed_spellings(objects: Mapping[Locator, Locator | Result]) -> dict[Locator, Locator | Result]:
    """Another spelling that has a deleted row of its own is that row's business."""
    own = set(objects.values())
    return {
        locator: locator.at(locator.path) if isinstance(found, Misspelled) and own.issuperset(found.found) else found
        for locator, found in objects.items()
    }


async def named_among(
    objects: Collection[Locator], live: Iterable[set[str]], has_any: Callable[[frozenset[str]], Awaitable[bool]]
) -> set[Locator]:
    """`live` has the readings of each live locator. One also names its other spellings, unless it has an object."""
    wanted = {found.path for found in objects}
    readings = set(map(frozenset, live))
    named = {key for keys in readings for key in keys & wanted}

    async def add_spellings(keys: frozenset[str]) -> None:
        spelled = {spelling for key in keys for spelling in other_spellings(key) if spelling in wanted} - named
        if spelled and not await has_any(keys):
            named.update(spelled)

    await for_each(readings, add_spellings)
    return {found for found in objects if found.path in named}
