"""Deleting listed blobs until each one is known to be gone, or known to be the one at fault."""

import random
import time
from collections.abc import Callable, Sequence

from reconciler.reasons import Reason
from reconciler.stores.azure.client import Blob, Reply
from reconciler.stores.azure.container import Container, Sight
from reconciler.stores.azure.errors import AzureError
from reconciler.stores.calls import Permit, for_each
from reconciler.stores.probing import TRIES
from reconciler.stores.store import Outcome

_MAX_BATCH = 256
_SINGLES_SECONDS = 600
# A directory that stays holds up nothing: whatever it has gained is found by the next pass.
_DIRECTORY_STAYS = ("DirectoryIsNotEmpty", "OperationNotSupportedOnDirectory")

Note = Callable[[Blob, Outcome | Reason], None]


class Remover:
    """One confirmed delete of each batch is looked up, and all of them in doubt or once one was still there."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._client = container.client
        self._singles_until = 0.0
        self._has_confirmed_falsely = False

    async def remove(self, blobs: Sequence[Blob], permit: Permit, note: Note, *, doubt: bool) -> None:
        async def remove_batch(batch: Sequence[Blob]) -> None:
            for _ in range(TRIES):
                if not (failed := await self._settle(await self._send(batch, permit), permit, note, doubt)):
                    return
                if busy := next((error for error in failed.values() if error.throttled), None):
                    # Trying again would answer "slow down" with more requests.
                    raise busy.outage from busy
                await self._container.confirm_up(permit)
                batch = list(failed)
            for blob, error in failed.items():
                note(blob, error.reason)

        await for_each((blobs[start : start + _MAX_BATCH] for start in range(0, len(blobs), _MAX_BATCH)), remove_batch)

    async def _send(self, blobs: Sequence[Blob], permit: Permit) -> dict[Blob, Reply]:
        if len(blobs) > 1 and time.monotonic() >= self._singles_until:
            try:
                return dict(zip(blobs, await self._client.delete_batch(blobs, permit), strict=True))
            except AzureError as error:
                if error.throttled:
                    raise error.outage from error
                await self._container.confirm_up(permit)
                if error.unsupported or error.denied:
                    # Not every kind of account or of SAS has batches.
                    self._singles_until = time.monotonic() + _SINGLES_SECONDS
        replies: dict[Blob, Reply] = {}

        async def send(blob: Blob) -> None:
            replies[blob] = reply = await self._client.delete(blob, permit)
            if isinstance(reply, AzureError) and reply.throttled:
                raise reply.outage from reply

        await for_each(blobs, send)
        return replies

    async def _settle(
        self, replies: dict[Blob, Reply], permit: Permit, note: Note, doubt: bool
    ) -> dict[Blob, AzureError]:
        """Returns those that are worth another try."""
        failed: dict[Blob, AzureError] = {}

        async def verify(blob: Blob) -> None:
            reply = replies[blob]
            try:
                sight = await self._container.look_up(blob.name, permit)
            except AzureError as error:
                note(blob, error.reason)
                return
            if not sight.current:
                note(blob, _outcome(blob, reply, sight))
            elif sight.current.etag != blob.etag:
                # It is in use again, and must pass the checks once more.
                note(blob, Reason.OBJECT_TOO_YOUNG)
            elif not isinstance(reply, AzureError):
                self._has_confirmed_falsely = True
                note(blob, Reason.OBJECT_FAILED)
            elif reply.leased or reply.immutable:
                note(blob, reply.reason)
            elif reply.code not in _DIRECTORY_STAYS:
                failed[blob] = reply

        failed |= {blob: reply for blob, reply in replies.items() if isinstance(reply, AzureError) and reply.throttled}
        unsettled = [blob for blob in replies if blob not in failed]
        # Statuses are matched with blobs by their order alone, which cannot mislead only if all are alike.
        if not doubt and not self._has_confirmed_falsely and set(replies.values()) in ({True}, {False}):
            await verify(unsettled.pop(random.randrange(len(unsettled))))
            if not self._has_confirmed_falsely:
                for blob in unsettled:
                    note(blob, _outcome(blob, replies[blob], Sight()))
                return {}
        await for_each(unsettled, verify)
        return failed


def _outcome(blob: Blob, reply: Reply, left: Sight) -> Outcome:
    """Of a blob that is gone. With versioning, a delete turns it into an earlier version."""
    if reply is False or blob.version:
        return Outcome.VERSION_KEPT
    return left.once_gone(Outcome.MISSING if isinstance(reply, AzureError) else Outcome.DELETED)
