"""Deleting keys or versions, in batches where the store allows, with each one confirmed."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from reconciler.storage.s3.client import S3Client, S3Error
from reconciler.storage.store import Outcome, Permit, for_each

_MAX_BATCH = 1000
_REGROW_SECONDS = 60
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
        self._has_batches = True
        self._limit = _MAX_BATCH
        self._limit_set = time.monotonic()

    def forget_quirks(self) -> None:
        self._has_batches = True

    async def delete(self, entries: Sequence[Entry], permit: Permit, replies: Replies) -> None:
        if time.monotonic() - self._limit_set > _REGROW_SECONDS:
            self._set_limit(min(self._limit * 2, _MAX_BATCH))
        alone = [entry for entry in entries if _NOT_FOR_XML.search(entry.key)]
        together = [entry for entry in entries if not _NOT_FOR_XML.search(entry.key)] if alone else entries
        await self._in_batches(together, _MAX_BATCH, permit, replies)
        await self._in_batches(alone, 1, permit, replies)

    async def _in_batches(self, entries: Sequence[Entry], size: int, permit: Permit, replies: Replies) -> None:
        size = min(size, self._limit) if self._has_batches else 1
        batches = (entries[start : start + size] for start in range(0, len(entries), size))
        await for_each(batches, partial(self._send, permit, replies))

    async def _send(self, permit: Permit, replies: Replies, batch: Sequence[Entry]) -> None:
        try:
            if self._has_batches and not _NOT_FOR_XML.search(batch[0].key):
                objects = [entry.parameters for entry in batch]
                try:
                    reply = await self._client.call(
                        "delete_objects", permit, Delete={"Objects": objects, "Quiet": False}
                    )
                except S3Error as error:
                    if not error.unsupported or error.locked:
                        raise
                    self._has_batches = False
                    await self._in_batches(batch, 1, permit, replies)
                else:
                    replies.update(_read_batch(batch, reply))
            elif len(batch) > 1:
                await self._in_batches(batch, 1, permit, replies)
            else:
                reply = await self._client.call("delete_object", permit, **batch[0].parameters)
                replies[batch[0]] = _outcome(batch[0], reply)
        except S3Error as error:
            if error.throttled:
                # Halving would answer "slow down" with more requests.
                raise error.outage from error
            if len(batch) == 1:
                replies[batch[0]] = Outcome.MISSING if error.absent else error
                return
            # If the store is up, the request was too large or one key spoils it. Halving cures both.
            await self._confirm_up(permit)
            half = (len(batch) + 1) // 2
            if error.status in (0, 408, 413, 503, 504) or error.code == "RequestTimeout":
                self._set_limit(min(self._limit, max(half, self._limit // 2)))
            await self._in_batches(batch, half, permit, replies)

    def _set_limit(self, limit: int) -> None:
        self._limit = limit
        self._limit_set = time.monotonic()


def _outcome(entry: Entry, deleted: Any) -> Outcome:
    return Outcome.VERSION_KEPT if entry.version is None and deleted.get("DeleteMarker") else Outcome.DELETED


def _read_batch(batch: Sequence[Entry], reply: Any) -> Replies:
    """HTTP 200 confirms nothing: an entry that the reply does not name has failed."""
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
        error = S3Error(0, item.get("Code") or "", item.get("Message") or "")
        named[entry_of(item)] = Outcome.MISSING if error.absent else error
        if not error.absent:
            key_errors[item.get("Key")] = error
    return {entry: named.get(entry) or key_errors.get(entry.key) or S3Error() for entry in batch}
