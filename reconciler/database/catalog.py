"""What `migrate` installs, read from the SQL files, and how much of it a database has."""

import re
from dataclasses import dataclass

from reconciler.database.connection import Connection
from reconciler.database.hosts import NODEASE, SQL

MIGRATIONS = {int(path.name[:4]): path for path in sorted(SQL.glob("migrations/*.sql"))}
SCHEMA_VERSION = max(MIGRATIONS)


@dataclass(frozen=True)
class Definition:
    name: str
    table: str
    statement: str


def _definitions(file: str) -> list[Definition]:
    pattern = r"^CREATE (?:INDEX CONCURRENTLY|OR REPLACE TRIGGER) (\w+)\s.*?\bON (\w+\.\w+).*?;$"
    found = re.finditer(pattern, "".join(NODEASE.read(file)), re.MULTILINE | re.DOTALL)
    return [Definition(match[1], match[2], match[0]) for match in found]


INDEXES = _definitions("indexes.sql")
TRIGGERS = _definitions("triggers.sql")
HOST_SCHEMA = (SQL / "nodease/schema.sql").read_text()
HOST_TABLES: list[str] = re.findall(r"^CREATE TABLE (\w+)", HOST_SCHEMA, re.MULTILINE)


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
    (row,) = await connection.fetch(f"SELECT version, ready_version, oldest_served FROM knowledge_lifecycle.{source}")
    return Installed(*row)


async def missing_host_tables(connection: Connection) -> list[str]:
    rows = await connection.fetch(
        "SELECT name FROM unnest($1::text[]) name WHERE to_regclass('public.' || name) IS NULL", HOST_TABLES
    )
    return [row["name"] for row in rows]


async def broken_indexes(connection: Connection) -> list[Definition]:
    """Those that are missing or invalid."""
    valid = await connection.fetchval(
        """SELECT ARRAY(SELECT c.relname::text FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
           WHERE i.indisvalid AND c.relnamespace = 'public'::regnamespace)"""
    )
    return [index for index in INDEXES if index.name not in valid]


async def broken_triggers(connection: Connection) -> list[Definition]:
    """Those that are missing or disabled."""
    enabled = await connection.fetchval(
        """SELECT ARRAY(SELECT t.tgname::text FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
           WHERE t.tgenabled IN ('O', 'A') AND p.pronamespace::regnamespace::text = 'knowledge_lifecycle')"""
    )
    return [trigger for trigger in TRIGGERS if trigger.name not in enabled]
