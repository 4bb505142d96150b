"""Nodease's own tables, which `migrate` expects to find."""

from reconciler.postgres.connection import Connection
from reconciler.reasons import EventType
from reconciler.schema.hosts import SQL, HostSchema

NODEASE = HostSchema(
    "nodease",
    "public.knowledge_ingestion_outbox",
    "uuid",
    (EventType.DOCUMENT, EventType.KNOWLEDGE_BASE, EventType.VERSION),
)
HOST_SCHEMA = (SQL / "nodease/schema.sql").read_text()
HOST_TABLES = NODEASE.tables()


async def missing_host_tables(connection: Connection) -> list[str]:
    rows = await connection.fetch(
        "SELECT name FROM unnest($1::text[]) name WHERE to_regclass('public.' || name) IS NULL", HOST_TABLES
    )
    return [row["name"] for row in rows]
