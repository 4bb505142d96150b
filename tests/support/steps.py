"""The daemon's steps, called inside a test's own transaction."""

from reconciler.database.catalog import SCHEMA_VERSION


async def call_step(db, step, prefix="", **arguments):
    """Returns the reply: the step's rows as `result`, or a `sqlstate`."""
    arguments = {"schema": SCHEMA_VERSION, **arguments}
    parameters = ", ".join(f"p_{name} => ${number}" for number, name in enumerate(arguments, 1))
    query = f"{prefix} SELECT knowledge_lifecycle.run_{step}_as_owner({parameters})::jsonb"
    return await db.fetchval(query, *arguments.values())
