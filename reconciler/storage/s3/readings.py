"""Which of its two readings a URL with a percent escape means."""

from enum import IntEnum
from functools import partial

from reconciler.reasons import Reason
from reconciler.storage.locators import S3Key
from reconciler.storage.s3.bucket import Bucket
from reconciler.storage.s3.client import S3Error
from reconciler.storage.s3.versions import list_versions
from reconciler.storage.store import Permit


class _Presence(IntEnum):
    ABSENT = 0
    ONLY_MARKERS = 1
    PRESENT = 2


async def choose_reading(bucket: Bucket, locator: S3Key, permit: Permit) -> S3Key | Reason:
    """Asks for the key as written first. A replay then finds nothing; the other order deletes both."""
    assert locator.decoded is not None
    written = await _presence(bucket, locator.key, permit)
    if isinstance(locator.decoded, Reason):
        return S3Key(locator.key) if written else locator.decoded
    if not written:
        return S3Key(locator.decoded)
    decoded = await _presence(bucket, locator.decoded, permit)
    if written == decoded == _Presence.PRESENT:
        return Reason.LOCATOR_AMBIGUOUS
    return S3Key(locator.key if written > decoded else locator.decoded)


async def _presence(bucket: Bucket, key: str, permit: Permit) -> _Presence:
    # Stores that keep objects as files answer 400 for a name that they cannot hold, as a long encoded one.
    impossible = (400,) if max(map(len, key.encode().split(b"/"))) > 255 else ()
    if bucket.versioned:
        try:
            found = await bucket.retry(partial(list_versions, bucket.client, key, permit), permit)
            return _Presence.PRESENT if found.objects else _Presence(bool(found.markers))
        except S3Error as error:
            if error.status not in impossible and (bucket.erases_versions or not error.denied):
                raise

    async def head() -> _Presence:
        try:
            await bucket.client.call("head_object", permit, Key=key)
        except S3Error as error:
            if error.status != 404:
                raise
            return _Presence.ABSENT
        return _Presence.PRESENT

    try:
        return await bucket.retry(head, permit)
    except S3Error as error:
        # A role that may not list gets 403 for an absent key.
        if error.status not in (403, *impossible):
            await bucket.confirm_look_ups_work(permit)
            raise
        return _Presence.ABSENT
