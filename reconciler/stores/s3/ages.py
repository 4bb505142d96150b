"""The look-up of a key before its delete."""

from functools import partial

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit
from reconciler.stores.cases import in_another_case
from reconciler.stores.readings import Presence
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.neighbours import is_folder, list_after, list_page
from reconciler.stores.s3.presence import look_up, look_up_age
from reconciler.stores.store import Age, Misspelled, Outcome, Undated

# It is there, but the role may not look at it.
_CLOSED = Undated(Outcome.DELETED, Reason.S3_DENIED)


async def look_before_delete(bucket: Bucket, address: BucketAddress, key: str, permit: Permit) -> Age | Presence:
    """The only presences are ABSENT and HIDDEN. Raises S3Error."""
    age = await look_up_age(bucket, key, permit)
    if not isinstance(age, Presence):
        return age
    if age is Presence.PRESENT:
        return _CLOSED
    # Amazon can refuse the look-up of an absent key to a role that may list only a prefix.
    if age is Presence.HIDDEN and (
        page := await bucket.retry(partial(list_page, bucket.client, key, 1, permit), permit)
    ):
        if page.items and page.items[0]["Key"] == key:
            return _CLOSED
        if page.items or not page.more:
            age = Presence.ABSENT
    if await bucket.retry(partial(is_folder, bucket.client, key, permit, versioned=bucket.versioned), permit):
        return Reason.OBJECT_NOT_A_FILE
    if age is Presence.ONLY_MARKERS:
        return Undated(Outcome.DELETED)
    search = partial(in_another_case, partial(list_after, bucket.client, permit), address.prefix, key)
    other = await bucket.retry(search, permit)
    # Old versions show that the key is spelled right.
    if other and not (await look_up(bucket, key, permit)).seen:
        return Misspelled((address.at(other),))
    return age


def when_hidden(bucket: Bucket) -> Undated:
    """Only for a role that is shown the objects that exist does a refusal mean that there is none."""
    obstacle = None if bucket.has_shown_an_object else Reason.S3_DENIED
    if bucket.erases_versions:
        # The listing of its versions will tell.
        return Undated(Outcome.DELETED, obstacle)
    return Undated(Outcome.UNVERIFIED if obstacle else Outcome.MISSING, obstacle)
