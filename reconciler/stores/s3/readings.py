"""Looking up the readings of a URL and the spellings of a name."""

from collections.abc import Iterable

from reconciler.stores.calls import Permit
from reconciler.stores.locators import Locator
from reconciler.stores.readings import Presence, spellings_of
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.presence import look_up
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


async def find_misspelled(
    bucket: Bucket, address: BucketAddress, spellings: Iterable[str], permit: Permit
) -> Misspelled | None:
    found = [
        address.at(key)
        for key in filter(address.allows, spellings)
        if await look_up(bucket, key, permit) is Presence.PRESENT
    ]
    return Misspelled(tuple(found)) if found else None
