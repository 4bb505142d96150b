"""What the host pays for a delete, and while a backlog drains."""

import asyncio
import time
from collections import defaultdict
from dataclasses import replace
from statistics import median, quantiles

from benchmarks import data, drain
from benchmarks.figures import in_turns, ratios, spread
from benchmarks.rig import started_at
from benchmarks.workloads import WORKLOADS
from reconciler.postgres.connection import connect
from reconciler.sandbox.host import RETRIEVABLE
from reconciler.schema.uninstall import uninstall


async def _milliseconds(call):
    started = time.perf_counter()
    await call
    return (time.perf_counter() - started) * 1000


async def deletes(rig, repeats):
    manager = await drain.live_template(rig, rig.scaled(data.Workload("", 20_000, chunks=1)))
    call = "SELECT knowledge_lifecycle.delete_document(md5('o' || $2::int % 100)::uuid, $1, md5('d' || $2::int)::uuid)"
    async with rig.copy("workload") as db:
        times = [await _milliseconds(db.execute(call, manager, n)) for n in range(1, rig.size(1000) + 1)]
    yield (
        "`delete_document`, with its commit",
        f"{median(times):.2f} ms, 99th percentile {quantiles(times, n=100)[-1]:.2f} ms",
    )

    manager = await drain.live_template(rig, rig.scaled(data.Workload("", 100_000, chunks=1, deletes="one kb")))
    statements = {
        "ours": f"SELECT knowledge_lifecycle.delete_knowledge_base(md5('o0')::uuid, '{manager}', md5('k0')::uuid)",
        "bare": "UPDATE documents SET status = 'delete_pending' WHERE knowledge_base_id = md5('k0')::uuid",
    }
    seconds = {"ours": [], "bare": [], "uninstalled": []}
    for _, name in in_turns(seconds, repeats):
        async with rig.copy("workload") as db:
            if name == "uninstalled":
                await uninstall(rig.dsn, lambda _: None, 60)
            await rig.settle(db)
            seconds[name].append(await _milliseconds(db.execute(statements.get(name, statements["bare"]))) / 1000)
    yield "`delete_knowledge_base` on 100,000 documents", spread(seconds["ours"])
    for name, label in (("bare", "A bare `UPDATE` of those rows"), ("uninstalled", "The same without our indexes")):
        yield label, f"{spread(seconds[name])}; the delete takes {spread(ratios(seconds['ours'], seconds[name]), 'x')}"


async def retrieval(rig, repeats):
    """The five nearest of a live KB's 1,000 chunks, asked every 20 ms, while 5,000 documents are purged."""
    backlog = await drain.prepare(rig, rig.scaled(WORKLOADS["vectors"]))
    async with connect(rig.postgres.url(backlog.template), None) as db:
        manager = await db.fetchval("SELECT id FROM users")
        live = replace(backlog.workload, documents=1, chunks=rig.size(1000, least=5))
        await data.add_rows(db, live, rig.root, manager, first=1_000_000)
        await db.execute("VACUUM ANALYZE")
        vector = await db.fetchval("SELECT embedding::text FROM document_chunks LIMIT 1")
    rates = {"no drain": None, "a drain": 0, "a drain limited to 5,000 rows a second": 5000}
    runs = defaultdict(list)
    for _, label in in_turns(rates, repeats):
        async with drain.fresh(rig, backlog) as db:
            runs[label].append(await _retrieve_during_drain(rig, db, vector, rates[label]))
    for label, its_runs in runs.items():
        middle, slow, took = zip(*its_runs, strict=True)
        result = f"{spread(middle, ' ms', 1)}, 95th percentile {spread(slow, ' ms', 1)}, for {spread(took, ' s', 1)}"
        yield f"Retrieval with {label}", result


async def _retrieve_during_drain(rig, db, vector, rate):
    query = f"""SELECT id FROM ({RETRIEVABLE} AND kb.id = md5('k1000000')::uuid) c
                ORDER BY embedding <=> (SELECT $1::text::vector) LIMIT 5"""
    assert len(await db.fetch(query, vector)) == 5
    daemon = None if rate is None else rig.start(max_rows_per_second=rate)
    if daemon:
        await started_at(daemon)
    times, started = [], time.monotonic()
    least = 2 if daemon else rig.size(100)
    while len(times) < least or (daemon and await db.fetchval("SELECT count(*) > 1 FROM documents")):
        times.append(await _milliseconds(db.fetch(query, vector)))
        await asyncio.sleep(0.02)
        assert time.monotonic() - started < 300, "the drain did not finish"
    took = time.monotonic() - started
    if daemon:
        await daemon.stop()
    return median(times), quantiles(times, n=20)[-1], took
