"""Records the mounts below the root while they are there, and calls back waiting events when they change."""

from contextlib import suppress

from reconciler.engine.queue import Queue
from reconciler.reasons import Reason
from reconciler.stores.local.store import LocalStore
from reconciler.stores.store import Outage

_PAGE = 1000
_INTERVAL = 5


class MountWatch:
    def __init__(self, store: LocalStore, queue: Queue) -> None:
        self._store = store
        self._queue = queue

    async def one_pass(self) -> float:
        # Reporting an outage is left to the work that it holds up.
        with suppress(Outage):
            away = await self._store.record_mounts()
            if self._store.away - away and await self._queue.wake((Reason.VOLUME_MOUNT_AWAY,), _PAGE) == _PAGE:
                return 0
            self._store.away = away
        return _INTERVAL
