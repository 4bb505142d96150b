"""Times the floor, the peer and `reconciler run` on one workload."""

import asyncio
import json
import sys
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from statistics import median

from tests.benchmarks import bare, data, peer
from tests.benchmarks.rig import peak_memory, started_at
from tests.support.process import until

_EVENTS = "SELECT array_agg(id::text ORDER BY created_at) FROM knowledge_ingestion_outbox"


async def prepare(rig, workload):
    """Makes the template `workload`, and returns the plan of what is to be deleted."""
    async with rig.copy("installed", "workload") as db:
        manager = await data.add_organizations(db, 100)
        await data.add_rows(db, workload, rig.root, manager)
        await db.execute("ANALYZE")
        await data.request_deletes(db, workload, manager)
        await db.execute("VACUUM (ANALYZE, FREEZE)")
        return await data.plan(db, workload)


async def compare(rig, workload, repeats, peer_repeats):
    """Returns each contender's seconds in every repeat, and reconciler's memory and longest transaction."""
    items = await prepare(rig, workload)
    contenders = ["floor", "reconciler", *["peer"] * workload.peer, *["plain floor"] * workload.look_ups]
    contenders += ["marking floor"] * workload.marking_floor
    results = defaultdict(list)
    for repeat in range(repeats):
        for contender in contenders[:: -1 if repeat % 2 else 1]:
            if contender == "peer" and repeat >= peer_repeats:
                continue
            async with rig.copy("workload") as db:
                await rig.put_objects(workload, [name for _, _, name in items])
                if contender == "reconciler":
                    seconds = await _reconciler(rig, workload, db, results)
                else:
                    seconds = await _other(rig, workload, db, items, contender)
                results[contender].append(seconds)
                await _require_all_gone(rig, workload, db, contender)
    return results


async def _reconciler(rig, workload, db, results):
    await rig.settle(db)
    events = await db.fetchval("SELECT count(*) FROM knowledge_ingestion_outbox")
    daemons = [rig.start(workload.store) for _ in range(workload.replicas)]

    async def done():
        await asyncio.sleep(0.5)
        assert not any('"level": "error"' in daemon.output for daemon in daemons), daemons[0].output[-2000:]
        return sum(line.get("succeeded", 0) for daemon in daemons for line in daemon.lines("batch")) >= events

    try:
        started = min([await started_at(daemon) for daemon in daemons])
        await until(done, 900)
        results["memory"].append(max(map(peak_memory, daemons)))
    finally:
        for daemon in daemons:
            await daemon.stop()
    results["transaction"].append(rig.longest_transaction())
    last = max(line["timestamp"] for daemon in daemons for line in daemon.lines("batch"))
    receipts = await db.fetchrow(
        """SELECT sum((safe_metadata -> 'objects_deleted')::int), sum((safe_metadata -> 'chunks_deleted')::int)
           FROM knowledge_ingestion_outbox WHERE status = 'succeeded'"""
    )
    assert tuple(receipts) == (workload.documents, workload.documents * workload.chunks)
    return (datetime.fromisoformat(last) - started).total_seconds()


async def _other(rig, workload, db, items, contender):
    await db.execute(bare.FUNCTION)
    if contender == "peer":
        await peer.enqueue(db, items)
    job = {
        "dsn": rig.dsn,
        "root": str(rig.root),
        "bucket": data.BUCKET,
        "endpoint": rig.endpoints[workload.store],
        "deletes": workload.deletes,
        "look_ups": workload.look_ups and contender != "plain floor",
        "versioned": workload.versioned,
        "items": items,
        "events": await db.fetchval(_EVENTS) if contender == "marking floor" else [],
    }
    (file := rig.postgres.folder / "job.json").write_text(json.dumps(job))
    await rig.settle(db)
    module = f"tests.benchmarks.{contender.split()[-1]}"
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", module, file, stdout=asyncio.subprocess.PIPE)
    return float((await process.communicate())[0])


async def _require_all_gone(rig, workload, db, contender):
    tables = [
        "documents",
        "document_versions",
        "document_chunks",
        *["knowledge_bases"] * (workload.deletes != "documents"),
    ]
    for table in tables:
        assert not await db.fetchval(f"SELECT count(*) FROM {table}"), f"{contender} left rows in {table}"
    if contender == "plain floor" and workload.versioned:
        # With no look-up it can only add delete markers.
        assert not rig.bucket.keys()
        rig.discard_versions()
    assert not rig.objects_left(workload), f"{contender} left objects"


def spread(values, unit="s", digits=2):
    if len(values) == 1:
        return f"{values[0]:.{digits}f} {unit}"
    return f"{median(values):.{digits}f} {unit} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def report(workload, results):
    ours = median(results["reconciler"])
    cells = [
        workload.name,
        spread(results["floor"]),
        spread(results["peer"]) if results["peer"] else "-",
        spread(results["reconciler"]),
        f"{median(results['floor']) / ours:.0%}"
        + (f" (plain {median(results['plain floor']) / ours:.0%})" if workload.look_ups else "")
        + (f" (marking {median(results['marking floor']) / ours:.0%})" if workload.marking_floor else ""),
        f"{median(results['peer']) / ours:.1f}x" if results["peer"] else "-",
        f"{max(results['transaction']):.2f} s",
        f"{max(results['memory']):.0f} MiB",
    ]
    return f"| {' | '.join(cells)} |"


HEADER = """| Workload | Floor | PgQueuer | reconciler | Of floor | Times peer | Longest transaction | Peak memory |
|---|---|---|---|---|---|---|---|"""

_FIRST = data.Workload("20,000 documents, volume", 20_000)
WORKLOADS = {
    "documents": replace(_FIRST, marking_floor=True),
    "minio": replace(_FIRST, name="20,000 documents, MinIO", store="minio"),
    "delayed": replace(_FIRST, name="20,000 documents, MinIO + 20 ms", store="minio+20ms"),
    "kbs": replace(_FIRST, name="20,000 KBs of one document", deletes="kbs", marking_floor=True),
    "large-kb": data.Workload("One KB of 100,000 documents", 100_000, deletes="one kb"),
    "large-document": data.Workload("One document of 500,000 linked chunks", 1, 500_000, linked=True),
    "encoded": data.Workload("3,000 encoded names, MinIO", 3000, store="minio", encoded=True),
    "encoded-delayed": data.Workload("3,000 encoded names, MinIO + 20 ms", 3000, store="minio+20ms", encoded=True),
    "versioned": data.Workload("3,000 in a versioned bucket, MinIO + 20 ms", 3000, store="minio+20ms", versioned=True),
    "tenfold": replace(_FIRST, name="200,000 documents, volume", documents=200_000, peer=False),
    "vectors": data.Workload("5,000 documents, 1,536 dimensions", 5000, dimensions=1536),
    "two-replicas": replace(_FIRST, name="20,000 documents, 2 replicas", replicas=2, peer=False),
    "four-replicas": replace(_FIRST, name="20,000 documents, 4 replicas", replicas=4, peer=False),
}
