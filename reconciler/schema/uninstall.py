"""Removes all that `migrate` added."""

from functools import partial

from reconciler.errors import ReconcilerError
from reconciler.hosts import registry
from reconciler.hosts.protocol import Host
from reconciler.postgres.connection import Connection
from reconciler.schema import repair
from reconciler.schema.ddl import Say, between_host_writes, sole_migrator
from reconciler.schema.hosts import SQL


async def uninstall(dsn: str | None, say: Say, limit_seconds: float) -> None:
    async with sole_migrator(dsn, say, limit_seconds) as connection:
        if host := await registry.installed(connection):
            async with connection.transaction():
                await _refuse_if_needed(connection, host)
            farewell = await host.installer.farewell(connection)
            await between_host_writes(connection, say, partial(_drop_schema, connection, host))
            for line in ("The proofs of erasure were removed with the schema.", *farewell):
                say(line)
        # Also after an uninstall that was interrupted here.
        if host := await registry.recognize(connection):
            await repair.drop_indexes(connection, host.schema, keep=[])
        say("reconciler is uninstalled.")


async def _drop_schema(connection: Connection, host: Host) -> None:
    """All in one transaction, so that no delete slips in after the check, and a refusal changes nothing."""
    await host.installer.lock_out_deletes(connection)
    await _refuse_if_needed(connection, host)
    # Each trigger and index that calls a function of ours goes with it.
    await connection.execute("DROP SCHEMA knowledge_lifecycle CASCADE")


async def _refuse_if_needed(connection: Connection, host: Host) -> None:
    await host.installer.refuse_unfinished(connection)
    dependents = await connection.fetchval((SQL / "engine/checks/dependents.sql").read_text())
    if dependents:
        raise ReconcilerError(f"these use knowledge_lifecycle and would go with it; drop them first: {dependents}")
