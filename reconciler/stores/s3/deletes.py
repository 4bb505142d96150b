"""Deleting keys or versions, in batches where the store allows, with each one confirmed."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from reconciler.bisection import bisect
from reconciler.stores.calls import Permit, for_each
from reconciler.stores.s3.client import S3Client, S3Error, Unconfirmed
from reconciler.stores.s3.neighbours import may_reach_another
from reconciler.stores.store import Outcome

_MAX_BATCH = 1000
_REGROW_SECONDS = 60
_SINGLES_SECONDS = 600
# Characters that XML cannot carry, or that parsers rewrite.
_NOT_FOR_XML = re.compile("[\x00-\x1f\x7f-\x9f\u2028\ufffe\uffff]")


class Entry(NamedTuple):
    key: str
    version: str | None = None

    @property
    def parameters(self) -> dict[str, str]:
        return {"Key": self.key} if self.version is None else {"Key": self.key, "VersionId": self.version}


# VERSION_KEPT means that the store only put a delete marker on top.
Replies = dict[Entry, Outcome | S3Error]


class Deleter:
    def __init__(self, client: S3Client, confirm_up: Callable[[Permit], Awaitable[None]]) -> None:
        self._client = client
        self._confirm_up = confirm_up
        self._singles_until = 0.0
        self._limit = _MAX_BATCH
        self._limit_set = time.monotonic()

    @property
    def _has_batches(self) -> bool:
        return time.monotonic() >= self._singles_until

    def stop_batching(self) -> None:
        self._singles_until = time.monotonic() + _SINGLES_SECONDS

    def forget_quirks(self) -> None:
        self._singles_until = 0

    async def delete(self, entries: Sequence[Entry], permit: Permit, replies: Replies) -> None:
        if time.monotonic() - self._limit_set > _REGROW_SECONDS:
            self._set_limit(min(self._limit * 2, _MAX_BATCH))
        alone = [entry for entry in entries if _NOT_FOR_XML.search(entry.key)]
        together = [entry for entry in entries if not _NOT_FOR_XML.search(entry.key)] if alone else entries

        async def send(batch: Sequence[Entry]) -> None:
            # If the store is up, a failed request was too large or one key spoils it. Smaller ones cure both.
            replies.update(await bisect(batch, partial(self._try_batch, permit, replies)))

        if self._has_batches:
            starts = range(0, len(together), self._limit)
            await for_each([together[start : start + self._limit] for start in starts], send)
        else:
            await self.delete_singly(together, permit, replies)
        await self.delete_singly(alone, permit, replies)

    async def delete_singly(self, entries: Sequence[Entry], permit: Permit, replies: Replies) -> None:
        async def send(entry: Entry) -> None:
            try:
                if entry.version is None and await may_reach_another(self._client, entry.key, permit):
                    raise Unconfirmed
                replies[entry] = _outcome(entry, await self._client.call("delete_object", permit, **entry.parameters))
            except S3Error as error:
                _pause_if_throttled(error)
                replies[entry] = Outcome.MISSING if error.absent else error

        await for_each(entries, send)

    async def _try_batch(self, permit: Permit, replies: Replies, batch: Sequence[Entry]) -> S3Error | None:
        if not self._has_batches:
            await self.delete_singly(batch, permit, replies)
            return None
        request = {"Objects": [entry.parameters for entry in batch], "Quiet": False}
        try:
            replies.update(_read_batch(batch, await self._client.call("delete_objects", permit, Delete=request)))
        except S3Error as error:
            _pause_if_throttled(error)
            if error.unsupported and not error.locked:
                self.stop_batching()
                await self.delete_singly(batch, permit, replies)
                return None
            if len(batch) > 1:
                await self._confirm_up(permit)
                if error.status in (0, 408, 413, 503, 504) or error.code == "RequestTimeout":
                    self._set_limit(min(self._limit, max((len(batch) + 1) // 2, self._limit // 2)))
            return error
        return None

    def _set_limit(self, limit: int) -> None:
        self._limit = limit
        self._limit_set = time.monotonic()


def _pause_if_throttled(error: S3Error) -> None:
    """Trying again in pieces would answer "slow down" with more requests."""
    if error.throttled:
        raise error.outage from error


def _outcome(entry: Entry, deleted: Any) -> Outcome:
    return Outcome.VERSION_KEPT if entry.version is None and deleted.get("DeleteMarker") else Outcome.DELETED


def _read_batch(batch: Sequence[Entry], reply: Any) -> Replies:
    """HTTP 200 confirms nothing: an entry that the reply does not name is unconfirmed."""
    versioned = batch[0].version is not None

    def entry_of(item: Any) -> Entry:
        version = item.get("VersionId") or item.get("DeleteMarkerVersionId") or "null"
        return Entry(item.get("Key"), version if versioned else None)

    named: Replies = {}
    for item in reply.get("Deleted", ()):
        entry = entry_of(item)
        named[entry] = _outcome(entry, item)
    key_errors = {}
    for item in reply.get("Errors", ()):
        error = S3Error(0, item.get("Code") or "", item.get("Message") or "", of_key=True)
        named[entry_of(item)] = Outcome.MISSING if error.absent else error
        if not error.absent:
            key_errors[item.get("Key")] = error
    return {entry: named.get(entry) or key_errors.get(entry.key) or Unconfirmed() for entry in batch}
