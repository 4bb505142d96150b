"""Calling the daemon's steps from a test."""

from reconciler.database.catalog import SCHEMA_VERSION


async def call_step(db, step, prefix="", **arguments):
    """Runs in the caller's transaction. Returns the reply: the step's rows as `result`, or a `sqlstate`."""
    arguments = {"schema": SCHEMA_VERSION, **arguments}
    parameters = ", ".join(f"p_{name} => ${number}" for number, name in enumerate(arguments, 1))
    query = f"{prefix} SELECT knowledge_lifecycle.run_{step}_as_owner({parameters})::jsonb"
    return await db.fetchval(query, *arguments.values())


def claim(queue, size=10, lane=""):
    return queue.claim(size, lane, alone=False, retries_before=None)
