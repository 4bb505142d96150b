"""Removes all that `migrate` added. Nodease's audit rows and events are its own, and stay."""

import time
from functools import partial

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import Connection
from reconciler.schema import catalog, repair
from reconciler.schema.ddl import Report, between_host_writes, sole_migrator
from reconciler.schema.hosts import MODEL, NODEASE, SQL

_LOCKING_SECONDS = 0.5
_PROOFS_ARE_GONE = "The proofs of erasure were removed with the schema."


async def uninstall(dsn: str | None, report: Report, limit_seconds: float) -> None:
    async with sole_migrator(dsn, report, limit_seconds) as connection:
        if await catalog.installed_host(connection) is MODEL:
            await _uninstall_model(connection, report)
            return
        if (await catalog.installed(connection)).version:
            async with connection.transaction():
                await _refuse_if_needed(connection)
            holds = await connection.fetchval("SELECT count(*) FROM knowledge_lifecycle.legal_holds")
            await between_host_writes(connection, report, partial(_drop_schema, connection))
            if holds:
                report(f"Legal holds that are no longer enforced: {holds}")
            report(_PROOFS_ARE_GONE)
        await repair.drop_indexes(connection, NODEASE, keep=[])
        report("reconciler is uninstalled. Audit rows and events stay.")


async def _drop_schema(connection: Connection) -> None:
    # Waits out deletes that are under way, and keeps new ones from slipping in after the check.
    await connection.execute("LOCK public.knowledge_bases, public.documents")
    await _refuse_if_needed(connection)
    # An index that calls a function of ours goes with it. Dropped any earlier, it would be lost to a refusal.
    await connection.execute("DROP SCHEMA knowledge_lifecycle CASCADE")


async def _refuse_if_needed(connection: Connection) -> None:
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
    await _refuse_dependents(connection)


async def _uninstall_model(connection: Connection, report: Report) -> None:
    await _refuse_if_model_needed(connection)
    holds, remembered = [
        await connection.fetchval(f"SELECT count(*) FROM knowledge_lifecycle.{name}")
        for name in ("cleanup_holds", "remembered")
    ]
    await between_host_writes(connection, report, partial(_drop_model, connection))
    if holds:
        report(f"Holds that are no longer enforced: {holds}")
    if remembered:
        report(f"Rows that only a mention kept, which now stay for good: {remembered}")
    report(_PROOFS_ARE_GONE)
    report("reconciler is uninstalled, with its events and history. The application's rows and files stay.")


async def _drop_model(connection: Connection) -> None:
    """All in one transaction, so that no delete is captured after the check, and a refusal changes nothing."""
    tables = await connection.fetch((SQL / "model/checks/attached_tables.sql").read_text())
    # The first table stays locked while we wait for the others, so the limit is for all of them together.
    deadline = time.monotonic() + _LOCKING_SECONDS
    for (table,) in tables:
        milliseconds = max(int((deadline - time.monotonic()) * 1000), 1)
        await connection.execute(f"SET LOCAL lock_timeout = {milliseconds}; LOCK ONLY {table}")
    await _refuse_if_model_needed(connection)
    # Every trigger and index of ours calls a function in it.
    await connection.execute("DROP SCHEMA knowledge_lifecycle CASCADE")


async def _refuse_if_model_needed(connection: Connection) -> None:
    # Each half has an index, since the application waits for the second of these counts.
    unfinished = await connection.fetchval(
        """SELECT count(*) FROM knowledge_lifecycle.cleanup_events e
           WHERE knowledge_lifecycle.is_queued(e) OR e.status IN ('leased', 'dead_lettered')"""
    )
    if unfinished:
        raise ReconcilerError(
            f"unfinished or dead events: {unfinished}. Nothing else records what their rows owned. "
            "Let the daemon finish them; `reconciler status` says what they wait for."
        )
    await _refuse_dependents(connection)


async def _refuse_dependents(connection: Connection) -> None:
    dependents = await connection.fetchval((SQL / "engine/checks/dependents.sql").read_text())
    if dependents:
        raise ReconcilerError(f"these use knowledge_lifecycle and would go with it; drop them first: {dependents}")
