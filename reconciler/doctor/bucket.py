"""The bucket: its versioning, replication and trust, and our permissions."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING

from reconciler.doctor.finding import Finding, failure
from reconciler.postgres.connection import DatabaseError
from reconciler.reasons import Reason
from reconciler.stores.store import Outage, always

if TYPE_CHECKING:
    from reconciler.stores.s3.bucket import Bucket
    from reconciler.stores.s3.store import S3Store

REPLICATED = Finding(
    "replication",
    "warning",
    "The bucket is replicated, and erasing an object here leaves its replica.",
    "Give the other bucket a lifecycle rule that expires what was deleted here, or erase there too.",
)


async def examine(store: "S3Store") -> AsyncIterator[Finding]:
    bucket = store.bucket
    try:
        await bucket.learn_versioning(always)
    except Outage as outage:
        yield _failure("bucket", outage)
        return
    fate = "kept" if bucket.keeps_versions else "erased"
    if bucket.versioning == "unknown":
        detail = "Asking about versioning was denied or got no clear answer, so the bucket is treated as versioned."
        yield Finding("bucket", "warning", detail, "Check the credentials, and allow s3:GetBucketVersioning.")
    else:
        yield Finding("bucket", "ok", f"Versioned; old versions are {fate}." if bucket.versioned else "Unversioned.")

    yield await _permissions(bucket)
    if await bucket.is_replicated():
        yield REPLICATED
    # A database that cannot be asked has a finding of its own.
    with suppress(DatabaseError):
        if await store.trust.holds():
            yield Finding("bucket_trust", "ok", "The bucket is trusted.")
        else:
            detail = "The bucket is not trusted yet: an absent key will wait, unless its locator names the bucket."
            fix = "If it holds the host's uploads, run `reconciler adopt-volume`. If not, correct RECONCILER_S3_BUCKET."
            yield Finding("bucket_trust", "warning", detail, fix)


def _failure(check: str, outage: Outage, fix: str | None = None) -> Finding:
    if getattr(outage.__cause__, "skewed", False):
        detail = f"{outage.reason}: this machine's clock is too far from the store's."
        return Finding(check, "problem", detail, "Set the clock right, for example with NTP.")
    return failure(check, outage, fix)


async def _permissions(bucket: "Bucket") -> Finding:
    if bucket.versioned and bucket.keeps_versions:
        return Finding("iam", "skipped", "Trying s3:DeleteObject here would leave a delete marker.")
    actions = "s3:ListBucketVersions and s3:DeleteObjectVersion" if bucket.versioned else "s3:DeleteObject"
    fix = f"Check the credentials, and allow {actions} on the prefix."
    try:
        await bucket.confirm_up(always)
    except Outage as outage:
        return _failure("iam", outage, fix if outage.reason is Reason.S3_DENIED else None)
    if bucket.probe_error and bucket.probe_error.denied:
        return Finding("iam", "problem", f"{Reason.S3_DENIED}: deleting a key that cannot exist was denied.", fix)
    return Finding("iam", "ok", f"Allowed: {actions}, tried on a key that cannot exist.")
