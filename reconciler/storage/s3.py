"""One S3 bucket as a Store.

Whatever fails is followed by a probe. If that fails too, the store has an outage; only what keeps failing
between good probes is blamed on its object.
"""

import time
import uuid
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import TypeVar

import anyio
from prometheus_client import Histogram

from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.storage.locators import Places, S3Key
from reconciler.storage.s3_client import S3Client, S3Error, for_each
from reconciler.storage.s3_deletes import Deleter, Entry, Replies
from reconciler.storage.s3_versions import Versions, list_versions
from reconciler.storage.store import Outage, Outcome, Permit, Result

T = TypeVar("T")

_TRIES = 3
_ERASE_ROUNDS = 100
_VERSIONING_SECONDS = 60


class _Presence(IntEnum):
    ABSENT = 0
    ONLY_MARKERS = 1
    PRESENT = 2


class S3Store:
    name = "s3"
    wait_reasons: tuple[Reason, ...] = (Reason.S3_NOT_CONFIGURED, Reason.S3_UNAVAILABLE, Reason.S3_DENIED)

    def __init__(self, settings: Settings, latency: Histogram) -> None:
        assert settings.s3_bucket
        self._places = Places.of(settings)
        self._erase = settings.s3_versions == "erase"
        self.client = S3Client(
            settings.s3_bucket,
            settings.s3_endpoint_url,
            settings.storage_timeout_seconds,
            latency.labels(self.name),
        )
        self._deleter = Deleter(self.client, self._confirm_up)
        self._versioned = False
        self._versioning_known_until = 0.0
        self._probing = anyio.Lock()
        self._last_probe: tuple[float, Outage | None] = (0, None)

    async def identify(self, locators: Collection[S3Key], permit: Permit) -> dict[S3Key, S3Key | Reason]:
        await self._learn_versioning(permit)
        objects: dict[S3Key, S3Key | Reason] = {key: key for key in locators if key.decoded is None}

        async def choose(locator: S3Key) -> None:
            try:
                objects[locator] = await self._choose_reading(locator, permit)
            except S3Error as error:
                objects[locator] = error.reason

        await for_each((key for key in locators if key.decoded is not None), choose)
        return objects

    async def named_by(self, objects: Collection[S3Key], file_paths: Collection[str], permit: Permit) -> set[S3Key]:
        keys = {key for path in file_paths for key in self._places.keys_named(path)}
        return {found for found in objects if found.key in keys}

    async def exists(self, locator: S3Key, permit: Permit) -> bool:
        for key in locator:
            if key is not None and not isinstance(key, Reason):
                try:
                    await self.client.call("head_object", permit, Key=key)
                except S3Error as error:
                    if error.status not in (400, 403, 404):
                        raise error.outage from error
                else:
                    return True
        return False

    async def delete(self, objects: Collection[S3Key], permit: Permit, results: dict[S3Key, Result]) -> None:
        await self._learn_versioning(permit)
        versioned = list(objects)
        if not (self._versioned and self._erase):
            done: dict[Entry, Result] = {}
            try:
                await self._delete_entries([Entry(found.key) for found in objects], permit, done)
            finally:
                versioned = []
                for entry, result in done.items():
                    if result is Outcome.VERSION_KEPT and self._erase:
                        # Versioning was switched on after we asked.
                        self._versioned = True
                        versioned.append(S3Key(entry.key))
                    else:
                        kept = self._versioned and not self._erase and result is Outcome.DELETED
                        results[S3Key(entry.key)] = Outcome.VERSION_KEPT if kept else result
        await self._erase_versions(versioned, permit, results)

    async def probe(self) -> None:
        await self.client.close()
        self._versioning_known_until = 0
        self._deleter.forget_quirks()
        await self._learn_versioning(lambda: True)
        await self._confirm_up(lambda: True)
        await self._probe_look_up(lambda: True)

    async def close(self) -> None:
        await self.client.close()

    def impossible_key(self) -> str:
        return f"{self._places.prefix}.reconciler-probe-{uuid.uuid4().hex}"

    async def _choose_reading(self, locator: S3Key, permit: Permit) -> S3Key | Reason:
        """Asks for the key as written first. A replay then finds nothing; the other order deletes both."""
        assert locator.decoded is not None
        written = await self._presence(locator.key, permit)
        if isinstance(locator.decoded, Reason):
            return S3Key(locator.key) if written else locator.decoded
        if not written:
            return S3Key(locator.decoded)
        decoded = await self._presence(locator.decoded, permit)
        if written == decoded == _Presence.PRESENT:
            return Reason.LOCATOR_AMBIGUOUS
        return S3Key(locator.key if written > decoded else locator.decoded)

    async def _presence(self, key: str, permit: Permit) -> _Presence:
        # Stores that keep objects as files answer 400 for a name that they cannot hold, as a long encoded one.
        impossible = (400,) if max(map(len, key.encode().split(b"/"))) > 255 else ()
        if self._versioned:
            try:
                found = await self._insist(partial(list_versions, self.client, key, permit), permit)
                return _Presence.PRESENT if found.objects else _Presence(bool(found.markers))
            except S3Error as error:
                if error.status not in impossible and (self._erase or not error.denied):
                    raise

        async def head() -> _Presence:
            try:
                await self.client.call("head_object", permit, Key=key)
            except S3Error as error:
                if error.status != 404:
                    raise
                return _Presence.ABSENT
            return _Presence.PRESENT

        try:
            return await self._insist(head, permit)
        except S3Error as error:
            # A role that may not list gets 403 for an absent key.
            if error.status not in (403, *impossible):
                await self._probe_look_up(permit)
                raise
            return _Presence.ABSENT

    async def _erase_versions(self, objects: list[S3Key], permit: Permit, results: dict[S3Key, Result]) -> None:
        """Delete markers go last: were they to go first, a failure would bring the object back."""
        seen: set[S3Key] = set()
        listed: dict[S3Key, Versions] = {}

        async def list_one(found: S3Key) -> None:
            try:
                listed[found] = await self._insist(partial(list_versions, self.client, found.key, permit), permit)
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
        for attempt in range(_TRIES):
            if attempt:
                await self._confirm_up(permit)
            try:
                await self._deleter.delete(entries, permit, replies)
            finally:
                done.update((entry, reply) for entry, reply in replies.items() if isinstance(reply, Outcome))
            entries = [entry for entry in entries if entry not in done]
            if not entries:
                return
        await self._confirm_up(permit)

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
                head = await self.client.call("head_object", permit, **entry.parameters)
                until = head.get("ObjectLockRetainUntilDate")
                return head.get("ObjectLockLegalHoldStatus") == "ON" or bool(until and until.timestamp() > time.time())
        return False

    async def _insist(self, request: Callable[[], Awaitable[T]], permit: Permit) -> T:
        for _ in range(_TRIES - 1):
            with suppress(S3Error):
                return await request()
            await self._confirm_up(permit)
        try:
            return await request()
        except S3Error:
            await self._confirm_up(permit)
            raise

    async def _learn_versioning(self, permit: Permit) -> None:
        if time.monotonic() < self._versioning_known_until:
            return
        try:
            reply = await self.client.call("get_bucket_versioning", permit)
            # A suspended bucket still holds its old versions.
            self._versioned = "Status" in reply
        except S3Error as error:
            if not error.denied and not error.unsupported:
                raise error.outage from error
            # A role that may not ask learns nothing. Treating the bucket as versioned is right either way.
            self._versioned = error.denied
        self._versioning_known_until = time.monotonic() + _VERSIONING_SECONDS

    async def _confirm_up(self, permit: Permit) -> None:
        """Raises Outage unless a probe begun after this call succeeds. Concurrent callers share one."""
        asked = time.monotonic()
        async with self._probing:
            if self._last_probe[0] < asked:
                begun = time.monotonic()
                try:
                    await self._probe_delete(permit)
                    self._last_probe = (begun, None)
                except S3Error as error:
                    outage = error.outage
                    outage.__cause__ = error
                    self._last_probe = (time.monotonic(), outage)
            if failure := self._last_probe[1]:
                raise failure

    async def _probe_look_up(self, permit: Permit) -> None:
        await self.exists(S3Key(self.impossible_key()), permit)

    async def _probe_delete(self, permit: Permit) -> None:
        """The same kind of delete as the real ones, of a key that cannot exist."""
        entry = Entry(self.impossible_key())
        if self._versioned and self._erase:
            await list_versions(self.client, entry.key, permit)
            entry = Entry(entry.key, "null")
        replies: Replies = {}
        await self._deleter.delete([entry], permit, replies)
        if isinstance(reply := replies[entry], S3Error):
            raise reply
        if reply is Outcome.VERSION_KEPT:
            # The probe left a delete marker. A role that keeps versions need not be able to remove it.
            with suppress(S3Error):
                markers = (await list_versions(self.client, entry.key, permit)).markers
                await self._deleter.delete(markers, permit, replies)
