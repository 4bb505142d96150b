"""Deleting keys or versions until each one is known to be gone, or known to be the one at fault."""

import random
import time
from contextlib import suppress
from functools import partial

from reconciler.reasons import Reason
from reconciler.stores.calls import NotPermitted, Outage, Permit, for_each
from reconciler.stores.probing import TRIES
from reconciler.stores.readings import Presence
from reconciler.stores.s3.bucket import Bucket
from reconciler.stores.s3.client import S3Error, Unconfirmed
from reconciler.stores.s3.deletes import Entry, Replies
from reconciler.stores.s3.presence import look_up_current
from reconciler.stores.s3.versions import list_versions
from reconciler.stores.store import Outcome, Result


class Removal:
    """Fills in `done` as it goes.

    One delete that the store has confirmed is looked up, and all of them with `doubt` or once one was still there.
    With `confirm` all are, and the store's word does not count even where the role may not look.
    """

    def __init__(
        self, bucket: Bucket, permit: Permit, done: dict[Entry, Result], *, confirm: bool, doubt: bool
    ) -> None:
        self._bucket = bucket
        self._permit = permit
        self._done = done
        self._confirm = confirm
        self._doubt = doubt
        self._replies: Replies = {}
        self._singles: set[Entry] = set()

    async def run(self, entries: list[Entry]) -> None:
        entries = list(dict.fromkeys(entries))
        if self._confirm:
            await for_each(entries, self._see_an_object)
        for attempt in range(TRIES):
            if attempt:
                await self._bucket.confirm_up(self._permit)
            await self._send(entries)
            await self._verify([entry for entry in entries if entry not in self._done])
            entries = [entry for entry in entries if entry not in self._done]
            if not entries:
                return
        await self._bucket.confirm_up(self._permit)
        await for_each(entries, self._blame)

    async def _see_an_object(self, entry: Entry) -> None:
        """A 403 after a delete means that the key is gone only if this role gets 200 for a key that exists."""
        if entry.version is None and not self._bucket.has_shown_an_object:
            await self._bucket.shows(entry.key, self._permit)

    async def _send(self, entries: list[Entry]) -> None:
        deleter, replies = self._bucket.deleter, self._replies
        try:
            await deleter.delete([entry for entry in entries if entry not in self._singles], self._permit, replies)
            await deleter.delete_singly([entry for entry in entries if entry in self._singles], self._permit, replies)
        except Outage:
            # A store that throttles every batch halfway would otherwise never see one finished.
            with suppress(Outage, NotPermitted):
                await self._accept_replies()
            raise
        await self._accept_replies()

    async def _accept_replies(self) -> None:
        """Takes the store's word for what it has confirmed, if one of those is really gone."""
        if self._confirm or self._doubt or self._bucket.has_confirmed_falsely:
            return
        confirmed = {
            entry: reply
            for entry, reply in self._replies.items()
            # SeaweedFS reads a backslash as a slash, except in a batch of deletes, which it still confirms.
            if isinstance(reply, Outcome) and entry not in self._done and "\\" not in entry.key
        }
        with suppress(S3Error):
            if confirmed and await self._is_there(random.choice(list(confirmed))):
                self._bucket.has_confirmed_falsely = True
            else:
                self._done.update(confirmed)

    async def _is_there(self, entry: Entry) -> bool:
        if entry.version is None:
            return await self._bucket.shows(entry.key, self._permit)
        left = await list_versions(self._bucket.client, entry.key, self._permit)
        return entry in left.objects or entry in left.markers

    async def _verify(self, entries: list[Entry]) -> None:
        """Looks up whatever may be gone, although no reply that we rely on says so."""
        by_key: dict[str, list[Entry]] = {}
        not_found = False
        for entry in entries:
            reply = self._replies[entry]
            not_found = not_found or (isinstance(reply, S3Error) and reply.status == 404)
            if isinstance(reply, Outcome | Unconfirmed) or reply.denied or reply.of_key or reply.status == 404:
                by_key.setdefault(entry.key, []).append(entry)
            elif reply.status == 400:
                self._singles.add(entry)
        if not_found:
            # A look-up cannot tell an absent key from an absent bucket.
            await self._bucket.confirm_up(self._permit)

        async def verify(same_key: list[Entry]) -> None:
            try:
                if same_key[0].version is None:
                    await self._verify_key(same_key[0])
                else:
                    await self._verify_versions(same_key)
            except S3Error as error:
                self._replies.update((entry, error) for entry in same_key if isinstance(self._replies[entry], Outcome))

        await for_each(by_key.values(), verify)

    async def _verify_key(self, entry: Entry) -> None:
        presence, reply = await look_up_current(self._bucket, entry.key, self._permit), self._replies[entry]
        if presence is Presence.ONLY_MARKERS:
            self._done[entry] = Outcome.VERSION_KEPT
        elif presence is Presence.ABSENT:
            self._note_gone(entry)
        elif presence is Presence.PRESENT and isinstance(reply, Outcome):
            # It may be a new upload, so it must pass the checks again before another delete.
            self._done[entry] = Reason.OBJECT_FAILED
        elif presence is Presence.HIDDEN and isinstance(reply, Outcome):
            self._done[entry] = reply if self._bucket.has_shown_an_object or not self._confirm else Reason.S3_DENIED
        elif presence is Presence.HIDDEN and isinstance(reply, Unconfirmed):
            # The status of a single delete confirms it.
            self._singles.add(entry)

    async def _verify_versions(self, entries: list[Entry]) -> None:
        listing = partial(list_versions, self._bucket.client, entries[0].key, self._permit)
        left = await self._bucket.retry(listing, self._permit)
        for entry in set(entries).difference(left.objects, left.markers):
            self._note_gone(entry)

    def _note_gone(self, entry: Entry) -> None:
        reply = self._replies[entry]
        if isinstance(reply, S3Error):
            reply = Outcome.DELETED if isinstance(reply, Unconfirmed) else Outcome.MISSING
        self._done[entry] = reply

    async def _blame(self, entry: Entry) -> None:
        """An entry is not at fault if the probe's key fares the same."""
        error, probe = self._replies[entry], self._bucket.probe_error
        if isinstance(error, Outcome):
            reason = Reason.OBJECT_FAILED
        elif error.locked or (error.denied and await self._is_locked(entry)):
            reason = Reason.OBJECT_LOCKED
        elif probe and (type(probe), probe.denied) == (type(error), error.denied):
            reason = error.outage.reason
        else:
            reason = error.reason
        self._done[entry] = reason

    async def _is_locked(self, entry: Entry) -> bool:
        """For stores whose denial does not say that Object Lock is the cause."""
        if entry.version is not None:
            with suppress(S3Error):
                head = await self._bucket.client.call("head_object", self._permit, **entry.parameters)
                until = head.get("ObjectLockRetainUntilDate")
                return head.get("ObjectLockLegalHoldStatus") == "ON" or bool(until and until.timestamp() > time.time())
        return False
