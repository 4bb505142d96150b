"""An operator who keeps using the safety net, and looks whether anything is removed while cleanup is stopped."""

import asyncio
import os
import time
from collections import Counter
from itertools import cycle

from reconciler.engine import policy
from tests.drill.uploader import is_key

KINDS = ("pause_all", "hold", "brake", "pause_tenant", "grace")
WHILE_STOPPED = "rows or objects removed during a pause or hold"


class Stops:
    def __init__(self, host, site, writer, faults, progress, findings):
        self.host, self.site, self.faults, self.progress, self.findings = host, site, faults, progress, findings
        self.writer = writer
        self.kinds = cycle((*writer.own_stops, *KINDS))
        self.done = Counter()
        self._tenants = set()
        findings.add(WHILE_STOPPED, [])

    async def one(self, db):
        # A lost connection can have left the last one in place.
        await self.lift(db)
        await asyncio.sleep(self.progress.plan.rest_seconds)
        # The tenant that has the most to lose.
        tenant = await db.fetchval(
            f"SELECT mode() WITHIN GROUP (ORDER BY organization_id) FROM ({self.host.unfinished}) e"
        )
        if tenant is None:
            return
        self._tenants.add(tenant)
        kind = next(self.kinds)
        self.site.note(f"{kind}, {tenant}")
        if kind in self.writer.own_stops:
            self.done.update(await getattr(self.writer, kind)(db, tenant))
        elif kind == "grace":
            await policy.set_policy(db, {"grace_seconds": 0.5})
            await asyncio.sleep(1)
        elif kind == "brake":
            await policy.set_policy(db, {"brake": 20})
            # It trips only when a replica meets a new delete.
            for _ in range(20):
                await asyncio.sleep(0.5)
                if (await policy.policy(db))["brakes"]:
                    break
        else:
            scope = None if kind == "pause_all" else tenant
            await (db.execute(self.host.place_hold, tenant) if kind == "hold" else policy.pause(db, scope))
            await self._watch(db, scope)
        await self.lift(db)
        self.site.note(f"{kind} lifted")
        self.done[kind] += 1

    async def lift(self, db):
        await policy.set_policy(db, {"grace_seconds": 0, "brake": None})
        for tenant in self._tenants:
            await db.execute(self.host.release_hold, tenant)
            await policy.resume(db, tenant, approve=False)
        self._tenants.clear()
        await policy.resume(db, None, approve=True)

    async def _watch(self, db, scope):
        await policy.await_standstill(db, scope)
        self.site.note("standstill")
        began, checker, since = time.monotonic(), self.host.checker, self.progress.since
        rows = Counter(dict(await db.fetch(checker.DOOMED_ROWS, since, scope)))
        objects = {row[0] for row in await db.fetch(checker.DOOMED_OBJECTS, since, scope)}
        keys, files = set(filter(is_key, objects)), self._on_volume(objects)
        vectors = await self._vectors(await db.fetch(checker.vectors.DOOMED, since, scope) if self.site.vectors else ())
        self.faults.s3_deletes = asked = set()
        await asyncio.sleep(0.7)
        self.faults.s3_deletes = None
        gone = (files - self._on_volume(files)) | (keys & asked) | (vectors - await self._vectors(vectors))
        # A replica that was frozen within a storage call finishes that call when it wakes.
        if self.faults.thawed_at < began - self.progress.plan.lease_seconds:
            self.findings.add(WHILE_STOPPED, gone)
            self.done["files watched"] += len(files)
            self.done["keys watched"] += len(keys)
            self.done.update({"vectors watched": len(vectors)} if self.site.vectors else {})
        removed = rows - Counter(dict(await db.fetch(checker.DOOMED_ROWS, since, scope)))
        self.findings.add(WHILE_STOPPED, removed, removed.total())
        self.done["rows watched"] += rows.total()

    async def _vectors(self, things):
        return await self.site.vectors.present(things) if things else set()

    def _on_volume(self, objects):
        return {object for object in objects if os.access(f"{self.site.volume}/{object}", os.F_OK)}
