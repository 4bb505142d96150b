"""Keeps a part of a batch away from a store that is not this database's."""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from reconciler.engine.items import Item
from reconciler.engine.lease import Lease
from reconciler.ownership.owner import Ownership
from reconciler.ownership.tables import Held
from reconciler.reasons import Reason
from reconciler.stores.breaker import Rejected
from reconciler.stores.store import Outage, Permit, Store

# No delete begins on a verdict that is older.
_FRESH_SECONDS = 0.5
# A store that has no marker gets one if any of this many objects is there.
_SAMPLE = 2


class OwnedPart:
    def __init__(
        self, owner: Ownership, lease: Lease, items: Collection[Item], store: Store[Any], permit: Permit
    ) -> None:
        self._owner = owner
        self._lease = lease
        self._items = items
        self._store = store
        self._permit = permit
        self._good_until = 0.0

    async def require(self) -> None:
        """Raises Rejected unless the store is ours."""
        if (asked_at := time.monotonic()) < self._good_until:
            return
        held = Held(self._lease.fence, {item.event for item in self._items})
        sees_ours = None if self._good_until else self._sees_ours
        if not await self._lease.retry(partial(self._owner.check, held, sees_ours)):
            raise Rejected(Reason.STORE_NOT_OURS)
        self._good_until = asked_at + _FRESH_SECONDS

    def permit(self) -> bool:
        """Also ends a long run of deletes, once any check of this replica has found the store lost."""
        return self._permit() and not self._owner.foreign

    async def _sees_ours(self) -> bool:
        # One object's failure is no outage. The steps that follow can tell the two apart.
        with suppress(Outage):
            for item in islice(self._items, _SAMPLE):
                if await self._store.exists(item.locator, self._permit):
                    return True
        return False
