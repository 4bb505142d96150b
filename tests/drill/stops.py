"""An operator who keeps using the safety net, and looks whether anything is removed while cleanup is stopped."""

import asyncio
import time
from collections import Counter
from itertools import cycle

from reconciler.database import safety
from tests.drill.faults import LEASE

KINDS = ("pause_all", "hold", "brake", "pause_tenant", "grace")
WHILE_STOPPED = "rows or objects removed during a pause or hold"


class Stops:
    def __init__(self, host, faults, stored):
        self.host, self.faults, self.stored = host, faults, stored
        self.kinds = cycle(KINDS)
        self.done = Counter()
        self.removed = 0
        self._tenants = set()

    async def one(self, db):
        # A lost connection can have left the last one in place.
        await self.lift(db)
        await asyncio.sleep(1)
        # The tenant that has the most to lose.
        tenant = await db.fetchval(
            f"""SELECT mode() WITHIN GROUP (ORDER BY organization_id) FROM {self.host.events}
                WHERE status IN ('pending', 'leased', 'retry_scheduled')"""
        )
        if tenant is None:
            return
        self._tenants.add(tenant)
        kind = next(self.kinds)
        if kind == "grace":
            await safety.set_policy(db, {"grace_seconds": 0.5})
            await asyncio.sleep(1)
        elif kind == "brake":
            await safety.set_policy(db, {"brake": 20})
            # It trips only when a replica meets a new delete.
            for _ in range(20):
                await asyncio.sleep(0.5)
                if (await safety.policy(db))["brakes"]:
                    break
        else:
            scope = None if kind == "pause_all" else tenant
            await (db.execute(self.host.place_hold, tenant) if kind == "hold" else safety.pause(db, scope))
            await self._watch(db, scope)
        await self.lift(db)
        self.done[kind] += 1

    async def lift(self, db):
        await safety.set_policy(db, {"grace_seconds": 0, "brake": None})
        for tenant in self._tenants:
            await db.execute(self.host.release_hold, tenant)
            await safety.resume(db, tenant, approve=False)
        self._tenants.clear()
        await safety.resume(db, None, approve=True)

    async def _watch(self, db, scope):
        await safety.await_standstill(db, scope)
        began = time.monotonic()
        rows = Counter(dict(await db.fetch(self.host.checker.DOOMED_ROWS, scope)))
        objects = {row[0] for row in await db.fetch(self.host.checker.DOOMED_OBJECTS, scope)}
        objects &= await asyncio.to_thread(self.stored)
        await asyncio.sleep(0.7)
        gone = objects - await asyncio.to_thread(self.stored)
        # A replica that was frozen within a storage call finishes that call when it wakes.
        if self.faults.thawed_at < began - LEASE:
            self.removed += len(gone)
            self.done["objects watched"] += len(objects)
        self.removed += (rows - Counter(dict(await db.fetch(self.host.checker.DOOMED_ROWS, scope)))).total()
        self.done["rows watched"] += rows.total()
