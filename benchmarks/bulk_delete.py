"""One statement deletes a million rows of a table that a model declares."""

import asyncio
import time

from benchmarks import drain, model_data
from benchmarks.data import Workload
from benchmarks.hosts import Model
from reconciler.postgres.connection import connect
from reconciler.schema.uninstall import uninstall

_MILLION = Workload("One statement, 1,000,000 rows", 1_000_000, chunks=1, deletes="one statement", one_object_in=100)


async def statement(rig):
    """Leaves the backlog in the template."""
    await drain.live_template(rig, rig.scaled(_MILLION))
    async with rig.copy("workload") as db:
        await uninstall(rig.dsn, lambda _: None, 60)
        plain = await _delete_all(rig, db)
    async with connect(rig.postgres.url("workload"), None) as db:
        captured = await _delete_all(rig, db)
    yield f"{_MILLION.name}: the statement", f"{captured:.2f} s; {captured / plain:.1f}x that without triggers"


async def model_million(rig, _repeats):
    async for row in statement(rig):
        yield row
    workload = rig.scaled(_MILLION)
    async with drain.fresh(rig, await drain.backlog_in(rig, workload, "workload")) as db, asyncio.TaskGroup() as tasks:
        second_half = tasks.create_task(_second_half(rig, workload))
        run = await drain.reconciler(rig, workload, db)
        await drain.require_all_gone(rig, workload, db, "reconciler")
    rate, halves = workload.documents / run.seconds, second_half.result() / (run.seconds - second_half.result())
    yield f"{_MILLION.name}: the drain", f"{rate:.0f} rows/s; its second half takes {halves:.2f}x the first"
    yield f"{_MILLION.name}: peak memory", f"{run.memory:.0f} MiB"
    yield f"{_MILLION.name}: longest transaction", f"{run.transaction:.2f} s"


async def _delete_all(rig, db):
    """Returns the seconds that it took."""
    await rig.settle(db)
    started = time.monotonic()
    await db.execute(model_data.DELETE_ALL)
    return time.monotonic() - started


async def _second_half(rig, workload):
    """The seconds from when half of the chunks are gone to the end of the drain."""
    progress = f"SELECT max(updated_at), coalesce(sum((safe_metadata -> 'rows_deleted')::int), 0) FROM {Model.events}"
    chunks, removed, halfway = workload.documents * workload.chunks, 0, None
    async with connect(rig.dsn, None) as db:
        while removed < chunks:
            await asyncio.sleep(0.1)
            now, removed = await db.fetchrow(progress)
            if not halfway and 2 * removed >= chunks:
                halfway = now
    return (now - halfway).total_seconds()
