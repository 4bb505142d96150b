"""Installs or upgrades. Every step can be interrupted and repeated."""

from functools import partial

import asyncpg

from reconciler.database import catalog, grants
from reconciler.database.catalog import SCHEMA_VERSION
from reconciler.database.connection import Connection
from reconciler.database.ddl import Report, between_host_writes, sole_migrator
from reconciler.database.hosts import NODEASE
from reconciler.errors import ReconcilerError


async def migrate(
    dsn: str | None, report: Report, *, with_host_schema: bool = False, limit_seconds: float = 3600
) -> None:
    async with sole_migrator(dsn, report, limit_seconds) as connection:
        await _require_host(connection, report, with_host_schema)
        installed = await catalog.installed(connection)
        if installed.version > SCHEMA_VERSION:
            if installed.oldest_served > SCHEMA_VERSION:
                raise ReconcilerError(
                    f"the schema is at version {installed.version}, which no longer serves this release: "
                    "upgrade reconciler"
                )
            report(f"The schema is at version {installed.version}, newer than this release. Nothing changed.")
            return

        await between_host_writes(connection, report, partial(_install, connection, installed.version))
        for trigger in await catalog.broken_triggers(connection):
            report(f"Creating trigger {trigger.name}")
            await between_host_writes(connection, report, partial(connection.execute, trigger.statement))
        for index in await catalog.broken_indexes(connection):
            report(f"Building index {index.name}")
            await connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS public.{index.name}")
            await connection.execute(index.statement)
        await connection.execute("UPDATE knowledge_lifecycle.schema_version SET ready_version = version")
        report(f"The schema is at version {SCHEMA_VERSION}.")


async def _require_host(connection: Connection, report: Report, create: bool) -> None:
    if connection.get_server_version().major < 14:
        raise ReconcilerError("reconciler needs PostgreSQL 14 or later")
    missing = await catalog.missing_host_tables(connection)
    if create and missing == catalog.HOST_TABLES:
        try:
            await connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except asyncpg.PostgresError:
            raise ReconcilerError(
                "the host's schema needs pgvector: install it, and have a superuser run `CREATE EXTENSION vector`"
            ) from None
        report("Creating the host's reference tables")
        await connection.execute(catalog.HOST_SCHEMA)
    elif missing:
        raise ReconcilerError(
            f"this database lacks the host's tables: {', '.join(missing)}. Check RECONCILER_DATABASE_URL; "
            "in an empty database, --with-host-schema creates them."
        )


async def _install(connection: Connection, installed_version: int) -> None:
    """Tables, functions and privileges change in one transaction, so a running daemon never sees a mix."""
    for version, path in catalog.MIGRATIONS.items():
        if version > installed_version:
            await connection.execute(path.read_text())
            await connection.execute("UPDATE knowledge_lifecycle.schema_version SET version = $1", version)
    # Functions refer to each other, in no order of files.
    await connection.execute("SET LOCAL check_function_bodies = off")
    for functions in NODEASE.read("functions/**/*.sql"):
        await connection.execute(functions)
    await grants.reapply(connection)
