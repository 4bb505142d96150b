"""Brings triggers and indexes in line with their definitions. The old one serves until the new one is in place."""

from functools import partial
from uuid import uuid4

from reconciler.postgres.connection import Connection
from reconciler.schema import drift
from reconciler.schema.ddl import Say, between_host_writes
from reconciler.schema.definitions import Index, Trigger
from reconciler.schema.drift import Key, State
from reconciler.schema.hosts import HostSchema


async def triggers(connection: Connection, say: Say, host: HostSchema) -> None:
    broken = await drift.broken(connection, "trigger", host.triggers())
    for trigger in host.triggers():
        if Key(trigger.table, trigger.name) in broken:
            say(f"Creating trigger {trigger.name}")
            await between_host_writes(connection, say, partial(_replace_trigger, connection, trigger))


async def _replace_trigger(connection: Connection, trigger: Trigger) -> None:
    # Only a constraint trigger cannot be replaced in place, and dropping one locks out readers too.
    constraint = "SELECT tgconstraint <> 0 FROM pg_trigger WHERE tgrelid = to_regclass($1) AND tgname = $2"
    if await connection.fetchval(constraint, trigger.table, trigger.name):
        await connection.execute(f"DROP TRIGGER {trigger.name} ON {trigger.table}")
    await connection.execute(trigger.create_on(trigger.table))


async def indexes(connection: Connection, say: Say, host: HostSchema) -> None:
    broken = await drift.broken(connection, "index", host.indexes())
    for index in host.indexes():
        if Key(index.table, index.name) in broken:
            say(f"Building index {index.name}")
            spare = _spare_name()
            await connection.execute(index.build_as(spare))
            await between_host_writes(connection, say, partial(_swap_index, connection, index, spare))


def _spare_name() -> str:
    """No definition has it, so drop_indexes() removes what is left under it, after an interruption too."""
    return f"ix_reconciler_spare_{uuid4().hex}"


async def _swap_index(connection: Connection, index: Index, built: str) -> None:
    schema = await connection.fetchval(
        "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass($1)", index.table
    )
    await connection.execute(
        f"""ALTER INDEX IF EXISTS {schema}.{index.name} RENAME TO {_spare_name()};
            ALTER INDEX {schema}.{built} RENAME TO {index.name}"""
    )
    await connection.execute(
        "UPDATE knowledge_lifecycle.installed_definitions SET stale = false WHERE kind = 'index' AND name = $1",
        index.name,
    )


async def distrust_indexes(connection: Connection, before: dict[Key, State]) -> None:
    """Marks those whose function has just changed. A look-up in one may miss a live row, so cleanup waits."""
    after = await drift.actual(connection, "routine")
    await connection.execute(
        """WITH RECURSIVE changed (id) AS (
               SELECT to_regprocedure(name)::oid FROM unnest($1::text[]) name
               UNION
               -- What an index calls names the functions that it calls in its turn with their schema.
               SELECT caller.oid FROM changed c JOIN pg_proc p ON p.oid = c.id JOIN pg_proc caller USING (pronamespace)
               WHERE caller.provolatile = 'i' AND strpos(caller.prosrc, 'knowledge_lifecycle.' || p.proname || '(') > 0
           ), marked AS (
               UPDATE knowledge_lifecycle.installed_definitions SET stale = true
               WHERE kind = 'index' AND name IN (
                   SELECT c.relname FROM pg_depend d JOIN pg_class c ON c.tableoid = d.classid AND c.oid = d.objid
                   WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid IN (TABLE changed))
               RETURNING true)
           UPDATE knowledge_lifecycle.schema_version SET ready_version = 0 WHERE EXISTS (SELECT FROM marked)""",
        [key.name for key, state in after.items() if before.get(key) != state],
    )


async def drop_retired(connection: Connection, say: Say, host: HostSchema) -> None:
    """Removes the triggers and indexes of ours that are no longer defined."""
    defined = host.triggers()
    strays = await connection.fetch(
        """SELECT format('DROP TRIGGER %I ON %s', t.tgname, t.tgrelid::regclass)
           FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
           WHERE starts_with(t.tgname, 'reconciler_') AND t.tgparentid = 0
               AND p.pronamespace = 'knowledge_lifecycle'::regnamespace
               AND (t.tgrelid, t.tgname) NOT IN (
                   SELECT to_regclass(relation), name FROM unnest($1::text[], $2::name[]) defined (relation, name))""",
        [trigger.table for trigger in defined],
        [trigger.name for trigger in defined],
    )
    for (statement,) in strays:
        await between_host_writes(connection, say, partial(connection.execute, statement))
    await drop_indexes(connection, host, keep=host.indexes())


async def drop_indexes(connection: Connection, host: HostSchema, keep: list[Index]) -> None:
    """Only in the schemas of the host's tables: another schema may hold someone's copy of them.

    A model's tables can be in any schema, and can leave it. Its indexes are known by the functions that they call.
    One that has become part of the application's partitioned index cannot be dropped by itself.
    """
    rows = await connection.fetch(
        """SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
           WHERE relkind = 'i' AND NOT relispartition
               AND starts_with(relname, 'ix_reconciler_') AND relname <> ALL ($2) AND (
               relnamespace IN (
                   SELECT relnamespace FROM pg_class, unnest($1::text[]) name WHERE oid = to_regclass(name))
               OR $3 AND oid IN (
                   SELECT d.objid FROM pg_depend d JOIN pg_proc p ON p.tableoid = d.refclassid AND p.oid = d.refobjid
                   WHERE d.classid = 'pg_class'::regclass
                       AND p.pronamespace = to_regnamespace('knowledge_lifecycle')))""",
        [index.table for index in host.indexes()],
        [index.name for index in keep],
        not host.tables(),
    )
    for (name,) in rows:
        await connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")
