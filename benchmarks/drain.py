"""One checked drain of a backlog, by the floor, the peer or `reconciler run`."""

import json
from contextlib import asynccontextmanager
from datetime import datetime
from typing import NamedTuple

import psutil

from benchmarks import data, peer
from benchmarks.hosts import host_of
from benchmarks.rig import peak_memory, processor_seconds, started_at
from reconciler.postgres.connection import connect
from tests.support.process import until

_EVENTS = "SELECT array_agg(id::text ORDER BY created_at) FROM knowledge_ingestion_outbox"


class Backlog(NamedTuple):
    workload: data.Workload
    template: str
    items: list


class Run(NamedTuple):
    seconds: float
    # The rest is measured for reconciler only.
    memory: float = 0
    transaction: float = 0
    processor: float = 0


async def live_template(rig, workload, template="workload"):
    """Makes a template database in which nothing is deleted yet. On Nodease, returns its organizations' manager."""
    manager = await host_of(workload).fill(rig, workload, template)
    async with connect(rig.postgres.url(template), None) as db:
        await db.execute("VACUUM (ANALYZE, FREEZE)")
    return manager


async def prepare(rig, workload, template="workload"):
    host = host_of(workload)
    manager = await host.fill(rig, workload, template)
    async with connect(rig.postgres.url(template), None) as db:
        await db.execute("VACUUM (ANALYZE, FREEZE)")
        await host.request_deletes(db, workload, manager)
    return await backlog_in(rig, workload, template)


async def backlog_in(rig, workload, template):
    """For a template in which the deletes have committed."""
    async with connect(rig.postgres.url(template), None) as db:
        await db.execute("VACUUM (ANALYZE, FREEZE)")
        return Backlog(workload, template, await data.plan(db, workload))


@asynccontextmanager
async def fresh(rig, backlog):
    async with rig.copy(backlog.template) as db:
        workload = backlog.workload
        await rig.put_objects(workload, [*workload.deleted_objects(backlog.items), *workload.live_objects()])
        await rig.settle(db)
        yield db


async def run(rig, backlog, contender="reconciler"):
    async with fresh(rig, backlog) as db:
        if contender == "reconciler":
            result = await reconciler(rig, backlog.workload, db)
        else:
            result = Run(await _other(rig, backlog.workload, db, backlog.items, contender))
        await require_all_gone(rig, backlog.workload, db, contender)
    return result


async def reconciler(rig, workload, db, **settings):
    result = await timed(rig, workload, db, **settings)
    await _require_receipts(workload, db)
    return result


async def timed(rig, workload, db, **settings):
    # NULL while there are captures, which become events as the daemon takes them in.
    count = f"SELECT count(*) FROM {host_of(workload).events} HAVING (knowledge_lifecycle.host_untaken()).since IS NULL"
    events = None
    daemons = [rig.start(workload.store, **settings) for _ in range(workload.replicas)]

    async def done():
        nonlocal events
        await rig.sleep(0.5)
        if not (events := events or await db.fetchval(count)):
            return False
        assert not any('"level": "error"' in daemon.output for daemon in daemons), daemons[0].output[-2000:]
        return sum(line.get("succeeded", 0) for daemon in daemons for line in daemon.lines("batch")) >= events

    try:
        started = min([await started_at(daemon) for daemon in daemons])
        processes = [psutil.Process(daemon.process.pid) for daemon in daemons]
        imports = processor_seconds(processes)
        await until(done, 900)
        memory, processor = max(map(peak_memory, daemons)), processor_seconds(processes) - imports
    finally:
        for daemon in daemons:
            await daemon.stop()
    last = max(line["timestamp"] for daemon in daemons for line in daemon.lines("batch"))
    return Run((datetime.fromisoformat(last) - started).total_seconds(), memory, rig.longest_transaction(), processor)


async def _require_receipts(workload, db):
    host = host_of(workload)
    expected = {
        "objects_deleted": workload.objects,
        "objects_missing": workload.documents * (workload.folder or 1) - workload.objects,
        host.chunks_receipt: workload.documents * workload.chunks,
    }
    total = f"SELECT coalesce(sum((safe_metadata -> $1)::int), 0) FROM {host.events} WHERE status = 'succeeded'"
    receipts = {name: await db.fetchval(total, name) for name in expected}
    assert receipts == expected, receipts


async def _other(rig, workload, db, items, contender):
    await db.execute(host_of(workload).bare_functions)
    if contender == "peer":
        await peer.enqueue(db, items)
    job = {
        "dsn": rig.dsn,
        "root": str(rig.root),
        "bucket": data.BUCKET,
        "endpoint": rig.endpoints[workload.store],
        "deletes": workload.deletes,
        "look_ups": workload.look_ups and contender != "plain floor",
        "ages": workload.model,
        "folders": bool(workload.folder),
        "versioned": workload.versioned,
        "items": items,
        "events": await db.fetchval(_EVENTS) if contender == "marking floor" else [],
    }
    (file := rig.postgres.folder / "job.json").write_text(json.dumps(job))
    await rig.settle(db)
    return float(await rig.output_of(f"benchmarks.{contender.split()[-1]}", file))


async def require_all_gone(rig, workload, db, contender):
    """And that what is live has stayed."""
    host = host_of(workload)
    expected = host.rows_left(workload) | dict.fromkeys(host.captured_values if contender == "reconciler" else (), 0)
    for table, rows in expected.items():
        assert await db.fetchval(f"SELECT count(*) FROM {table}") == rows, f"{contender} left or lost rows in {table}"
    if contender == "plain floor" and workload.versioned:
        # With no look-up it can only add delete markers.
        assert not rig.bucket.keys()
        rig.discard_versions()
    assert not rig.objects_left(workload) ^ workload.live_objects(), f"{contender} left or lost objects"
