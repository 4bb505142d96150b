"""The configured stores: the volume and its marker, and the bucket."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, cast

from reconciler.doctor import bucket
from reconciler.doctor.finding import Finding, failure
from reconciler.reasons import Reason
from reconciler.stores.breaker import CircuitBreaker
from reconciler.stores.local.mounts import RECORDS
from reconciler.stores.local.store import LocalStore, Mount
from reconciler.stores.locators import LocalPath, S3Key
from reconciler.stores.store import Outage
from reconciler.stores.stores import Stores

if TYPE_CHECKING:
    from reconciler.stores.s3.store import S3Store


async def examine(stores: Stores) -> AsyncIterator[Finding]:
    if not stores:
        yield Finding(
            "stores", "problem", "None is configured.", "Set RECONCILER_LOCAL_ROOT, RECONCILER_S3_BUCKET or both."
        )
    if LocalPath in stores:
        yield (volume := await _volume(stores[LocalPath]))
        if volume.level != "problem" and (mounts := await _mounts(cast(LocalStore, stores[LocalPath].store))):
            yield mounts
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


async def _mounts(store: LocalStore) -> Finding | None:
    try:
        mounts = await store.mounts()
    except Outage as outage:
        return failure("mounts", outage, "A file system that is mounted below the root hangs or fails. Repair it.")
    if not mounts:
        return None
    detail = f"Mounts below the root: {'; '.join(f'{mount.point!r} {_state(mount)}' for mount in mounts)}."
    if any(not mount.mounted and not mount.trusted for mount in mounts):
        fix = "Restore the mount. If it is gone for good, run `reconciler adopt-volume --forget-mount FOLDER`."
        return Finding("mounts", "problem", detail, fix)
    if not all(mount.trusted and mount.recorded for mount in mounts):
        fix = (
            "If these are the right file systems, run `reconciler adopt-volume`. "
            f"It must be able to write to the top of each, and to {RECORDS} in the root."
        )
        return Finding("mounts", "warning", detail, fix)
    return Finding("mounts", "ok", detail)


def _state(mount: Mount) -> str:
    if not mount.trusted:
        return "has no marker, so a missing file there will wait" if mount.mounted else "is away, so its files wait"
    return "has the marker" if mount.recorded else "is not recorded yet, so its loss would go unnoticed"
