"""Listing and removing the keys below a prefix. A key that ends in a slash stands for a folder."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from itertools import groupby
from typing import Any

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit, for_each
from reconciler.stores.locators import Locator
from reconciler.stores.s3.bucket import Bucket, age_of
from reconciler.stores.s3.client import S3Error
from reconciler.stores.s3.objects import BucketObjects
from reconciler.stores.s3.trust import BucketTrust
from reconciler.stores.store import MARKERS, Entry, FolderPage, Misspelled, Outcome, Result


@dataclass
class _Cursor:
    # Whether it lists versions, and so also the keys of which only old ones are left.
    versions: bool
    position: dict[str, str] = field(default_factory=dict)
    # The folders whose contents are still being listed, from the outermost.
    folders: list[Entry] = field(default_factory=list)
    has_shown_a_key: bool = False


class BucketFolders:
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
        for entry in entries:
            cursor.has_shown_a_key = True
            while cursor.folders and not entry.path.startswith(cursor.folders[-1].path):
                page.entries.append(cursor.folders.pop())
            (cursor.folders if entry.path.endswith("/") else page.entries).append(entry)
        if cursor.position:
            page.cursor = cursor
            return page
        page.entries += reversed(cursor.folders)
        if prefix.bare and not cursor.has_shown_a_key and not await self._trust.holds():
            self._objects.awaits_trust = True
            page.obstacle = Reason.S3_NOT_TRUSTED
        return page

    async def remove(
        self, entries: Collection[Locator], permit: Permit, results: dict[Locator, Result], written_by: float
    ) -> None:
        if entries and not await self._trust.holds():
            await self._trust.add()
        folders = sorted((entry for entry in entries if entry.path.endswith("/")), key=_depth, reverse=True)
        await self._delete(set(entries).difference(folders), permit, results, written_by)
        for _, alike in groupby(folders, _depth):
            await self._delete(await self._empty(list(alike), permit, results), permit, results, written_by)

    async def _delete(
        self, keys: set[Locator], permit: Permit, results: dict[Locator, Result], written_by: float
    ) -> None:
        if keys:
            await self._objects.delete(keys, permit, results, written_by)
            # A listed key is spelled right.
            results.update({key: Outcome.MISSING for key in keys if isinstance(results.get(key), Misspelled)})

    async def _empty(self, folders: list[Locator], permit: Permit, results: dict[Locator, Result]) -> set[Locator]:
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
        marker = "KeyMarker" if cursor.versions else "ContinuationToken"
        following = reply.get(f"Next{marker}")
        more = reply.get("IsTruncated", bool(following))
        # A foreign reply must not pass for the end of the listing, nor a repeated page go on for ever.
        if not reply.keys() & {"IsTruncated", "Name"} or (
            more and following in (None, "", cursor.position.get(marker))
        ):
            raise S3Error
        date = parsedate_tz(reply["ResponseMetadata"]["HTTPHeaders"].get("date", ""))
        now = mktime_tz(date) if date else time.time()
        # Each key's newest version comes first, and is read last.
        newest = {
            item["Key"]: item
            for kind in ("DeleteMarkers", "Versions", "Contents")
            for item in reversed(reply.get(kind, ()))
        }
        if not all(key.startswith(prefix) for key in newest):
            raise S3Error
        cursor.position = {marker: following} if more else {}
        keys = (key for key in sorted(newest) if not any(name.startswith(MARKERS) for name in key.split("/")))
        return [_entry(newest[key], now) for key in keys]


def _entry(item: Any, now: float) -> Entry:
    key, written = item["Key"], item.get("LastModified")
    # Some stores and proxies tidy such a key into another one.
    if not {".", ".."}.isdisjoint(key.split("/")):
        return Entry(key, Reason.LOCATOR_MALFORMED)
    return Entry(key, age_of(now, int(written.timestamp()), item.get("ETag", "")) if written else 0)


def _depth(folder: Locator) -> int:
    return folder.path.count("/")
