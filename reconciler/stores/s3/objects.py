"""Looking up and deleting the objects of a bucket."""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, PartialOutage, Permit, always, for_each
from reconciler.stores.locators import Locator, Written
from reconciler.stores.readings import Presence, choose_reading, named_among, spellings_of, without_claimed_spellings
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.ages import look_before_delete, when_hidden
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.client import S3Error
from reconciler.stores.s3.deletes import Entry
from reconciler.stores.s3.neighbours import may_reach_another
from reconciler.stores.s3.presence import look_up, look_up_current
from reconciler.stores.s3.readings import find_misspelled, look_up_readings
from reconciler.stores.s3.removal import Removal
from reconciler.stores.s3.trust import BucketTrust
from reconciler.stores.s3.versions import Versions, list_versions
from reconciler.stores.spellings import other_spellings, undecorated
from reconciler.stores.store import Age, Guessed, Outcome, Result

_HIDDEN_SECONDS = 60
_ERASE_ROUNDS = 100


class BucketObjects:
    def __init__(self, address: BucketAddress, bucket: Bucket, trust: BucketTrust) -> None:
        self._address = address
        self._bucket = bucket
        self._trust = trust
        self._confirm = address.confirm
        self._hides_absence_until = 0.0
        self.awaits_trust = False
        self._deletes_denied = False
        self._down = False

    async def identify(
        self, locators: Collection[Locator], permit: Permit
    ) -> dict[Locator, Locator | Guessed | Result]:
        objects: dict[Locator, Locator | Result] = {}
        absent: list[Locator] = []
        hidden: list[Locator] = []
        seen = False

        async def identify_one(locator: Locator) -> None:
            nonlocal seen
            try:
                must_see = untrusted and locator.bare and not seen
                found = await look_up_readings(self._bucket, locator, permit, must_see=must_see)
                seen = seen or any(presence.seen for presence in found.values())
                objects[locator] = (
                    choose_reading(locator, found)
                    or await find_misspelled(self._bucket, self._address, spellings_of(locator, found), permit)
                    or self._address.at(locator.path)
                )
                if set(found.values()) == {Presence.HIDDEN} and (locator.others or spellings_of(locator, found)):
                    hidden.append(locator)
                if must_see and found[locator.path] is Presence.ABSENT and isinstance(objects[locator], Locator):
                    absent.append(locator)
            except S3Error as error:
                objects[locator] = error.reason

        with self.noting_outage():
            await self._bucket.learn_versioning(permit)
            untrusted = await self._lacks_trust(locators, permit)
            await for_each(locators, identify_one)
        if untrusted and seen:
            await self._trust.add()
        elif absent:
            self.awaits_trust = True
            objects.update(dict.fromkeys(absent, Reason.S3_NOT_TRUSTED))
        objects = without_claimed_spellings(objects)
        unsure = () if self._bucket.has_shown_an_object else hidden
        return objects | {each: Guessed(found) for each in unsure if isinstance(found := objects[each], Locator)}

    async def named_by(self, objects: Collection[Locator], live: Collection[Written], permit: Permit) -> set[Locator]:
        async def has_any(keys: frozenset[str]) -> bool:
            with suppress(S3Error):
                for key in filter(self._address.allows, keys):
                    is_shown = await look_up_current(self._bucket, key, permit) is Presence.PRESENT
                    if is_shown and not await may_reach_another(self._bucket.client, key, permit):
                        return True
            return False

        with self.noting_outage():
            return await named_among(objects, map(self._address.keys_named, live), has_any)

    async def ages(self, objects: Collection[Locator], permit: Permit) -> dict[Locator, Age]:
        ages: dict[Locator, Age] = {}
        hidden: list[Locator] = []

        async def look_at(found: Locator) -> None:
            try:
                age = await look_before_delete(self._bucket, self._address, found.path, permit)
            except S3Error as error:
                ages[found] = error.reason
            else:
                if age is Presence.HIDDEN:
                    hidden.append(found)
                elif not isinstance(age, Presence):
                    ages[found] = age

        with self.noting_outage():
            await self._bucket.learn_versioning(permit)
            await for_each(objects, look_at)
        return ages | dict.fromkeys(hidden, when_hidden(self._bucket))

    async def delete(
        self,
        objects: Collection[Locator],
        permit: Permit,
        results: dict[Locator, Result],
        written_by: float = math.inf,
        *,
        absent: Collection[Locator] = (),
        doubt: bool = False,
    ) -> None:
        written_by = min(written_by, time.monotonic())
        with self.noting_outage():
            await self._bucket.learn_versioning(permit)
            if not self._bucket.versioned:
                # A delete could only hit what has been uploaded since the look-up.
                results.update(dict.fromkeys(absent, Outcome.MISSING))
                objects = [found for found in objects if found not in absent]
            versioned = list(objects)
            if not self._bucket.erases_versions:
                versioned = await self._delete_keys(objects, permit, results, doubt)
            await self._erase_versions(versioned, permit, results, written_by, doubt)
        ends = {results.get(found) for found in objects}
        if Reason.S3_DENIED in ends:
            self._deletes_denied = True
            raise PartialOutage(Reason.S3_DENIED)
        if ends & {Outcome.DELETED, Outcome.VERSION_KEPT}:
            self._deletes_denied = False

    async def exists(self, locator: Locator, permit: Permit) -> bool:
        return any([await self._bucket.shows(key, permit) for key in locator.readings])

    async def probe(self) -> None:
        # While work goes on, a new client would break the calls in flight.
        if self._down:
            await self._bucket.reconnect()
        with self.noting_outage():
            await self._bucket.learn_versioning(always)
            await self._bucket.confirm_up(always)
            await self._bucket.confirm_look_ups_work(always)
        self._down = False
        cannot_delete = self._bucket.probe_error and self._bucket.probe_error.denied
        cannot_confirm = self._confirm and not self._bucket.erases_versions and not self._bucket.has_shown_an_object
        if self._deletes_denied and (cannot_delete or cannot_confirm):
            raise PartialOutage(Reason.S3_DENIED)
        if self.awaits_trust and not await self._trust.holds():
            raise PartialOutage(Reason.S3_NOT_TRUSTED)

    @contextmanager
    def noting_outage(self) -> Iterator[None]:
        try:
            yield
        except Outage:
            self._down = True
            raise

    async def _lacks_trust(self, locators: Collection[Locator], permit: Permit) -> bool:
        """Whether an absent bare key must wait. One look-up usually settles it."""
        if not locators or time.monotonic() < self._hides_absence_until or await self._trust.holds():
            return False
        first = max(locators, key=lambda locator: locator.bare)
        with suppress(S3Error):
            presence = await look_up(self._bucket, first.path, permit)
            if presence.seen:
                await self._trust.add()
                return False
            if presence is Presence.HIDDEN is await look_up(self._bucket, self._bucket.impossible_key(), permit):
                # This role is never told that a key is absent, so there is nothing to learn from more look-ups.
                self._hides_absence_until = time.monotonic() + _HIDDEN_SECONDS
                return False
        return True

    async def _delete_keys(
        self, objects: Collection[Locator], permit: Permit, results: dict[Locator, Result], doubt: bool
    ) -> list[Locator]:
        """Returns those that turn out to have versions to erase."""
        done: dict[Entry, Result] = {}
        versioned = []
        try:
            await Removal(self._bucket, permit, done, confirm=self._confirm, doubt=doubt).run(
                [Entry(each.path) for each in objects]
            )
        finally:
            for entry, result in done.items():
                if result is Outcome.VERSION_KEPT and not self._bucket.keeps_versions:
                    # Versioning was switched on after we asked.
                    self._bucket.versioning = "on"
                    versioned.append(self._address.at(entry.key))
                else:
                    kept = self._bucket.versioned and self._bucket.keeps_versions and result is Outcome.DELETED
                    results[self._address.at(entry.key)] = Outcome.VERSION_KEPT if kept else result
        return versioned

    async def _erase_versions(
        self, objects: list[Locator], permit: Permit, results: dict[Locator, Result], written_by: float, doubt: bool
    ) -> None:
        """Delete markers go last: were they to go first, a failure would bring the object back.

        A key with a version that is newer than `written_by` is in use again, and must pass the checks once more.
        """
        seen: set[Locator] = set()
        unlisted: list[Locator] = []
        listed: dict[Locator, Versions] = {}

        async def list_one(found: Locator) -> None:
            try:
                versions = await self._bucket.retry(
                    partial(list_versions, self._bucket.client, found.path, permit), permit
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
            confirm = self._confirm or self._bucket.client.lists_oddly
            await Removal(self._bucket, permit, done, confirm=confirm, doubt=doubt).run(entries)
            for entry, result in done.items():
                if isinstance(result, Reason):
                    results[self._address.at(entry.key)] = result
                    listed.pop(self._address.at(entry.key), None)

        async def finish(found: Locator) -> None:
            if found in seen:
                results[found] = Outcome.DELETED
                return
            try:
                if (await look_up_current(self._bucket, found.path, permit)).seen:
                    # It may have been uploaded since the listing.
                    await list_one(found)
                    if found not in results:
                        unlisted.append(found)
                    return
                spellings = [*other_spellings(found.path), *undecorated(found.path)]
                misspelled = await find_misspelled(self._bucket, self._address, spellings, permit)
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
                if each.more_objects or each.more_markers or (each.objects and self._bucket.client.lists_oddly)
            ]
            await for_each(listed.keys() - objects, finish)
            if not objects:
                break
        # A listing that misses an object cannot be used to erase it. In a bucket without versions, none is needed.
        if self._bucket.versioning == "unknown":
            unlisted = await self._delete_keys(unlisted, permit, results, doubt)
        results.update(dict.fromkeys(objects + unlisted, Reason.OBJECT_FAILED))
