"""Which key a locator means, out of the readings of a URL and the spellings of a name."""

from collections.abc import Collection, Iterable

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit
from reconciler.stores.locators import Locator
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.presence import Presence, look_up
from reconciler.stores.spellings import other_spellings, undecorated
from reconciler.stores.store import Misspelled


async def look_up_readings(bucket: Bucket, locator: Locator, permit: Permit, *, must_see: bool) -> dict[str, Presence]:
    """The likeliest reading needs no look-up if it is the only one left, and nothing depends on its being there."""
    found = {key: await look_up(bucket, key, permit) for key in locator.others}
    # Erasing lists the key's versions anyway, and tries its other spellings if there are none.
    spelled = locator.others if bucket.erases_versions else locator.readings
    # A refusal says nothing until the role has been shown an object.
    blind = Presence.HIDDEN in found.values() and not bucket.has_shown_an_object
    rival = blind or any(each.seen for each in found.values())
    if must_see or locator.refusal or rival or spellings_of(locator, spelled):
        return {locator.path: await look_up(bucket, locator.path, permit), **found}
    return found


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


async def find_misspelled(
    bucket: Bucket, address: BucketAddress, spellings: Iterable[str], permit: Permit
) -> Misspelled | None:
    found = [
        address.at(key)
        for key in filter(address.allows, spellings)
        if await look_up(bucket, key, permit) is Presence.PRESENT
    ]
    return Misspelled(tuple(found)) if found else None
