"""The host's triggers run inside our routines, and so find their tables through our routines' search_path."""

from reconciler.postgres.connection import Connection
from reconciler.schema.ddl import rolled_back
from reconciler.schema.hosts import SQL, HostSchema


async def schemas(connection: Connection, host: HostSchema, path: str | None = None) -> dict[str, bool]:
    """The host's schemas in a path, or in the one that this login starts with, and whether each is safe to search."""
    async with rolled_back(connection):
        await connection.execute(
            """SELECT set_config(name, coalesce($1, reset_val), true) FROM pg_settings WHERE name = 'search_path'""",
            path,
        )
        rows = await connection.fetch((SQL / "engine/catalog/schemas.sql").read_text(), host.events_table)
    return {row["name"]: row["trusted"] for row in rows}


async def extend(connection: Connection, host: HostSchema) -> None:
    trusted = [name for name, safe in (await schemas(connection, host)).items() if safe]
    path = ", ".join(["pg_catalog", "knowledge_lifecycle", *trusted, "pg_temp"])
    routines = await connection.fetch(
        "SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace "
        "AND prosecdef"
    )
    for (routine,) in routines:
        await connection.execute(f"ALTER ROUTINE {routine} SET search_path = {path}")
