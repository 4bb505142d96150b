"""The configured stores: the volume and its marker, and the bucket."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, cast

from reconciler.doctor import bucket
from reconciler.doctor.finding import Finding, failure
from reconciler.reasons import Reason
from reconciler.storage.breaker import CircuitBreaker
from reconciler.storage.locators import LocalPath, S3Key
from reconciler.storage.store import Outage
from reconciler.storage.stores import Stores

if TYPE_CHECKING:
    from reconciler.storage.s3.store import S3Store


async def examine(stores: Stores) -> AsyncIterator[Finding]:
    if not stores:
        yield Finding(
            "stores", "problem", "None is configured.", "Set RECONCILER_LOCAL_ROOT, RECONCILER_S3_BUCKET or both."
        )
    if LocalPath in stores:
        yield await _volume(stores[LocalPath])
    if S3Key in stores:
        async for finding in bucket.examine(cast("S3Store", stores[S3Key].store)):
            yield finding


async def _volume(breaker: CircuitBreaker) -> Finding:
    try:
        await breaker.store.probe()
    except Outage as outage:
        if outage.reason is not Reason.VOLUME_NOT_TRUSTED:
            return failure("volume", outage)
        fix = "If the root holds the host's uploads, run `reconciler adopt-volume`. If not, restore the mount."
        return Finding("volume", "warning", "Writable, but without the marker: a missing file will wait.", fix)
    return Finding("volume", "ok", "Writable, and it has the marker.")
