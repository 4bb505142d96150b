"""The bucket, its versioning and our permissions."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from reconciler.doctor.finding import Finding, failure
from reconciler.reasons import Reason
from reconciler.storage.store import Outage, always

if TYPE_CHECKING:
    from reconciler.storage.s3.store import S3Store


async def examine(store: "S3Store") -> AsyncIterator[Finding]:
    bucket = store.bucket
    try:
        await bucket.learn_versioning(always)
    except Outage as outage:
        yield failure("bucket", outage)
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
        yield failure("iam", outage, f"Check the credentials, and allow {actions} on the prefix." if denied else None)
    else:
        yield Finding("iam", "ok", f"Allowed: {actions}, tried on a key that cannot exist.")
