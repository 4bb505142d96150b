"""One S3 bucket as a Store."""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import urlsplit

from prometheus_client import Histogram

from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.stores.links import Links
from reconciler.stores.locators import LocatorParser, S3Key, Written
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.client import S3Error
from reconciler.stores.s3.deletes import Entry
from reconciler.stores.s3.presence import Presence, look_up, look_up_age, look_up_current
from reconciler.stores.s3.readings import choose_reading, find_misspelled, look_up_readings, spellings_of
from reconciler.stores.s3.removal import Removal
from reconciler.stores.s3.trust import BucketTrust
from reconciler.stores.s3.versions import Versions, list_versions
from reconciler.stores.spellings import other_spellings
from reconciler.stores.store import Misspelled, Outage, Outcome, PartialOutage, Permit, Result, Trust, always, for_each

_HIDDEN_SECONDS = 60
_ERASE_ROUNDS = 100


class S3Store:
    name = "s3"
    has_links = False
    wait_reasons: tuple[Reason, ...] = (
        Reason.S3_NOT_CONFIGURED,
        Reason.S3_NOT_TRUSTED,
        Reason.S3_UNAVAILABLE,
        Reason.S3_DENIED,
    )

    def __init__(self, settings: Settings, latency: Histogram, trust: Trust) -> None:
        self.trust = BucketTrust(settings, trust)
        self.bucket = Bucket(settings, latency.labels(self.name))
        self._parser = LocatorParser.of(settings)
        bucket, endpoint = settings.s3_bucket or "", urlsplit(settings.s3_endpoint_url or "").path
        self.bases: tuple[str, ...] = ("", bucket, endpoint, f"{endpoint}/{bucket}")
        self._confirm = settings.s3_confirm
        self._hides_absence_until = 0.0
        self._awaits_trust = False
        self._deletes_denied = False
        self._down = False

    async def identify(self, locators: Collection[S3Key], permit: Permit) -> dict[S3Key, S3Key | Result]:
        objects: dict[S3Key, S3Key | Result] = {}
        absent: list[S3Key] = []
        seen = False

        async def identify_one(locator: S3Key) -> None:
            nonlocal seen
            try:
                must_see = untrusted and locator.bare and not seen
                found = await look_up_readings(self.bucket, locator, permit, must_see=must_see)
                seen = seen or any(presence.seen for presence in found.values())
                objects[locator] = (
                    choose_reading(locator, found)
                    or await find_misspelled(self.bucket, self._parser, spellings_of(locator, found), permit)
                    or S3Key(locator.key)
                )
                if must_see and found[locator.key] is Presence.ABSENT and isinstance(objects[locator], S3Key):
                    absent.append(locator)
            except S3Error as error:
                objects[locator] = error.reason

        with self._noting_outage():
            await self.bucket.learn_versioning(permit)
            untrusted = await self._lacks_trust(locators, permit)
            await for_each(locators, identify_one)
        if untrusted and seen:
            await self.trust.grant()
        elif absent:
            self._awaits_trust = True
            objects.update(dict.fromkeys(absent, Reason.S3_NOT_TRUSTED))
        # Another spelling that has a deleted row of its own is that row's business.
        own = set(objects.values())
        for locator, found in objects.items():
            if isinstance(found, Misspelled) and own.issuperset(found.found):
                objects[locator] = S3Key(locator.key)
        return objects

    async def named_by(self, objects: Collection[S3Key], file_paths: Collection[Written], permit: Permit) -> set[S3Key]:
        """A live locator also names its other spellings, unless it has an object under its own."""
        wanted = {found.key for found in objects}
        readings = {frozenset(self._parser.keys_named(path)) for path in file_paths}
        named = {key for keys in readings for key in keys & wanted}

        async def add_spellings(keys: frozenset[str]) -> None:
            if spelled := {spelling for key in keys for spelling in other_spellings(key) if spelling in wanted} - named:
                with suppress(S3Error):
                    for key in filter(self._parser.allows, keys):
                        if await look_up_current(self.bucket, key, permit) is Presence.PRESENT:
                            return
                named.update(spelled)

        with self._noting_outage():
            await for_each(readings, add_spellings)
        return {found for found in objects if found.key in named}

    async def find_links(self, file_paths: Collection[Written], permit: Permit, links: Links) -> None:
        """A bucket has none."""

    async def ages(self, objects: Collection[S3Key], permit: Permit) -> dict[S3Key, float | Reason]:
        ages: dict[S3Key, float | Reason] = {}
        hidden: list[S3Key] = []

        async def look_at(found: S3Key) -> None:
            try:
                age = await look_up_age(self.bucket, found.key, permit)
            except S3Error as error:
                ages[found] = error.reason
            else:
                if age is Presence.HIDDEN:
                    hidden.append(found)
                elif not isinstance(age, Presence):
                    ages[found] = age

        with self._noting_outage():
            await for_each(objects, look_at)
        # Only for a role that is shown the objects that exist does a refusal mean that there is none.
        return ages if self.bucket.has_shown_an_object else ages | dict.fromkeys(hidden, Reason.S3_DENIED)

    async def delete(
        self, objects: Collection[S3Key], permit: Permit, results: dict[S3Key, Result], written_by: float = math.inf
    ) -> None:
        written_by = min(written_by, time.monotonic())
        with self._noting_outage():
            await self.bucket.learn_versioning(permit)
            versioned = list(objects)
            if not self.bucket.erases_versions:
                versioned = await self._delete_keys(objects, permit, results)
            await self._erase_versions(versioned, permit, results, written_by)
        ends = {results.get(found) for found in objects}
        if Reason.S3_DENIED in ends:
            self._deletes_denied = True
            raise PartialOutage(Reason.S3_DENIED)
        if ends & {Outcome.DELETED, Outcome.VERSION_KEPT}:
            self._deletes_denied = False

    async def exists(self, locator: S3Key, permit: Permit) -> bool:
        return any([await self.bucket.shows(key, permit) for key in locator.readings])

    async def probe(self) -> None:
        # While work goes on, a new client would break the calls in flight.
        if self._down:
            await self.bucket.reconnect()
        with self._noting_outage():
            await self.bucket.learn_versioning(always)
            await self.bucket.confirm_up(always)
            await self.bucket.confirm_look_ups_work(always)
        self._down = False
        cannot_delete = self.bucket.probe_error and self.bucket.probe_error.denied
        cannot_confirm = self._confirm and not self.bucket.erases_versions and not self.bucket.has_shown_an_object
        if self._deletes_denied and (cannot_delete or cannot_confirm):
            raise PartialOutage(Reason.S3_DENIED)
        if self._awaits_trust and not await self.trust.holds():
            raise PartialOutage(Reason.S3_NOT_TRUSTED)

    async def close(self) -> None:
        await self.bucket.client.close()

    @contextmanager
    def _noting_outage(self) -> Iterator[None]:
        try:
            yield
        except Outage:
            self._down = True
            raise

    async def _lacks_trust(self, locators: Collection[S3Key], permit: Permit) -> bool:
        """Whether an absent bare key must wait. One look-up usually settles it."""
        if not locators or time.monotonic() < self._hides_absence_until or await self.trust.holds():
            return False
        first = max(locators, key=lambda locator: locator.bare)
        with suppress(S3Error):
            presence = await look_up(self.bucket, first.key, permit)
            if presence.seen:
                await self.trust.grant()
                return False
            if presence is Presence.HIDDEN is await look_up(self.bucket, self.bucket.impossible_key(), permit):
                # This role is never told that a key is absent, so there is nothing to learn from more look-ups.
                self._hides_absence_until = time.monotonic() + _HIDDEN_SECONDS
                return False
        return True

    async def _delete_keys(
        self, objects: Collection[S3Key], permit: Permit, results: dict[S3Key, Result]
    ) -> list[S3Key]:
        """Returns those that turn out to have versions to erase."""
        done: dict[Entry, Result] = {}
        versioned = []
        try:
            await Removal(self.bucket, permit, done, confirm=self._confirm).run([Entry(each.key) for each in objects])
        finally:
            for entry, result in done.items():
                if result is Outcome.VERSION_KEPT and not self.bucket.keeps_versions:
                    # Versioning was switched on after we asked.
                    self.bucket.versioning = "on"
                    versioned.append(S3Key(entry.key))
                else:
                    kept = self.bucket.versioned and self.bucket.keeps_versions and result is Outcome.DELETED
                    results[S3Key(entry.key)] = Outcome.VERSION_KEPT if kept else result
        return versioned

    async def _erase_versions(
        self, objects: list[S3Key], permit: Permit, results: dict[S3Key, Result], written_by: float
    ) -> None:
        """Delete markers go last: were they to go first, a failure would bring the object back.

        A key with a version that is newer than `written_by` is in use again, and must pass the checks once more.
        """
        seen: set[S3Key] = set()
        unlisted: list[S3Key] = []
        listed: dict[S3Key, Versions] = {}

        async def list_one(found: S3Key) -> None:
            try:
                versions = await self.bucket.retry(
                    partial(list_versions, self.bucket.client, found.key, permit), permit
                )
            except S3Error as error:
                results[found] = error.reason
                return
            if versions.last_written > written_by:
                results[found] = Reason.OBJECT_TOO_YOUNG
            else:
                listed[found] = versions

        async def delete_all(entries: list[Entry]) -> None:
            done: dict[Entry, Result] = {}
            confirm = self._confirm or self.bucket.client.lists_oddly
            await Removal(self.bucket, permit, done, confirm=confirm).run(entries)
            for entry, result in done.items():
                if isinstance(result, Reason):
                    results[S3Key(entry.key)] = result
                    listed.pop(S3Key(entry.key), None)

        async def finish(found: S3Key) -> None:
            if found in seen:
                results[found] = Outcome.DELETED
                return
            try:
                if (await look_up_current(self.bucket, found.key, permit)).seen:
                    # It may have been uploaded since the listing.
                    await list_one(found)
                    if found not in results:
                        unlisted.append(found)
                    return
                misspelled = await find_misspelled(self.bucket, self._parser, other_spellings(found.key), permit)
            except S3Error as error:
                results[found] = error.reason
            else:
                results[found] = misspelled or Outcome.MISSING

        for _ in range(_ERASE_ROUNDS):
            listed.clear()
            await for_each(objects, list_one)
            seen.update(found for found, versions in listed.items() if versions.objects)
            await delete_all([entry for each in listed.values() for entry in each.objects])
            await delete_all([entry for each in listed.values() if not each.more_objects for entry in each.markers])
            # An odd listing may be odd about its pages too, so there only an empty one ends the work.
            objects = [
                found
                for found, each in listed.items()
                if each.more_objects or each.more_markers or (each.objects and self.bucket.client.lists_oddly)
            ]
            await for_each(listed.keys() - objects, finish)
            if not objects:
                break
        # A listing that misses an object cannot be used to erase it. In a bucket without versions, none is needed.
        if self.bucket.versioning == "unknown":
            unlisted = await self._delete_keys(unlisted, permit, results)
        results.update(dict.fromkeys(objects + unlisted, Reason.OBJECT_FAILED))
