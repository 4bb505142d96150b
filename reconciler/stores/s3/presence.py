"""Looking one key up."""

from functools import partial

from reconciler.stores.calls import Permit
from reconciler.stores.readings import Presence
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.client import S3Error
from reconciler.stores.s3.versions import list_versions
from reconciler.stores.store import Begun


async def look_up(bucket: Bucket, key: str, permit: Permit) -> Presence:
    """Counts old versions too, where the role may list them."""
    if bucket.versioned:
        try:
            found = await bucket.retry(partial(list_versions, bucket.client, key, permit), permit)
        except S3Error as error:
            if _cannot_exist(key, error):
                return Presence.ABSENT
            if bucket.erases_versions or not (error.denied or error.unsupported):
                raise
        else:
            return Presence.PRESENT if found.objects else Presence.ONLY_MARKERS if found.markers else Presence.ABSENT
    return await look_up_current(bucket, key, permit)


async def look_up_current(bucket: Bucket, key: str, permit: Permit) -> Presence:
    found = await look_up_age(bucket, key, permit)
    return found if isinstance(found, Presence) else Presence.PRESENT


async def look_up_age(bucket: Bucket, key: str, permit: Permit) -> float | Begun | Presence:
    """The seconds since the key's current object was written, or what is known instead."""

    async def head() -> float | Begun | Presence:
        try:
            return await bucket.head(key, permit)
        except S3Error as error:
            if error.delete_marker:
                return Presence.ONLY_MARKERS
            if error.status == 404 or _cannot_exist(key, error):
                return Presence.ABSENT
            if error.unsupported:
                return Presence.HIDDEN
            raise

    try:
        return await bucket.retry(head, permit)
    except S3Error as error:
        if error.status == 400 and await _refuses_only_objects(bucket, permit):
            return Presence.PRESENT
        if error.status != 403:
            await bucket.confirm_look_ups_work(permit)
            raise
        return Presence.HIDDEN


async def _refuses_only_objects(bucket: Bucket, permit: Permit) -> bool:
    """Whether an absent key gets no 400. If so, a 400 shows an object that is encrypted with a customer's key."""
    try:
        await bucket.client.head(bucket.impossible_key(), permit)
    except S3Error as error:
        return error.status in (403, 404)
    return False


def _cannot_exist(key: str, error: S3Error) -> bool:
    """Stores that keep objects as files answer 400 for a name that they cannot hold, such as a long encoded one."""
    unfit = "\\" in key or max(map(len, key.encode().split(b"/"))) > 255
    return error.status == 400 and not error.denied and unfit
