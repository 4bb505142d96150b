"""What `migrate` installs, and which version of it a database has."""

from dataclasses import dataclass

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import Connection
from reconciler.schema import drift
from reconciler.schema.hosts import SQL

MIGRATIONS = {int(path.name[:4]): path for path in sorted(SQL.glob("migrations/*.sql"))}
SCHEMA_VERSION = max(MIGRATIONS)


@dataclass(frozen=True)
class Installed:
    version: int = 0
    ready_version: int = 0
    oldest_served: int = 0


async def installed(connection: Connection) -> Installed:
    if not await connection.fetchval("SELECT to_regclass('knowledge_lifecycle.schema_version') IS NOT NULL"):
        return Installed()
    readable = await connection.fetchval("SELECT has_table_privilege('knowledge_lifecycle.schema_version', 'SELECT')")
    # `migrate` must not depend on a function that it is about to restore.
    source = "schema_version" if readable else "installed_version()"
    row = await connection.fetchrow(f"SELECT version, ready_version, oldest_served FROM knowledge_lifecycle.{source}")
    return Installed(*row) if row and row["version"] is not None else Installed()


async def hidden_by_row_security(connection: Connection, tables: list[str]) -> list[str]:
    """Those of the host's tables of which this login may not see every row."""
    rows = await connection.fetch(
        """SELECT relname FROM pg_class
           WHERE relnamespace = 'public'::regnamespace AND relname = ANY ($1) AND row_security_active(oid)
           ORDER BY 1""",
        tables,
    )
    return [row["relname"] for row in rows]


async def require_every_row(connection: Connection, tables: list[str]) -> None:
    """For the rest of the transaction, a query fails rather than leave out rows."""
    await connection.execute("SET LOCAL row_security = off")
    if hidden := await hidden_by_row_security(connection, tables):
        raise ReconcilerError(
            f"row security may hide rows of {', '.join(hidden)} from this login, and they would pass for gone: "
            "use a login with BYPASSRLS"
        )


async def broken_routines(connection: Connection) -> list[str]:
    """The signatures of those that are missing or altered."""
    return [key.name for key in await drift.broken(connection, "routine", [])]
