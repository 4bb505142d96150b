"""What a model keeps of each erased row for good."""

from benchmarks import drain
from benchmarks.hosts import Model
from benchmarks.workloads import WORKLOADS
from tests.support.process import run_command

_OUR_TABLES = """SELECT oid::regclass::text FROM pg_class
                 WHERE relnamespace = 'knowledge_lifecycle'::regnamespace AND relkind = 'r'"""


async def model_residue(rig, _repeats):
    """The growth of all of our tables and their indexes, once the receipts have expired."""
    workload = rig.scaled(WORKLOADS["model-rows"])
    await drain.live_template(rig, workload)
    async with rig.copy("workload") as db:
        before = await _bytes(db)
    async with drain.fresh(rig, await drain.prepare(rig, workload)) as db:
        await drain.reconciler(rig, workload, db)
        await drain.require_all_gone(rig, workload, db, "reconciler")
        await db.execute(f"UPDATE {Model.events} SET updated_at = now() - interval '31 days'")
        done = await run_command("run", "--once", database_url=rig.dsn, local_root=rig.root)
        assert done.code == 0 and not await db.fetchval(f"SELECT count(*) FROM {Model.events}"), done
        each = (await _bytes(db) - before) / workload.documents
    yield f"{workload.name}: kept for each, once its receipt has expired", f"{each:.0f} bytes"


async def _bytes(db):
    """Without the room that later rows would use again."""
    tables = [name for (name,) in await db.fetch(_OUR_TABLES)]
    await db.execute(f"VACUUM FULL {', '.join(tables)}")
    return await db.fetchval("SELECT sum(pg_total_relation_size(name)) FROM unnest($1::text[]) name", tables)
