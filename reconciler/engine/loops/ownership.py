"""Renews a store's marker, notices its loss while there is no work, and calls back waiting events on its return."""

from contextlib import suppress

from reconciler.engine.queue import Queue
from reconciler.ownership.owner import CHECK_SECONDS, Ownership
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage

_PAGE = 1000


class OwnerWatch:
    def __init__(self, owner: Ownership, queue: Queue) -> None:
        self._owner = owner
        self._queue = queue
        # The store may have changed hands while no replica ran.
        self._waking = True

    async def check(self) -> None:
        # Reporting an outage is left to the work that it holds up.
        with suppress(Outage):
            await self._owner.check()

    async def one_pass(self) -> float:
        self._waking |= self._owner.foreign
        await self.check()
        if self._waking and not self._owner.foreign:
            self._waking = await self._queue.wake((Reason.STORE_NOT_OURS, Reason.STORE_SWAPPED), _PAGE) == _PAGE
            return 0 if self._waking else CHECK_SECONDS
        return CHECK_SECONDS
