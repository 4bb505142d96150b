"""Whether the application's triggers find their tables when they run inside our functions."""

from collections.abc import AsyncIterator

from reconciler.finding import Finding
from reconciler.postgres.connection import Connection
from reconciler.schema import search_path
from reconciler.schema.hosts import SQL, HostSchema

_PIN = "Give each such trigger's function a path of its own, with ALTER FUNCTION ... SET search_path"


async def examine(connection: Connection, host: HostSchema, tables: list[str]) -> AsyncIterator[Finding]:
    # `migrate` gives the same path to every routine that runs as the owner.
    path = await connection.fetchval(
        """SELECT s.option_value FROM pg_proc p, pg_options_to_table(p.proconfig) s
           WHERE p.pronamespace = 'knowledge_lifecycle'::regnamespace AND p.proname = 'installed_version'
               AND s.option_name = 'search_path'"""
    )
    ours = await search_path.schemas(connection, host, path or "")
    if unsafe := [name for name, trusted in ours.items() if not trusted]:
        detail = f"Other roles can now create objects in {unsafe}, which our functions have in their search_path."
        yield Finding("search_path", "warning", detail, "Revoke CREATE on it, or run `reconciler migrate`.")

    triggers = await connection.fetchval((SQL / "engine/checks/host_triggers.sql").read_text(), tables)
    if not triggers:
        return
    risk = f"The application's triggers {triggers} run with our functions' search_path"
    if lacking := [name for name in await search_path.schemas(connection, host) if name not in ours]:
        detail = f"{risk}, which lacks {lacking}. Deletes fail if one names a table there without its schema."
        fix = f"{_PIN}. Or let only the owner create objects in that schema, and run `reconciler migrate`."
        yield Finding("search_path", "warning", detail, fix)
    shadowed = await connection.fetchval(
        """SELECT array_agg(DISTINCT theirs.relname::text) FROM pg_class own JOIN pg_class theirs USING (relname)
           WHERE own.relnamespace = 'knowledge_lifecycle'::regnamespace AND own.relkind = 'r'
               AND theirs.relnamespace::regnamespace::text = ANY ($1)""",
        list(ours),
    )
    if shadowed:
        yield Finding("search_path", "warning", f"{risk}, in which {shadowed} means a table of ours.", f"{_PIN}.")
