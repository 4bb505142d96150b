"""One statement deletes every row of a table that a model declares."""

import asyncio
import shutil
import time
from collections import defaultdict

from benchmarks.figures import in_turns, ratios, spread
from benchmarks.rig import peak_memory, started_at
from reconciler.model.install import migrate
from reconciler.storage.locators import MARKER
from tests.support import library


async def model(rig, repeats):
    async for row in _measure(rig, repeats, rows=20_000, chunks=10, files=20_000):
        yield row


async def model_million(rig, _repeats):
    async for row in _measure(rig, 1, rows=1_000_000, chunks=1, files=10_000):
        yield row


async def _measure(rig, repeats, rows, chunks, files):
    async with rig.copy("template0", "plain") as db:
        await db.execute(
            f"""SET search_path = public; {library.TABLES}
                INSERT INTO file SELECT md5(n::text), 'tenant', n || '.pdf' FROM generate_series(1, {rows}) n;
                INSERT INTO chunk SELECT id, 'text' FROM file, generate_series(1, {chunks})"""
        )
        await db.execute("VACUUM (ANALYZE, FREEZE)")
    async with rig.copy("plain", "declared"):
        await migrate(rig.postgres.url("declared"), lambda _: None, library.MODEL)

    seconds, drains = defaultdict(list), []
    for _, template in in_turns(("plain", "declared"), repeats):
        async with rig.copy(template) as db:
            await rig.settle(db)
            started = time.monotonic()
            await db.execute("DELETE FROM public.file")
            seconds[template].append(time.monotonic() - started)
            if template == "declared":
                drains.append(await _drain(rig, db, rows, chunks, files))

    rates, halves, memory, transactions = zip(*drains, strict=True)
    name = f"One statement, {rows:,} rows"
    slowdown = spread(ratios(seconds["declared"], seconds["plain"]), "x", 1)
    yield f"{name}: the statement", f"{spread(seconds['declared'])}; {slowdown} that without triggers"
    yield f"{name}: the drain", f"{spread(rates, ' rows/s', 0)}; its second half takes {spread(halves, 'x')} the first"
    yield f"{name}: peak memory", f"{max(memory):.0f} MiB"
    yield f"{name}: longest transaction", f"{max(transactions):.2f} s"


async def _drain(rig, db, rows, chunks, files):
    shutil.rmtree(rig.root, ignore_errors=True)
    rig.root.mkdir()
    for name in (MARKER, *(f"{n}.pdf" for n in range(1, rows + 1, rows // files))):
        (rig.root / name).touch()
    await rig.settle(db)
    daemon = rig.start()
    started, halfway, status = await started_at(daemon), None, None
    async with asyncio.timeout(1800):
        while status != "succeeded":
            await asyncio.sleep(0.1)
            status, ended, removed, deleted, missing = await db.fetchrow(
                f"""SELECT status, updated_at, (safe_metadata -> 'rows_deleted')::int,
                        (safe_metadata -> 'objects_deleted')::int, (safe_metadata -> 'objects_missing')::int
                    FROM {library.EVENTS}"""
            )
            assert status != "dead_lettered" and daemon.process.poll() is None, daemon.output[-2000:]
            if not halfway and 2 * (removed or 0) >= rows * chunks:
                halfway = ended
    memory = peak_memory(daemon)
    await daemon.stop()

    assert (removed, deleted, missing or 0) == (rows * chunks, files, rows - files)
    for table in ("public.chunk", *library.VALUE_TABLES):
        assert not await db.fetchval(f"SELECT count(*) FROM {table}"), f"rows are left in {table}"
    assert not list(rig.root.glob("*.pdf"))
    rate = rows / (ended - started).total_seconds()
    return rate, (ended - halfway) / (halfway - started), memory, rig.longest_transaction()
