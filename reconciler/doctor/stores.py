"""The volume and its marker; the bucket, its versioning and our permissions."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, cast

from reconciler.doctor.finding import Finding
from reconciler.reasons import Reason
from reconciler.storage.breaker import CircuitBreaker
from reconciler.storage.locators import LocalPath, S3Key
from reconciler.storage.store import Outage, always
from reconciler.storage.stores import Stores
from reconciler.telemetry.logs import describe

if TYPE_CHECKING:
    from reconciler.storage.s3.bucket import Bucket
    from reconciler.storage.s3.store import S3Store


async def examine(stores: Stores) -> AsyncIterator[Finding]:
    if not stores:
        yield Finding(
            "stores", "problem", "None is configured.", "Set RECONCILER_LOCAL_ROOT, RECONCILER_S3_BUCKET or both."
        )
    if LocalPath in stores:
        yield await _volume(stores[LocalPath])
    if S3Key in stores:
        async for finding in _bucket(cast("S3Store", stores[S3Key].store).bucket):
            yield finding


def _failure(check: str, outage: Outage, fix: str | None = None) -> Finding:
    detail = f"{outage.reason} ({describe(outage)['exception']})."
    return Finding(check, "problem", detail, fix or outage.reason.remedy)


async def _volume(breaker: CircuitBreaker) -> Finding:
    try:
        await breaker.store.probe()
    except Outage as outage:
        if outage.reason is not Reason.VOLUME_NOT_TRUSTED:
            return _failure("volume", outage)
        fix = "If the root holds the host's uploads, run `reconciler adopt-volume`. If not, restore the mount."
        return Finding("volume", "warning", "Writable, but without the marker: a missing file will wait.", fix)
    return Finding("volume", "ok", "Writable, and it has the marker.")


async def _bucket(bucket: "Bucket") -> AsyncIterator[Finding]:
    try:
        await bucket.learn_versioning(always)
    except Outage as outage:
        yield _failure("bucket", outage)
        return
    fate = "kept" if bucket.keeps_versions else "erased"
    if bucket.versioning == "unknown":
        detail = "Asking about versioning was denied, so the bucket is treated as versioned."
        yield Finding("bucket", "warning", detail, "Check the credentials, and allow s3:GetBucketVersioning.")
    else:
        yield Finding("bucket", "ok", f"Versioned; old versions are {fate}." if bucket.versioned else "Unversioned.")

    if bucket.versioned and bucket.keeps_versions:
        yield Finding("iam", "skipped", "Trying s3:DeleteObject here would leave a delete marker.")
        return
    actions = "s3:ListBucketVersions and s3:DeleteObjectVersion" if bucket.versioned else "s3:DeleteObject"
    try:
        await bucket.confirm_up(always)
    except Outage as outage:
        denied = outage.reason is Reason.S3_DENIED
        yield _failure("iam", outage, f"Check the credentials, and allow {actions} on the prefix." if denied else None)
    else:
        yield Finding("iam", "ok", f"Allowed: {actions}, tried on a key that cannot exist.")
