"""Listing and removing the keys below a prefix. A key that ends in a slash stands for a folder."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit, for_each
from reconciler.stores.clock import time_in
from reconciler.stores.flat_folders import FlatFolders, FoldersLast, entries_of
from reconciler.stores.locators import Locator
from reconciler.stores.s3.bucket import Bucket, age_of
from reconciler.stores.s3.client import S3Error
from reconciler.stores.s3.neighbours import next_position
from reconciler.stores.s3.objects import BucketObjects
from reconciler.stores.s3.trust import BucketTrust
from reconciler.stores.store import Begun, Entry, FolderPage, Result

# A store works through one request's keys in turn, so a page goes faster as several requests at once.
_KEYS_TOGETHER = 250


@dataclass
class _Cursor:
    # Whether it lists versions, and so also the keys of which only old ones are left.
    versions: bool
    position: dict[str, str] = field(default_factory=dict)
    order: FoldersLast = field(default_factory=FoldersLast)


class BucketFolders(FlatFolders):
    _objects: BucketObjects

    def __init__(self, bucket: Bucket, objects: BucketObjects, trust: BucketTrust) -> None:
        self._bucket = bucket
        self._objects = objects
        self._trust = trust

    async def page(
        self, prefix: Locator, cursor: object | None, size: int, permit: Permit, ours_since: float = math.inf
    ) -> FolderPage:
        with self._objects.noting_outage():
            await self._bucket.learn_versioning(permit)
            cursor = cursor if isinstance(cursor, _Cursor) else _Cursor(self._bucket.erases_versions)
            try:
                entries = await self._bucket.retry(partial(self._list, prefix.path, cursor, size, permit), permit)
            except S3Error as error:
                return FolderPage(obstacle=error.reason)
        page = FolderPage(hides_versions=self._bucket.versioned and not cursor.versions)
        page.entries = cursor.order.arrange(entries, is_last=not cursor.position)
        if cursor.position:
            page.cursor = cursor
            return page
        if prefix.bare and not cursor.order.has_shown_an_entry and not await self._trust.holds():
            self._objects.awaits_trust = True
            page.obstacle = Reason.S3_NOT_TRUSTED
        return page

    async def _delete(
        self, objects: set[Locator], permit: Permit, results: dict[Locator, Result], written_by: float
    ) -> None:
        keys = list(objects)
        parts = [keys[start : start + _KEYS_TOGETHER] for start in range(0, len(keys), _KEYS_TOGETHER)]
        await for_each(parts, partial(self._objects.delete, permit=permit, results=results, written_by=written_by))

    async def _empty_among(
        self, permit: Permit, results: dict[Locator, Result], folders: list[Locator]
    ) -> set[Locator]:
        empty: set[Locator] = set()

        async def look_into(folder: Locator) -> None:
            ask = partial(self._bucket.client.call, "list_objects_v2", permit, Prefix=folder.path, MaxKeys=2)
            try:
                reply = await self._bucket.retry(ask, permit)
            except S3Error as error:
                results[folder] = error.reason
            else:
                if all(item["Key"] == folder.path for item in reply.get("Contents", ())):
                    empty.add(folder)

        with self._objects.noting_outage():
            await for_each(folders, look_into)
        return empty

    async def _list(self, prefix: str, cursor: _Cursor, size: int, permit: Permit) -> list[Entry]:
        """Moves the cursor on, unless it raises."""
        operation = "list_object_versions" if cursor.versions else "list_objects_v2"
        reply = await self._bucket.client.call(operation, permit, Prefix=prefix, MaxKeys=size, **cursor.position)
        # Without a version's id, the next page starts after all versions of that key.
        following = next_position(reply, cursor.position, "KeyMarker" if cursor.versions else "ContinuationToken")
        now = time_in(reply["ResponseMetadata"]["HTTPHeaders"].get("date", ""))
        # Each key's newest version comes first, and is read last.
        newest = {
            item["Key"]: item
            for kind in ("DeleteMarkers", "Versions", "Contents")
            for item in reversed(reply.get(kind, ()))
            # SeaweedFS adds folders that lie beside the prefix.
            if item["Key"].startswith(prefix) or not item["Key"].endswith("/")
        }
        if not all(key.startswith(prefix) for key in newest):
            raise S3Error
        cursor.position = following
        return entries_of((key, _age(newest[key], now)) for key in sorted(newest))


def _age(item: Any, now: float) -> float | Begun:
    written = item.get("LastModified")
    return age_of(now, int(written.timestamp()), item.get("ETag", "")) if written else 0
