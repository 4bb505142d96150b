"""What runs side by side in a drill: the writer, the faults, the operator and a watcher. Then the backlog drains."""

import asyncio
import itertools
import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tests.drill.sessions import keep_trying
from tests.drill.vacuum import Vacuum
from tests.support import backups
from tests.support.process import run_command, until

# The checker starts when no event is left, or when the backlog has not shrunk for this long.
STALL_SECONDS = 90


class Load:
    def __init__(self, site, host, writer, faults, stops, progress, findings):
        self.site, self.host, self.writer, self.faults = site, host, writer, faults
        self.stops, self.progress, self.findings = stops, progress, findings
        self._looks = itertools.count()

    async def run(self):
        """Goes on until there have been enough deletes and enough faults."""
        if self.host.has_journal:
            # It would know nothing of a delete that was undone before its first use.
            await until(lambda: any(self.site.journal.glob("*/*.jsonl")))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.faults.inject(self.progress.plan.faults, self.progress.fault_is_due))
            writing = tasks.create_task(keep_trying(self.site, self.write))
            for step in (self.watch, self.stops.one, Vacuum().one_pass):
                tasks.create_task(keep_trying(self.site, step, until=writing.done))
            guard = tasks.create_task(self.progress.fail_on_stall())
            writing.add_done_callback(lambda _: guard.cancel())

    async def restore(self):
        """Under the replicas, which go on during the dump. A host with a journal has a drill of its own for this."""
        if not self.host.has_journal:
            await backups.restore(self.site.dsn, await backups.dump(self.site.dsn))
            done = await run_command("adopt-volume", "--take-over", **self.faults.settings)
            assert done.code == 0, done.err

    async def drain(self):
        for step in (self.stops.lift, self.redrive, self.writer.finish):
            await self._once(step)
            await self._converge()

    async def redrive(self, db):
        """Faults can hit one slow event on each of its attempts. The daemon must then give up on it, and the remedy
        is a redrive. That happens once, after the last fault, so an event that kills its worker is still found."""
        for tenant, event in await db.fetch(
            f"""SELECT organization_id, id FROM {self.host.events}
                WHERE status = 'dead_lettered' AND safe_reason_code = 'lease_expired'
                    AND (safe_metadata -> 'lease_expiries')::int >= max_attempts"""
        ):
            await db.execute(self.host.redrive, tenant, event)
            self.stops.done["events redriven after a fault on every attempt"] += 1

    async def write(self, db):
        progress, writer = self.progress, self.writer
        await writer.step(db)
        if writer.deletes >= progress.plan.deletes > progress.deletes:
            # The writer's own count includes transactions that a restart has rolled back.
            writer.deletes = await db.fetchval(self.host.checker.DELETES)
        progress.deletes = writer.deletes
        while progress.is_ahead_of_faults() and self.faults.injected.total() < progress.plan.faults:
            for _ in range(10):
                await writer.keep_handing_over(db)
                await asyncio.sleep(0.05)
            progress.waited["faults"] += 0.5
        backlog = progress.backlog
        while progress.is_ahead_of_replicas():
            # On a busy machine, this alone can be more than the replicas manage.
            if progress.backlog <= backlog:
                await writer.keep_handing_over(db)
            await asyncio.sleep(0.5)
            progress.waited["replicas"] += 0.5
        return progress.deletes >= progress.plan.deletes and self.faults.injected.total() == progress.plan.faults

    async def watch(self, db):
        """Mostly it looks at what is new, and every tenth time at all that is still being cleaned up."""
        await self.progress.measure(db, self.host)
        since = datetime.now(UTC) - timedelta(seconds=2) if next(self._looks) % 10 else self.progress.since
        for name, query in self.host.checker.ALWAYS.items():
            await self.findings.query(db, name, query, since)
        await asyncio.sleep(0.5)

    async def _once(self, step):
        async def once(db):
            await step(db)
            return True

        async with asyncio.timeout(STALL_SECONDS):
            await keep_trying(self.site, once)

    async def _converge(self):
        smallest = math.inf

        async def is_empty(db):
            nonlocal smallest
            await asyncio.sleep(0.2)
            await self.progress.measure(db, self.host)
            if self.progress.backlog < smallest:
                smallest = self.progress.backlog
                patience.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)
            return not self.progress.backlog

        with suppress(TimeoutError):
            async with asyncio.timeout(STALL_SECONDS) as patience:
                await keep_trying(self.site, is_empty)
