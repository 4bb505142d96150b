"""Some items of a batch on their way through one store, which must be this database's throughout."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial

from reconciler.engine.batch import Batch
from reconciler.engine.items import Item
from reconciler.ownership.tables import Held
from reconciler.reasons import Reason
from reconciler.stores.breaker import Rejected
from reconciler.stores.calls import Permit
from reconciler.stores.store import Outcome

# No delete begins on a verdict that is older.
_FRESH_SECONDS = 0.5


class Visit(ABC):
    def __init__(self, batch: Batch, store: str, items: Iterable[Item], permit: Permit) -> None:
        self.batch = batch
        self.events = {item.event for item in items}
        self.began = time.monotonic()
        self._owner = batch.worker.owners[store]
        self._permit = permit
        self._ours_until = 0.0

    def permit(self) -> bool:
        """Also ends a long run of deletes, once any check of this replica has found the store lost."""
        return self._permit() and not self._owner.foreign

    async def require_our_store(self) -> None:
        """Raises Rejected unless the store is ours."""
        if (asked_at := time.monotonic()) < self._ours_until:
            return
        lease = self.batch.lease
        sees_ours = None if self._ours_until else self._sees_ours
        if not await lease.retry(partial(self._owner.check, Held(lease.fence, self.events), sees_ours)):
            raise Rejected(self._owner.refusal)
        self._ours_until = asked_at + _FRESH_SECONDS

    @abstractmethod
    def decided(self) -> dict[Item, Outcome | Reason]:
        """The results so far, also after an exception."""

    async def _sees_ours(self) -> bool:
        """Whether a store without a marker should get one."""
        return False
