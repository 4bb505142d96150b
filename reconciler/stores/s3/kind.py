"""`s3://bucket/prefix/`, with `?endpoint=`, `profile=`, `versions=` and `confirm=`: a prefix in an S3 bucket."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, unquote, urlsplit

from reconciler.reasons import Reason
from reconciler.stores.calls import Timer
from reconciler.stores.registry import Context
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.admin import BucketAdmin
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.folders import BucketFolders
from reconciler.stores.s3.journal import BucketJournal
from reconciler.stores.s3.listing import BucketListing
from reconciler.stores.s3.markers import BucketMarkers
from reconciler.stores.s3.objects import BucketObjects
from reconciler.stores.s3.trust import BucketTrust
from reconciler.stores.store import Location, Store

_WAIT_REASONS = (Reason.S3_NOT_TRUSTED, Reason.S3_UNAVAILABLE, Reason.S3_DENIED)


def parse_url(name: str, url: str) -> BucketAddress:
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    return BucketAddress(
        name,
        bucket=parts.netloc,
        prefix=unquote(parts.path.removeprefix("/"), errors="surrogateescape"),
        endpoint=options.get("endpoint"),
        keeps_versions=options.get("versions") == "keep",
        confirm=options.get("confirm") == "true",
        profile=options.get("profile"),
    )


@asynccontextmanager
async def open_store(address: BucketAddress, context: Context) -> AsyncIterator[Store]:
    bucket, trust = Bucket(address, context.timer, context.key), BucketTrust(address, context.trust)
    objects = BucketObjects(address, bucket, trust)
    try:
        yield Store(
            address=address,
            objects=objects,
            listing=BucketListing(address, bucket, context.setting),
            folders=BucketFolders(bucket, objects, trust),
            markers=BucketMarkers(bucket.client, trust.name, address.prefix, context.timer.seconds, trust.holds),
            admin=BucketAdmin(bucket, trust, context.setting),
            wait_reasons=_WAIT_REASONS,
            not_trusted=Reason.S3_NOT_TRUSTED,
        )
    finally:
        await bucket.client.close()


def open_journal(address: BucketAddress, timer: Timer) -> Location:
    return BucketJournal(address, timer)
