"""A schema-only dump has our tables without their rows, so not even their version is known."""

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import Connection, DatabaseError
from reconciler.schema.hosts import SQL

# to_regclass() would need a right on the schema, and any login can ask.
_VERSION_SOURCE = """
SELECT CASE WHEN has_table_privilege(c.oid, 'SELECT') THEN 'schema_version'
    WHEN has_function_privilege(p.oid, 'EXECUTE') THEN 'installed_version()' END
FROM pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'schema_version'
LEFT JOIN pg_proc p ON p.pronamespace = n.oid AND p.proname = 'installed_version'
WHERE n.nspname = 'knowledge_lifecycle' AND has_schema_privilege(n.oid, 'USAGE')"""


async def is_hollow(connection: Connection) -> bool:
    source = await connection.fetchval(_VERSION_SOURCE)
    return bool(source) and await connection.fetchval(f"SELECT version FROM knowledge_lifecycle.{source}") is None


async def refuse(connection: Connection) -> None:
    if await is_hollow(connection):
        raise DatabaseError(
            "KL425", "reconciler's tables are empty, as in a schema-only dump: run `reconciler migrate`"
        )


async def drop(connection: Connection) -> None:
    """Makes room for a new installation, in the transaction that installs it."""
    # An installation in use has a row in this table too.
    if await connection.fetchval("SELECT to_regclass('knowledge_lifecycle.installed_definitions')") and (
        await connection.fetchval("SELECT EXISTS (SELECT FROM knowledge_lifecycle.installed_definitions)")
    ):
        raise ReconcilerError(
            "the table knowledge_lifecycle.schema_version is empty, although others have rows: "
            "restore it from the same backup as those. Nothing changed."
        )
    if dependents := await connection.fetchval((SQL / "engine/checks/dependents.sql").read_text()):
        raise ReconcilerError(f"the empty schema must be replaced, and these use it; drop them first: {dependents}")
    await connection.execute("DROP SCHEMA knowledge_lifecycle CASCADE")
