"""What the queue costs when it is idle, crowded or large."""

import json
import time
from statistics import median

import psutil

from benchmarks import data
from benchmarks.data import add_events
from benchmarks.figures import spread
from benchmarks.rig import processor_seconds, started_at
from reconciler.postgres.connection import connect
from tests.support.process import until
from tests.support.steps import CLAIM, call_step

_NO_ITEMS = {"item_events": [], "items": [], "stamps": [], "outcomes": [], "objects": [], "stores": [], "budget": 1}


async def idle(rig, repeats):
    async with rig.copy("installed") as db:
        await data.add_organizations(db, rig.size(10_000))
        await add_events(db, rig.size(10_000), "n - 1", "retry_scheduled", "now() + interval '1 day'")
        await db.execute("VACUUM ANALYZE")
        await rig.settle(db)
    daemon = rig.start()
    await started_at(daemon)
    await rig.sleep(3)
    shares, process = [], [psutil.Process(daemon.process.pid)]
    for _ in range(repeats):
        before = rig.database_seconds() + processor_seconds(process)
        await rig.sleep(10)
        shares.append((rig.database_seconds() + processor_seconds(process) - before) * 10 / rig.scale)
    await daemon.stop()
    yield "Idle, 10,000 organizations with future retries: daemon and database", spread(shares, "% of a core", 1)


async def fairness(rig, repeats):
    async with rig.copy("installed") as db:
        await data.add_organizations(db, 2)
        await add_events(db, rig.size(1_000_000))
        ahead = []
        for _ in range(repeats):
            await db.execute("DELETE FROM knowledge_ingestion_outbox WHERE status = 'succeeded'")
            await add_events(db, 1, "1")
            daemon = rig.start()
            served = """SELECT updated_at FROM knowledge_ingestion_outbox
                        WHERE organization_id = md5('o1')::uuid AND status = 'succeeded'"""
            when = await until(lambda: db.fetchval(served))  # noqa: B023
            await daemon.stop()
            earlier = "SELECT count(*) FROM knowledge_ingestion_outbox WHERE status = 'succeeded' AND updated_at < $1"
            ahead.append(await db.fetchval(earlier, when))
    yield "One event behind another organization's 1,000,000: events finished before it", spread(ahead, " events", 0)


async def _timed(db, step, **arguments):
    started = time.perf_counter()
    reply = await call_step(db, step, **arguments)
    return (time.perf_counter() - started) * 1000, json.loads(reply)["result"][0]


async def _claims(db, count, size):
    """Full batches, each finished before the next is claimed."""
    times, lane = [], ""
    for _ in range(count):
        took, claim = await _timed(db, "claim", **CLAIM | {"size": size, "after_lane": lane})
        lease = {"owner": CLAIM["owner"], "fence": claim["fence"], "events": claim["events"]}
        _, done = await _timed(db, "complete", **lease, closing=claim["events"], **_NO_ITEMS)
        assert len(done["succeeded"]) == size
        times.append(took)
        lane = claim["lane"]
    return times


async def claims(rig, _repeats):
    small, size, organizations = None, rig.size(500), rig.size(10_000, least=100)
    for case in (
        "a small table",
        "1,000,000 receipts",
        "10,000 organizations",
        "50,000 events finished under an open transaction",
    ):
        async with rig.copy("installed") as db, connect(rig.dsn) as elsewhere:
            await data.add_organizations(db, organizations)
            if "receipts" in case:
                await add_events(db, rig.size(1_000_000), "n % 100", "succeeded")
            await add_events(db, 40 * size, f"n % {organizations}" if "organizations" in case else "n % 10")
            if "open" in case:
                await add_events(db, 100 * size, "n % 10")
            await db.execute("VACUUM ANALYZE")
            await rig.settle(db)
            if "open" in case:
                await elsewhere.execute("BEGIN; SELECT txid_current()")
                await _claims(db, 100, size)
            times = (await _claims(db, 18, size))[3:]
            small = small or median(times)
            snapshots = [(await _timed(db, "snapshot", organizations=None))[0] for _ in range(5)]
        yield f"A claim of 500, {case}", f"{spread(times, ' ms', 1)}, {median(times) / small:.1f}x"
        yield f"A metrics snapshot, {case}", spread(snapshots, " ms", 1)
