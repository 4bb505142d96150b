"""What `doctor` and `adopt-volume` do with a bucket: its versioning, replication and trust, and our permissions."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress

from reconciler.errors import ReconcilerError
from reconciler.finding import Finding
from reconciler.postgres.connection import DatabaseError
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, always
from reconciler.stores.locators import Locator
from reconciler.stores.readings import Presence
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.client import S3Error
from reconciler.stores.s3.presence import look_up_current
from reconciler.stores.s3.trust import BucketTrust
from reconciler.stores.store import Adopted

_REPLICATED = Finding(
    "replication",
    "warning",
    "The bucket is replicated, and erasing an object here leaves its replica.",
    "Give the other bucket a lifecycle rule that expires what was deleted here, or erase there too.",
)


class BucketAdmin:
    def __init__(self, bucket: Bucket, trust: BucketTrust, setting: str) -> None:
        self.missing_fix = f"Check {setting} and the endpoint, and allow s3:GetObject on the prefix."
        self._setting = setting
        self._bucket = bucket
        self._trust = trust

    async def examine(self) -> AsyncIterator[Finding]:
        bucket = self._bucket
        try:
            await bucket.learn_versioning(always)
        except Outage as outage:
            yield _failure("bucket", outage)
            return
        yield _versioning(bucket)
        yield await _permissions(bucket)
        if await bucket.is_replicated():
            yield _REPLICATED
        # A database that cannot be asked has a finding of its own.
        with suppress(DatabaseError):
            yield await _trust(self._trust, self._setting)

    async def examine_look_ups(self, found: Collection[Locator]) -> list[Finding]:
        """The objects show replication to a role that may not read the bucket's rules."""
        return [_REPLICATED] if self._bucket.has_shown_replication and not await self._bucket.is_replicated() else []

    async def examine_ages(self) -> list[Finding]:
        bucket = self._bucket
        try:
            if (
                bucket.has_shown_an_object
                or await look_up_current(bucket, bucket.impossible_key(), always) is not Presence.HIDDEN
            ):
                return []
        except (Outage, S3Error):
            # A bucket that cannot be asked has a finding of its own.
            return []
        detail = (
            "`min_age` needs to look each key up, and the store refused a look-up. "
            f"If it also refuses for objects that exist, their events wait with {Reason.S3_DENIED}."
        )
        fix = 'Allow s3:GetObject on the prefix. If the application never reuses a name, set min_age = "0s" instead.'
        return [Finding("min_age", "warning", detail, fix)]

    async def adopt(self) -> Adopted:
        try:
            await self._bucket.learn_versioning(always)
        except Outage as outage:
            raise ReconcilerError(f"cannot reach {self._setting}. {outage.remedy(self._setting)}") from None
        await self._trust.add()
        return Adopted("The bucket is trusted, and waiting events will finish.", [])


def _versioning(bucket: Bucket) -> Finding:
    if bucket.versioning == "unknown":
        detail = "Asking about versioning was denied or got no clear answer, so the bucket is treated as versioned."
        return Finding("bucket", "warning", detail, "Check the credentials, and allow s3:GetBucketVersioning.")
    fate = "kept" if bucket.keeps_versions else "erased"
    return Finding("bucket", "ok", f"Versioned; old versions are {fate}." if bucket.versioned else "Unversioned.")


async def _trust(trust: BucketTrust, setting: str) -> Finding:
    if await trust.holds():
        return Finding("bucket_trust", "ok", "The bucket is trusted.")
    detail = "The bucket is not trusted yet: an absent key will wait, unless its locator names the bucket."
    fix = f"If it holds the application's uploads, run `reconciler adopt-volume`. If not, correct {setting}."
    return Finding("bucket_trust", "warning", detail, fix)


def _failure(check: str, outage: Outage, fix: str | None = None) -> Finding:
    if getattr(outage.__cause__, "skewed", False):
        detail = f"{outage.reason}: this machine's clock is too far from the store's."
        return Finding(check, "problem", detail, "Set the clock right, for example with NTP.")
    return outage.finding(check, fix)


async def _permissions(bucket: Bucket) -> Finding:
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
