"""One rule for every change of a routine: each of ours that is no longer defined is dropped.

A routine with other parameters or another result counts as another routine. Old triggers, old indexes and calls in
flight may still use the old one, so it only steps aside at first, and is dropped when the rest of `migrate` is done.
"""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from reconciler.postgres.connection import Connection
from reconciler.schema import drift
from reconciler.schema.ddl import Say, rolled_back
from reconciler.schema.hosts import HostSchema

# How the signature of a routine begins while it has stepped aside.
ASIDE = "knowledge_lifecycle.retired_"
_OURS = "pronamespace = 'knowledge_lifecycle'::regnamespace AND prokind IN ('f', 'p')"


async def define(connection: Connection, host: HostSchema) -> None:
    # Functions refer to each other, in no order of files.
    await connection.execute("SET LOCAL check_function_bodies = off")
    for functions in host.read("functions/**/*.sql"):
        await connection.execute(functions)
    await host.install(connection)
    await connection.execute("SELECT knowledge_lifecycle.create_entries()")


async def undefined(connection: Connection, host: HostSchema) -> list[int]:
    """The oids of those that define() would not make. A trial tells, since some routines are generated."""
    if not (present := await drift.actual(connection, "routine")):
        return []
    async with rolled_back(connection):
        await _step_aside(connection, await _oids(connection, present))
        await define(connection, host)
        defined = await drift.actual(connection, "routine")
    return await _oids(connection, present.keys() - defined.keys())


@asynccontextmanager
async def aside(connection: Connection, oids: list[int]) -> AsyncIterator[None]:
    """Afterwards each gets its name back, unless a call could then mean either it or its successor."""
    names = await _step_aside(connection, oids)
    yield
    await _execute_each(
        connection,
        f"""SELECT format('ALTER ROUTINE %s RENAME TO %I', old.oid::regprocedure, was.name)
            FROM unnest($1::oid[], $2::name[]) was (oid, name) JOIN pg_proc old USING (oid)
            WHERE old.proname <> was.name AND NOT EXISTS (
                SELECT FROM pg_proc new WHERE {_OURS} AND new.proname = was.name
                    AND new.pronargs - new.pronargdefaults <= old.pronargs
                    AND old.pronargs - old.pronargdefaults <= new.pronargs)
            UNION ALL
            -- Every writer of a table runs the functions in its indexes.
            SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', refobjid::regprocedure) FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_proc'::regclass AND refobjid = ANY ($1)
                AND objid IN (SELECT indexrelid FROM pg_index)
            ORDER BY 1 DESC""",
        *(list(names), list(names.values())),
    )


async def drop(connection: Connection, say: Say, oids: list[int]) -> None:
    rows = await connection.fetch(
        """SELECT p.oid::regprocedure::text, (
               SELECT min(pg_describe_object(d.classid, d.objid, 0)) FROM pg_depend d
               WHERE d.refclassid = p.tableoid AND d.refobjid = p.oid
                   AND NOT (d.classid = p.tableoid AND d.objid = ANY ($1)))
           FROM pg_proc p WHERE p.oid = ANY ($1)""",
        oids,
    )
    for name, user in rows:
        if user:
            say(f"warning: {name} is no longer part of reconciler, and stays because {ascii(user)[1:-1]} uses it.")
    if unused := [name for name, user in rows if not user]:
        await connection.execute(f"DROP ROUTINE {', '.join(unused)}")


async def _oids(connection: Connection, keys: Collection[drift.Key]) -> list[int]:
    query = "SELECT ARRAY(SELECT name::regprocedure::oid FROM unnest($1::text[]) name)"
    return list(await connection.fetchval(query, [key.name for key in keys]))


async def _step_aside(connection: Connection, oids: list[int]) -> dict[int, str]:
    """Triggers and indexes follow a rename, and it locks no table. Returns the names that they had."""
    rows = await connection.fetch("SELECT oid, proname FROM pg_proc WHERE oid = ANY ($1)", oids)
    await _execute_each(
        connection,
        """SELECT format('ALTER ROUTINE %s RENAME TO %I', oid::regprocedure, 'retired_' || oid)
           FROM pg_proc WHERE oid = ANY ($1) AND proname <> 'retired_' || oid""",
        oids,
    )
    return {row["oid"]: row["proname"] for row in rows}


async def _execute_each(connection: Connection, query: str, *arguments: object) -> None:
    if statements := await connection.fetch(query, *arguments):
        await connection.execute(";".join(row[0] for row in statements))
