"""Three replicas, and what is done to them and to what they depend on."""

import asyncio
import itertools
import math
import signal
import time
from collections import Counter

from tests.drill.replica import Replica
from tests.drill.vector_store import OUTAGES
from tests.support.s3_proxy import error

KINDS = ("sigkill", "sigstop", "sigterm", "database_restart", "s3_outage", "volume_outage")
UNCLEAN = "unclean exits"


class Faults:
    def __init__(self, random, settings, site, proxy, findings):
        self.random, self.site, self.proxy, self.findings = random, site, proxy, findings
        self.settings = settings | {
            "retry_base_seconds": 0.1,
            "retry_max_seconds": 1,
            "shutdown_seconds": 0.05,
        }
        self.kinds = (*KINDS, "vector_outage") if site.vectors else KINDS
        self._numbers = itertools.count(1)
        self.replicas = [self._start() for _ in range(3)]
        self.injected = Counter()
        # How many of the faults came during a call to S3.
        self.mid_batch = 0
        self.thawed_at = -math.inf
        # Whoever wants to know gives this a set, and gets the keys that the replicas ask S3 to delete.
        self.s3_deletes = None
        self._s3_fault = None
        self._s3_called = asyncio.Event()
        proxy.rule = self._answer
        findings.add(UNCLEAN, [])

    async def inject(self, count, is_due):
        """Each round of faults holds each kind once. Freezes and store outages overlap with those that follow."""
        async with asyncio.TaskGroup() as lasting:
            for n in range(count):
                if n % len(self.kinds) == 0:
                    order = self.random.sample(self.kinds, len(self.kinds))
                kind = order[n % len(self.kinds)]
                luck, replica = self.random.random(), self.random.randrange(3)
                await asyncio.sleep(self.random.uniform(0.2, 1))
                while not is_due(n):
                    await asyncio.sleep(0.1)
                await self._mid_batch()
                self.site.note(f"{kind}, luck {luck:.2f}, {self.replicas[replica].log.name}")
                fault = getattr(self, kind)(luck, replica)
                if kind == "sigstop" or kind.endswith("_outage"):
                    lasting.create_task(fault)
                else:
                    await fault
                self.injected[kind] += 1

    async def sigkill(self, _luck, replica):
        self._note_exit(await self.replicas[replica].kill())
        self.replicas[replica] = self._start()

    async def sigterm(self, _luck, replica):
        self._note_exit(await self.replicas[replica].stop())
        self.replicas[replica] = self._start()

    async def sigstop(self, luck, spared):
        frozen = [daemon for n, daemon in enumerate(self.replicas) if n != spared]
        for daemon in frozen:
            daemon.signal(signal.SIGSTOP)
        try:
            await asyncio.sleep(self.settings["lease_seconds"] * (0.75 + luck))
        finally:
            self._thaw(frozen)

    async def database_restart(self, luck, _replica):
        await asyncio.to_thread(self.site.restart_database, "immediate" if luck < 0.5 else "fast")

    async def s3_outage(self, luck, flavour):
        self._s3_fault = [(503, "SlowDown"), (403, "AccessDenied"), (500, "InternalError")][flavour]
        try:
            await asyncio.sleep(0.5 + 2 * luck)
        finally:
            self._s3_fault = None

    async def volume_outage(self, luck, _replica):
        self.site.point_mount_at("unmounted")
        try:
            await asyncio.sleep(0.5 + 2 * luck)
        finally:
            self.site.point_mount_at("volume")

    async def vector_outage(self, luck, _replica):
        """Two kinds in a row, so that a store which is recovering fails again."""
        for outage in self.random.sample(OUTAGES, 2):
            self.site.note(f"Chroma: {outage}")
            await self.site.vectors.fail(outage, 0.5 + luck)

    def close(self):
        for daemon in self.replicas:
            daemon.close()

    async def stop_all(self):
        for daemon in self.replicas:
            self._note_exit(await daemon.stop())

    def _start(self):
        return Replica(self.settings, self.site.logs / f"replica-{next(self._numbers):04}.log")

    def _thaw(self, replicas):
        self.thawed_at = time.monotonic()
        self.site.note("sigcont")
        for daemon in replicas:
            daemon.signal(signal.SIGCONT)

    def _note_exit(self, complaint):
        if complaint:
            self.findings.add_failure(UNCLEAN, complaint)

    async def _mid_batch(self):
        self._s3_called.clear()
        patience = max(1, 3 * self.settings["poll_seconds"])
        await asyncio.wait([waiting := asyncio.create_task(self._s3_called.wait())], timeout=patience)
        waiting.cancel()
        self.mid_batch += self._s3_called.is_set()

    async def _answer(self, request):
        self.proxy.requests.clear()
        self.proxy.marker_requests.clear()
        if not request.is_probe:
            self._s3_called.set()
        if self.s3_deletes is not None and request.operation.startswith("delete"):
            self.s3_deletes.update(request.keys)
        # As far away as a real S3, so that faults find batches in flight.
        await asyncio.sleep(0.05)
        return error(*self._s3_fault) if self._s3_fault else None
