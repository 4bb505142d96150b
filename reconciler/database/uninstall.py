"""Removes all that `migrate` added. Audit rows and events are the host's, and stay."""

from functools import partial

from reconciler.database import catalog, repair
from reconciler.database.connection import Connection
from reconciler.database.ddl import Report, between_host_writes, sole_migrator
from reconciler.database.hosts import NODEASE, SQL
from reconciler.errors import ReconcilerError


async def uninstall(dsn: str | None, report: Report, limit_seconds: float) -> None:
    async with sole_migrator(dsn, report, limit_seconds) as connection:
        if (await catalog.installed(connection)).version:
            async with connection.transaction():
                await _refuse_if_needed(connection)
            holds = await connection.fetchval("SELECT count(*) FROM knowledge_lifecycle.legal_holds")
            await between_host_writes(connection, report, partial(_drop_schema, connection))
            if holds:
                report(f"Legal holds that are no longer enforced: {holds}")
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
    dependents = await connection.fetchval((SQL / "nodease/checks/dependents.sql").read_text())
    if dependents:
        raise ReconcilerError(f"these use knowledge_lifecycle and would go with it; drop them first: {dependents}")
