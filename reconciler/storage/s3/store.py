"""One S3 bucket as a Store."""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from prometheus_client import Histogram

from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.storage.locators import LocatorParser, S3Key
from reconciler.storage.s3.bucket import TRIES, Bucket
from reconciler.storage.s3.client import S3Error
from reconciler.storage.s3.deletes import Entry, Replies
from reconciler.storage.s3.readings import choose_reading
from reconciler.storage.s3.versions import Versions, list_versions
from reconciler.storage.store import Outcome, Permit, Result, Trust, always, for_each

_ERASE_ROUNDS = 100


class S3Store:
    name = "s3"
    wait_reasons: tuple[Reason, ...] = (Reason.S3_NOT_CONFIGURED, Reason.S3_UNAVAILABLE, Reason.S3_DENIED)

    def __init__(self, settings: Settings, latency: Histogram, trust: Trust) -> None:
        self._trust = trust
        self._places = LocatorParser.of(settings)
        self.bucket = Bucket(settings, latency.labels(self.name))

    async def identify(self, locators: Collection[S3Key], permit: Permit) -> dict[S3Key, S3Key | Reason]:
        await self.bucket.learn_versioning(permit)
        objects: dict[S3Key, S3Key | Reason] = {key: key for key in locators if key.decoded is None}

        async def choose(locator: S3Key) -> None:
            try:
                objects[locator] = await choose_reading(self.bucket, locator, permit)
            except S3Error as error:
                objects[locator] = error.reason

        await for_each((key for key in locators if key.decoded is not None), choose)
        return objects

    async def named_by(self, objects: Collection[S3Key], file_paths: Collection[str], permit: Permit) -> set[S3Key]:
        keys = {key for path in file_paths for key in self._places.keys_named(path)}
        return {found for found in objects if found.key in keys}

    async def delete(self, objects: Collection[S3Key], permit: Permit, results: dict[S3Key, Result]) -> None:
        await self.bucket.learn_versioning(permit)
        versioned = list(objects)
        if not self.bucket.erases_versions:
            done: dict[Entry, Result] = {}
            try:
                await self._delete_entries([Entry(found.key) for found in objects], permit, done)
            finally:
                versioned = []
                for entry, result in done.items():
                    if result is Outcome.VERSION_KEPT and not self.bucket.keeps_versions:
                        # Versioning was switched on after we asked.
                        self.bucket.versioning = "on"
                        versioned.append(S3Key(entry.key))
                    else:
                        kept = self.bucket.versioned and self.bucket.keeps_versions and result is Outcome.DELETED
                        results[S3Key(entry.key)] = Outcome.VERSION_KEPT if kept else result
        await self._erase_versions(versioned, permit, results)

    async def exists(self, locator: S3Key, permit: Permit) -> bool:
        readings = (key for key in locator if key is not None and not isinstance(key, Reason))
        return any([await self.bucket.shows(key, permit) for key in readings])

    async def probe(self) -> None:
        await self.bucket.reconnect()
        await self.bucket.learn_versioning(always)
        await self.bucket.confirm_up(always)
        await self.bucket.confirm_look_ups_work(always)

    async def close(self) -> None:
        await self.bucket.client.close()

    async def _erase_versions(self, objects: list[S3Key], permit: Permit, results: dict[S3Key, Result]) -> None:
        """Delete markers go last: were they to go first, a failure would bring the object back."""
        seen: set[S3Key] = set()
        listed: dict[S3Key, Versions] = {}

        async def list_one(found: S3Key) -> None:
            try:
                listed[found] = await self.bucket.retry(
                    partial(list_versions, self.bucket.client, found.key, permit), permit
                )
            except S3Error as error:
                results[found] = error.reason

        async def delete_all(entries: list[Entry]) -> None:
            done: dict[Entry, Result] = {}
            await self._delete_entries(entries, permit, done)
            for entry, result in done.items():
                if isinstance(result, Reason):
                    results[S3Key(entry.key)] = result
                    listed.pop(S3Key(entry.key), None)

        for _ in range(_ERASE_ROUNDS):
            listed.clear()
            await for_each(objects, list_one)
            seen.update(found for found, versions in listed.items() if versions.objects)
            await delete_all([entry for each in listed.values() for entry in each.objects])
            await delete_all([entry for each in listed.values() if not each.more_objects for entry in each.markers])
            objects = [found for found, each in listed.items() if each.more_objects or each.more_markers]
            for found in listed.keys() - objects:
                results[found] = Outcome.DELETED if found in seen else Outcome.MISSING
            if not objects:
                return
        results.update(dict.fromkeys(objects, Reason.OBJECT_FAILED))

    async def _delete_entries(self, entries: list[Entry], permit: Permit, done: dict[Entry, Result]) -> None:
        replies: Replies = {}
        for attempt in range(TRIES):
            if attempt:
                await self.bucket.confirm_up(permit)
            try:
                await self.bucket.deleter.delete(entries, permit, replies)
            finally:
                done.update((entry, reply) for entry, reply in replies.items() if isinstance(reply, Outcome))
            entries = [entry for entry in entries if entry not in done]
            if not entries:
                return
        await self.bucket.confirm_up(permit)

        async def blame(entry: Entry) -> None:
            error = replies[entry]
            assert isinstance(error, S3Error)
            locked = error.denied and not error.locked and await self._is_locked(entry, permit)
            done[entry] = Reason.OBJECT_LOCKED if locked else error.reason

        await for_each(entries, blame)

    async def _is_locked(self, entry: Entry, permit: Permit) -> bool:
        """For stores whose denial does not say that Object Lock is the cause."""
        if entry.version is not None:
            with suppress(S3Error):
                head = await self.bucket.client.call("head_object", permit, **entry.parameters)
                until = head.get("ObjectLockRetainUntilDate")
                return head.get("ObjectLockLegalHoldStatus") == "ON" or bool(until and until.timestamp() > time.time())
        return False
