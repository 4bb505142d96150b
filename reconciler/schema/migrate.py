"""Installs or upgrades. Every step can be interrupted and repeated."""

from collections.abc import Awaitable, Callable
from functools import partial

import asyncpg

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import Connection
from reconciler.schema import catalog, drift, grants, repair, search_path
from reconciler.schema.catalog import SCHEMA_VERSION
from reconciler.schema.ddl import Report, between_host_writes, sole_migrator
from reconciler.schema.hosts import NODEASE, Host


async def migrate(
    dsn: str | None,
    report: Report,
    *,
    with_host_schema: bool = False,
    limit_seconds: float = 3600,
    host: Host = NODEASE,
    choose_host: Callable[[Connection], Awaitable[Host]] | None = None,
) -> Host | None:
    """Returns the host that it installed. `choose_host` replaces `host`, and is asked once no other migrate runs."""
    async with sole_migrator(dsn, report, limit_seconds) as connection:
        if connection.get_server_version().major < 14:
            raise ReconcilerError("reconciler needs PostgreSQL 14 or later")
        installed = await catalog.installed(connection)
        if installed.version > SCHEMA_VERSION:
            if installed.oldest_served > SCHEMA_VERSION:
                raise ReconcilerError(
                    f"the schema is at version {installed.version}, which no longer serves this release: "
                    "upgrade reconciler"
                )
            report(f"The schema is at version {installed.version}, newer than this release. Nothing changed.")
            return None
        host = await choose_host(connection) if choose_host else host
        if (present := await catalog.installed_host(connection)) and present.folder != host.folder:
            raise ReconcilerError(
                f"a database has one host, and this one's is {'Nodease' if present is NODEASE else 'a model'}. "
                "Nothing changed."
            )
        if host.tables():
            await _require_nodease(connection, report, with_host_schema)

        await between_host_writes(connection, report, partial(_install, connection, host, installed.version))
        await repair.triggers(connection, report, host)
        await repair.indexes(connection, report, host)
        await host.finish(connection, report)
        await connection.execute("UPDATE knowledge_lifecycle.schema_version SET ready_version = version")
        await repair.drop_retired(connection, report, host)
        report(f"The schema is at version {SCHEMA_VERSION}.")
    return host


async def _require_nodease(connection: Connection, report: Report, create: bool) -> None:
    missing = await catalog.missing_host_tables(connection)
    if create and missing == catalog.HOST_TABLES:
        await _require_empty(connection)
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
            "in an empty database, --with-host-schema creates them. For another application, pass --model FILE."
        )


async def _require_empty(connection: Connection) -> None:
    tables = await connection.fetchval(
        """SELECT count(*) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
           WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
               AND NOT EXISTS (
                   SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')"""
    )
    if tables:
        raise ReconcilerError(
            f"--with-host-schema is for an empty database, and this one has other tables or views ({tables}). "
            "Nothing changed. Check RECONCILER_DATABASE_URL."
        )


async def _install(connection: Connection, host: Host, installed_version: int) -> None:
    """Tables, functions and privileges change in one transaction, so a running daemon never sees a mix."""
    for version in range(installed_version + 1, SCHEMA_VERSION + 1):
        for migration in host.migrations(version):
            await connection.execute(migration)
        await connection.execute("UPDATE knowledge_lifecycle.schema_version SET version = $1", version)
    before = await drift.actual(connection, "routine")
    await repair.drop_reshaped_routines(connection, before)
    # Functions refer to each other, in no order of files.
    await connection.execute("SET LOCAL check_function_bodies = off")
    for functions in host.read("functions/**/*.sql"):
        await connection.execute(functions)
    await host.install(connection)
    await connection.execute("SELECT knowledge_lifecycle.create_entries()")
    await grants.reapply(connection)
    # These come last, so that they cover every routine.
    await search_path.extend(connection, host)
    await drift.record(connection, host)
    await repair.distrust_indexes(connection, before)
