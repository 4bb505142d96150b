"""The current objects under the bucket's prefix."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from reconciler.errors import ReconcilerError
from reconciler.stores.calls import always
from reconciler.stores.clock import time_in
from reconciler.stores.locators import Locator, Written
from reconciler.stores.probing import retry_after_pauses
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.client import S3Error
from reconciler.stores.s3.neighbours import next_position
from reconciler.stores.spellings import other_spellings
from reconciler.stores.store import OURS, Listed, ListingPage


class BucketListing:
    title = "the bucket"
    all_too_young = (
        "Every object in the bucket is too young to list, as it is after a copy. Wait, or lower --older-than."
    )

    def __init__(self, address: BucketAddress, bucket: Bucket, setting: str) -> None:
        self._setting = setting
        self._address = address
        self._bucket = bucket

    async def pages(self) -> AsyncIterator[ListingPage]:
        position: dict[str, str] = {}
        while True:
            reply, position = await self._list(position)
            now = time_in(reply["ResponseMetadata"]["HTTPHeaders"].get("date", ""))
            page = ListingPage()
            for item in reply.get("Contents", ()):
                key, modified = item["Key"], item["LastModified"].timestamp()
                # A key that ends in a slash stands for a folder.
                if key.startswith(self._address.prefix) and not key.endswith("/") and f"/{OURS}" not in f"/{key}":
                    page.objects.append(Listed(key, modified, max(now - modified, 0), item.get("Size", 0)))
            yield page
            if not position:
                return

    def reader(self) -> Callable[[Written], set[str]]:
        return lambda locator: {
            spelling for key in self._address.keys_named(locator) for spelling in (key, *other_spellings(key))
        }

    async def look_up(self, locator: Locator) -> bool:
        return await self._bucket.shows(locator.path, always)

    async def _list(self, position: dict[str, str]) -> tuple[Any, dict[str, str]]:
        """A page, and the position of the next if there is one."""
        try:
            return await retry_after_pauses(partial(self._list_once, position))
        except S3Error as error:
            raise ReconcilerError(
                f"cannot list the bucket (HTTP status {error.status or 'none'}): "
                f"check {self._setting} and the endpoint, and try again"
            ) from None

    async def _list_once(self, position: dict[str, str]) -> tuple[Any, dict[str, str]]:
        try:
            reply = await self._bucket.client.call("list_objects_v2", always, Prefix=self._address.prefix, **position)
        except S3Error as error:
            if error.denied:
                raise ReconcilerError(
                    "the bucket refuses to be listed: check the credentials, and allow s3:ListBucket on the prefix"
                ) from None
            raise
        return reply, next_position(reply, position)
