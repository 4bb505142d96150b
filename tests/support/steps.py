"""Calling the daemon's steps from a test."""

from reconciler.engine.queue import ItemRow
from reconciler.reasons import EventType
from reconciler.schema.catalog import SCHEMA_VERSION

EXPLAIN = "EXPLAIN (ANALYZE, BUFFERS, FORMAT YAML)"
CLAIM = {
    "owner": "o",
    "types": list(EventType),
    "size": 100,
    "after_lane": "",
    "alone": False,
    "lease_seconds": 600,
    "retries_before": None,
    "permit": None,
}


async def call_step(db, step, prefix="", **arguments):
    """Runs in the caller's transaction. Returns the reply: the step's rows as `result`, or a `sqlstate`."""
    arguments = {"schema": SCHEMA_VERSION, **arguments}
    parameters = ", ".join(f"p_{name} => ${number}" for number, name in enumerate(arguments, 1))
    query = f"{prefix} SELECT knowledge_lifecycle.run_{step}_as_owner({parameters})::jsonb"
    return await db.fetchval(query, *arguments.values())


def items_on(pages):
    """Each item that `prepare` gave, with its event."""
    return [{"event": page["event"], **ItemRow(*item)._asdict()} for page in pages for item in page["items"]]


def claim(queue, size=10, lane=""):
    return queue.claim(size, lane, alone=False, retries_before=None)


def pages_in(plan):
    return sum(int(plan.partition(f"Shared {kind} Blocks: ")[2].split()[0]) for kind in ("Hit", "Read"))


async def work(db, step, **arguments):
    """Returns the step's rows and the pages that it read. A trial run, rolled back, has loaded the catalogs."""
    for query in ("", EXPLAIN):
        await db.execute("BEGIN")
        plan = await call_step(db, step, query, **arguments)
        await db.execute("ROLLBACK")
    return (await call_step(db, step, **arguments))["result"], pages_in(plan)
