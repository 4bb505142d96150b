"""What logical replication means for an installation."""

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import Connection
from reconciler.text import printable


async def publications_of_all_tables(connection: Connection) -> list[str]:
    rows = await connection.fetch("SELECT pubname FROM pg_publication WHERE puballtables ORDER BY 1")
    return [name for (name,) in rows]


async def refuse_subscriber(connection: Connection) -> None:
    if table := await connection.fetchval(
        "SELECT min(name) FROM knowledge_lifecycle.host_tables() "
        "WHERE knowledge_lifecycle.is_subscribed(to_regclass(name))"
    ):
        raise ReconcilerError(
            f"this database is a logical replication subscriber for {printable(table)}, so it would capture no "
            "delete. Install reconciler where the application writes. Nothing changed."
        )
