"""How far a drill has come, and so whether its writer or its faults must wait."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

# The writer waits above this many batches, so that the faults meet the cleanup of all of its deletes.
_MAX_BATCHES = 40
_MIN_BACKLOG = 2500
# How many faults, or what share of them, may come before their share of the deletes.
_FAULTS_AHEAD, _SHARE_AHEAD = 2, 0.01
_STALL_SECONDS = 600
_REPORT_SECONDS = 60


class Progress:
    def __init__(self, plan, faults):
        self.plan, self.faults = plan, faults
        self.deletes = self.backlog = 0
        # Whatever the cleanup has yet to remove was written after this, so a look at the ledger can start here.
        self.since = datetime.now(UTC)
        # The seconds for which the writer has waited, by what for.
        self.waited = Counter()
        self._started = time.monotonic()

    def fault_is_due(self, number):
        ahead = max(_FAULTS_AHEAD, _SHARE_AHEAD * self.plan.faults)
        return self.deletes >= self.plan.deletes * (number - ahead) / self.plan.faults

    def is_ahead_of_faults(self):
        return self.deletes > self.plan.deletes * self.faults.injected.total() / self.plan.faults

    def is_ahead_of_replicas(self):
        return self.backlog > max(_MIN_BACKLOG, _MAX_BATCHES * self.plan.batch_size)

    async def measure(self, db, host):
        self.backlog = await db.fetchval(host.backlog)
        # One event that is stuck must not make every look longer than the last.
        oldest = await db.fetchval(
            f"SELECT greatest(least(min(created_at), now()), now() - interval '2 min') FROM ({host.unfinished}) e"
        )
        # A row is written a little before its delete.
        self.since = oldest - timedelta(seconds=10)

    def say(self, what):
        print(f"{time.monotonic() - self._started:6.0f} s: {what}", flush=True)

    async def keep_reporting(self):
        while True:
            before = self.deletes
            await asyncio.sleep(_REPORT_SECONDS)
            self.say(
                f"{self.deletes:,} deletes ({(self.deletes - before) / _REPORT_SECONDS:.0f} a second), "
                f"{self.faults.injected.total()} faults, backlog {self.backlog:,}; the writer has waited "
                f"{self.waited['faults']:.0f} s for faults and {self.waited['replicas']:.0f} s for the replicas"
            )

    async def fail_on_stall(self):
        while True:
            before = self._reached()
            await asyncio.sleep(_STALL_SECONDS)
            if self._reached() == before:
                raise RuntimeError(f"no progress for {_STALL_SECONDS} s, with a backlog of {self.backlog:,}")

    def _reached(self):
        return min(self.deletes, self.plan.deletes), self.faults.injected.total()
