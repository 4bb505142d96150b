"""The current objects under the bucket's prefix."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import anyio

from reconciler.errors import ReconcilerError
from reconciler.stores.calls import always
from reconciler.stores.locators import Locator, Written
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.client import S3Error
from reconciler.stores.spellings import other_spellings
from reconciler.stores.store import OURS, Listed, ListingPage

_RETRY_SECONDS = (0.2, 1, 3)


class BucketListing:
    title = "the bucket"
    all_too_young = (
        "Every object in the bucket is too young to list, as it is after a copy. Wait, or lower --older-than."
    )

    def __init__(self, address: BucketAddress, bucket: Bucket) -> None:
        self._address = address
        self._bucket = bucket

    async def pages(self) -> AsyncIterator[ListingPage]:
        position: dict[str, str] = {}
        while True:
            reply = await self._list(position)
            date = parsedate_tz(reply["ResponseMetadata"]["HTTPHeaders"].get("date", ""))
            now = mktime_tz(date) if date else time.time()
            page = ListingPage()
            for item in reply.get("Contents", ()):
                key, modified = item["Key"], item["LastModified"].timestamp()
                # A key that ends in a slash stands for a folder.
                if key.startswith(self._address.prefix) and not key.endswith("/") and f"/{OURS}" not in f"/{key}":
                    page.objects.append(Listed(key, modified, max(now - modified, 0), item.get("Size", 0)))
            yield page
            if not reply["IsTruncated"]:
                return
            position = {"ContinuationToken": reply["NextContinuationToken"]}

    def reader(self) -> Callable[[Written], set[str]]:
        return lambda locator: {
            spelling for key in self._address.keys_named(locator) for spelling in (key, *other_spellings(key))
        }

    async def look_up(self, locator: Locator) -> bool:
        return await self._bucket.shows(locator.path, always)

    async def _list(self, position: dict[str, str]) -> Any:
        """The daemon's retries probe the bucket with a delete, which a sweep must not send."""
        for seconds in _RETRY_SECONDS:
            with suppress(S3Error):
                return await self._list_once(position)
            await anyio.sleep(seconds)
        try:
            return await self._list_once(position)
        except S3Error as error:
            raise ReconcilerError(
                f"cannot list the bucket (HTTP status {error.status or 'none'}): "
                "check RECONCILER_S3_BUCKET and the endpoint, and try again"
            ) from None

    async def _list_once(self, position: dict[str, str]) -> Any:
        try:
            reply = await self._bucket.client.call("list_objects_v2", always, Prefix=self._address.prefix, **position)
        except S3Error as error:
            if error.denied:
                raise ReconcilerError(
                    "the bucket refuses to be listed: check the credentials, and allow s3:ListBucket on the prefix"
                ) from None
            raise
        # A foreign reply must not pass for the end of the listing, nor a repeated page go on for ever.
        stuck = reply.get("NextContinuationToken") in (None, position.get("ContinuationToken"))
        if "IsTruncated" not in reply or (reply["IsTruncated"] and stuck):
            raise S3Error
        return reply
