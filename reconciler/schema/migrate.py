"""Installs or upgrades. Every step can be interrupted and repeated."""

from functools import partial

from reconciler.errors import ReconcilerError
from reconciler.hosts import registry
from reconciler.postgres.connection import Connection, connect
from reconciler.schema import catalog, drift, grants, hollow, owner, repair, replication, routines, search_path
from reconciler.schema.catalog import SCHEMA_VERSION
from reconciler.schema.ddl import Say, between_host_writes, sole_migrator
from reconciler.schema.hosts import HostSchema
from reconciler.settings import Settings


async def migrate(
    settings: Settings,
    say: Say,
    model: str | None = None,
    *,
    with_host_schema: bool = False,
    limit_seconds: float = 3600,
) -> None:
    """Installs the model, which is given as text. With none, the database keeps its host."""
    async with sole_migrator(settings.dsn, say, limit_seconds) as connection:
        if connection.get_server_version().major < 14:
            raise ReconcilerError("reconciler needs PostgreSQL 14 or later")
        await owner.require_membership(connection)
        installed = await catalog.installed(connection)
        if installed.version > SCHEMA_VERSION:
            if installed.oldest_served > SCHEMA_VERSION:
                raise ReconcilerError(
                    f"the schema is at version {installed.version}, which no longer serves this release: "
                    "upgrade reconciler"
                )
            say(f"The schema is at version {installed.version}, newer than this release. Nothing changed.")
            return
        host = await registry.to_install(connection, with_model=model is not None)
        registry.require_event_types(host, settings)
        schema = await host.installer.plan(connection, settings, say, model, with_host_schema)
        install = partial(_install, connection, schema, installed.version, new_model=model is not None)
        retired = await between_host_writes(connection, say, install)
        await repair.triggers(connection, say, schema)
        await repair.indexes(connection, say, schema)
        await schema.finish(connection, say)
        await connection.execute("UPDATE knowledge_lifecycle.schema_version SET ready_version = version")
        await repair.drop_retired(connection, say, schema)
        await routines.drop(connection, say, retired)
        say(f"The schema is at version {SCHEMA_VERSION}.")
    async with connect(settings.dsn, limit_seconds) as connection:
        await host.installer.review(connection, settings, say, schema)


async def _install(connection: Connection, host: HostSchema, installed_version: int, *, new_model: bool) -> list[int]:
    """Tables, functions and privileges change in one transaction, so a running daemon never sees a mix.

    Returns the routines that are left to drop.
    """
    if await hollow.is_hollow(connection):
        await hollow.drop(connection)
    for version in range(installed_version + 1, SCHEMA_VERSION + 1):
        for migration in host.migrations(version):
            # The driver fails on a text that has only comments.
            await connection.execute(f"SELECT; {migration}")
        await connection.execute("UPDATE knowledge_lifecycle.schema_version SET version = $1", version)
    before = await drift.actual(connection, "routine")
    retired = await routines.undefined(connection, host)
    async with routines.aside(connection, retired):
        await routines.define(connection, host)
        if new_model or not installed_version:
            await replication.refuse_subscriber(connection)
        await owner.hand_over(connection)
        await grants.reapply(connection)
        await search_path.extend(connection, host)
        after = await drift.actual(connection, "routine")
        defined = {key: state for key, state in after.items() if not key.name.startswith(routines.ASIDE)}
        await drift.record(connection, host, defined)
    await repair.distrust_indexes(connection, before)
    return retired
