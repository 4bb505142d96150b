"""Probes a paused store, and calls back the events that wait for it once it answers."""

from reconciler.engine.queue import Queue
from reconciler.ownership.owner import Ownership
from reconciler.reasons import NOT_CONFIGURED, Reason
from reconciler.stores.stores import Stores

_PAGE = 1000
_INTERVAL = 0.5


class Probe:
    def __init__(self, stores: Stores, owner: Ownership, queue: Queue) -> None:
        self._owner = owner
        self._breaker = stores.breakers[owner.name]
        self._reasons = (*stores.every[owner.name].wait_reasons, Reason.STORE_SLOW, Reason.MARKER_UNREADABLE)
        self._queue = queue
        # A restart is how new settings and mounts arrive.
        self._waking: tuple[Reason, ...] = (*self._reasons, *NOT_CONFIGURED)

    async def one_pass(self) -> float:
        if await self._breaker.probe_if_due(self._owner.check):
            self._waking = self._waking or self._reasons
        if self._waking and await self._queue.wake(self._waking, _PAGE) < _PAGE:
            self._waking = ()
        return 0 if self._waking else _INTERVAL
