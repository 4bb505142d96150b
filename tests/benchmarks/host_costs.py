"""What the host pays: for a delete, for our guards and indexes, and while a backlog drains."""

import asyncio
import subprocess
import time
from dataclasses import replace
from statistics import median, quantiles

from reconciler.database.connection import connect
from reconciler.database.uninstall import uninstall
from reconciler.sandbox.host import RETRIEVABLE
from tests.benchmarks import data, drain
from tests.benchmarks.drain import WORKLOADS, spread
from tests.benchmarks.rig import started_at


async def _milliseconds(call):
    started = time.perf_counter()
    await call
    return (time.perf_counter() - started) * 1000


async def _template(rig, workload):
    async with rig.copy("installed", "workload") as db:
        manager = await data.add_organizations(db, 100)
        await data.add_rows(db, workload, rig.root, manager)
        await db.execute("VACUUM (ANALYZE, FREEZE)")
    return manager


async def deletes(rig, repeats):
    manager = await _template(rig, data.Workload("", 20_000, chunks=1))
    call = "SELECT knowledge_lifecycle.delete_document(md5('o' || $2::int % 100)::uuid, $1, md5('d' || $2::int)::uuid)"
    async with rig.copy("workload") as db:
        times = [await _milliseconds(db.execute(call, manager, n)) for n in range(1, 1001)]
    yield (
        "`delete_document`, with its commit",
        f"{median(times):.2f} ms, 99th percentile {quantiles(times, n=100)[-1]:.2f} ms",
    )

    manager = await _template(rig, data.Workload("", 100_000, chunks=1, deletes="one kb"))
    statements = {
        "ours": f"SELECT knowledge_lifecycle.delete_knowledge_base(md5('o0')::uuid, '{manager}', md5('k0')::uuid)",
        "bare": "UPDATE documents SET status = 'delete_pending' WHERE knowledge_base_id = md5('k0')::uuid",
    }
    seconds = {"ours": [], "bare": [], "uninstalled": []}
    for repeat in range(repeats):
        for name in list(seconds)[:: -1 if repeat % 2 else 1]:
            async with rig.copy("workload") as db:
                if name == "uninstalled":
                    await uninstall(rig.dsn, lambda _: None, 60)
                await rig.settle(db)
                seconds[name].append(await _milliseconds(db.execute(statements.get(name, statements["bare"]))) / 1000)
    ours = median(seconds["ours"])
    yield "`delete_knowledge_base` on 100,000 documents", spread(seconds["ours"])
    for name, label in (("bare", "A bare `UPDATE` of those rows"), ("uninstalled", "The same without our indexes")):
        yield label, f"{spread(seconds[name])}; the delete takes {ours / median(seconds[name]):.2f}x"


_INSERT = """INSERT INTO documents (id, knowledge_base_id, filename, file_path, source_type, status, chunk_size,
    chunk_overlap, meta_info, created_at) VALUES (gen_random_uuid(), md5('k' || :n)::uuid, 'report.pdf',
    format('{}', md5(random()::text)), 'FILE', 'pending', 500, 50, '{{}}', now())"""
_UPDATE = "UPDATE documents SET status = 'processing', updated_at = now() WHERE id = md5('d' || :n)::uuid"


async def writes(rig, repeats):
    """One row a transaction, as the host writes, from pgbench, which adds almost no time of its own."""
    plain = data.Workload("", 20_000, chunks=1)
    await _template(rig, plain)
    async with rig.copy("workload"), rig.copy("workload", "without") as db:
        await uninstall(rig.postgres.url("without"), lambda _: None, 60)
        await rig.settle(db)
    encoded = replace(plain, store="minio", encoded=True)
    for label, statement, durable in (
        ("inserts a document", _INSERT.format(plain.locator_pattern(rig.root)), "on"),
        ("inserts one with an encoded URL", _INSERT.format(encoded.locator_pattern("")), "on"),
        ("updates a document", _UPDATE, "on"),
        ("inserts an encoded URL and does not wait for the disk", _INSERT.format(encoded.locator_pattern("")), "off"),
    ):
        (script := rig.postgres.folder / "script.sql").write_text(f"\\set n random(1, 20000)\n{statement};\n")
        options = {"PGOPTIONS": f"-c synchronous_commit={durable}"}
        times = {"run": [], "without": []}
        for repeat in range(3 * repeats):
            for name in list(times)[:: -1 if repeat % 2 else 1]:
                command = [rig.postgres.programs / "pgbench", "-n", "-t", "1000", "-f", script, rig.postgres.url(name)]
                output = subprocess.run(command, env=options, capture_output=True, text=True, check=True).stdout
                times[name].append(float(output.partition("latency average = ")[2].split()[0]))
        more = median(times["run"]) / median(times["without"]) - 1
        yield f"The host {label}", f"{spread(times['run'], 'ms', 3)}, {more:+.0%} on {median(times['without']):.3f} ms"


async def retrieval(rig, _repeats):
    """The five nearest of a live KB's 1,000 chunks, asked every 20 ms, while 5,000 documents are purged."""
    workload = WORKLOADS["vectors"]
    items = await drain.prepare(rig, workload)
    async with connect(rig.postgres.url("workload"), None) as db:
        manager = await db.fetchval("SELECT id FROM users")
        await data.add_rows(db, replace(workload, documents=1, chunks=1000), rig.root, manager, first=1_000_000)
        await db.execute("VACUUM ANALYZE")
        vector = await db.fetchval("SELECT embedding::text FROM document_chunks LIMIT 1")
    query = f"""SELECT id FROM ({RETRIEVABLE} AND kb.id = md5('k1000000')::uuid) c
                ORDER BY embedding <=> (SELECT $1::text::vector) LIMIT 5"""
    for label, rate in (("no drain", None), ("a drain", 0), ("a drain limited to 5,000 rows a second", 5000)):
        async with rig.copy("workload") as db:
            await rig.put_objects(workload, [name for _, _, name in items])
            await rig.settle(db)
            assert len(await db.fetch(query, vector)) == 5
            daemon = None if rate is None else rig.start(max_rows_per_second=rate)
            if daemon:
                await started_at(daemon)
            times, started = [], time.monotonic()
            while await db.fetchval("SELECT count(*) > 1 FROM documents") if daemon else len(times) < 100:
                times.append(await _milliseconds(db.fetch(query, vector)))
                await asyncio.sleep(0.02)
                assert time.monotonic() - started < 300, "the drain did not finish"
            took = f", for {time.monotonic() - started:.1f} s" if daemon else ""
            if daemon:
                await daemon.stop()
        yield (
            f"Retrieval with {label}",
            f"{median(times):.1f} ms, 95th percentile {quantiles(times, n=20)[-1]:.1f} ms{took}",
        )
