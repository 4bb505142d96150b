"""How far a drill has come, and so whether its writer or its faults must wait."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

# The writer waits above this, so that the faults meet the cleanup of all of its deletes.
_MAX_BACKLOG = 2500
# How many faults may come before their share of the deletes.
_FAULTS_AHEAD = 2
_STALL_SECONDS = 600
_REPORT_SECONDS = 60


class Progress:
    def __init__(self, plan, faults):
        self.plan, self.faults = plan, faults
        self.deletes = self.backlog = 0
        # Whatever the cleanup has yet to remove was written after this, so a look at the ledger can start here.
        self.since = datetime.now(UTC)
        self._started = time.monotonic()

    def fault_is_due(self, number):
        return self.deletes >= self.plan.deletes * (number - _FAULTS_AHEAD) / self.plan.faults

    def is_ahead_of_faults(self):
        return self.deletes > self.plan.deletes * self.faults.injected.total() / self.plan.faults

    def is_ahead_of_replicas(self):
        return self.backlog > _MAX_BACKLOG

    async def measure(self, db, host):
        self.backlog = await db.fetchval(host.backlog)
        # One event that is stuck must not make every look longer than the last.
        oldest = await db.fetchval(
            f"SELECT greatest(least(min(created_at), now()), now() - interval '2 min') FROM ({host.unfinished}) e"
        )
        # A row is written a little before its delete.
        self.since = oldest - timedelta(seconds=10)

    async def keep_reporting(self):
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            print(
                f"{time.monotonic() - self._started:6.0f} s: {self.deletes:,} deletes,",
                f"{self.faults.injected.total()} faults, backlog {self.backlog:,}",
                flush=True,
            )

    async def fail_on_stall(self):
        while True:
            before = self._reached()
            await asyncio.sleep(_STALL_SECONDS)
            if self._reached() == before:
                raise RuntimeError(f"no progress for {_STALL_SECONDS} s, with a backlog of {self.backlog:,}")

    def _reached(self):
        return min(self.deletes, self.plan.deletes), self.faults.injected.total()
