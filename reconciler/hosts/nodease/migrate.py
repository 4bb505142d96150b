"""Nodease's part in `migrate` and `uninstall`. Its audit rows and events are its own, and always stay."""

import asyncpg

from reconciler.errors import ReconcilerError
from reconciler.hosts.nodease.schema import HOST_SCHEMA, HOST_TABLES, NODEASE, missing_host_tables
from reconciler.postgres.connection import Connection
from reconciler.schema import catalog
from reconciler.schema.ddl import Say
from reconciler.schema.hosts import HostSchema
from reconciler.settings import Settings


async def plan(
    connection: Connection, settings: Settings, say: Say, model: str | None, create_tables: bool
) -> HostSchema:
    missing = await missing_host_tables(connection)
    if create_tables and missing == HOST_TABLES:
        await _require_empty(connection)
        try:
            await connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except asyncpg.PostgresError:
            raise ReconcilerError(
                "the host's schema needs pgvector: install it, and have a superuser run `CREATE EXTENSION vector`"
            ) from None
        say("Creating the host's reference tables")
        await connection.execute(HOST_SCHEMA)
    elif "knowledge_ingestion_outbox" in missing and not create_tables:
        raise ReconcilerError(
            "there is no model to install: pass --model FILE, which `reconciler model draft` starts for you. For "
            "Nodease, this database lacks the host's tables: check RECONCILER_DATABASE_URL, or see --with-host-schema."
        )
    elif missing:
        raise ReconcilerError(
            f"this database lacks the host's tables: {', '.join(missing)}. Check RECONCILER_DATABASE_URL; "
            "in an empty database, --with-host-schema creates them. For another application, pass --model FILE."
        )
    return NODEASE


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


async def review(connection: Connection, settings: Settings, say: Say, installed: HostSchema) -> None:
    """Its tables are known in advance."""


async def lock_out_deletes(connection: Connection) -> None:
    await connection.execute("LOCK public.knowledge_bases, public.documents")


async def refuse_unfinished(connection: Connection) -> None:
    await catalog.require_every_row(connection, ["knowledge_ingestion_outbox"])
    unfinished = await connection.fetchval(
        """SELECT count(*) FROM public.knowledge_ingestion_outbox
           WHERE status IN ('pending', 'leased', 'retry_scheduled', 'dead_lettered')
               AND event_type IN ('document.purge', 'knowledge_base.purge')"""
    )
    if unfinished:
        raise ReconcilerError(
            f"unfinished or dead purges: {unfinished}. Without the guards, their documents could come back. "
            "Let the daemon finish them; `reconciler status` says what they wait for."
        )


async def farewell(connection: Connection) -> list[str]:
    holds = await connection.fetchval("SELECT count(*) FROM knowledge_lifecycle.legal_holds")
    return [*([f"Legal holds that are no longer enforced: {holds}"] if holds else []), "Audit rows and events stay."]
