"""Finds indexes, triggers and routines that are not as `migrate` made them.

PostgreSQL is the only parser. `migrate` records a hash of how the server prints each definition, and any session,
a read-only one too, can compare that with how the server prints it now.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import asyncpg

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import Connection
from reconciler.schema.ddl import rolled_back
from reconciler.schema.definitions import Definition
from reconciler.schema.hosts import SQL, HostSchema

Kind = Literal["index", "trigger", "routine"]

_SCRATCH = "knowledge_lifecycle.scratch"


class Key(NamedTuple):
    relation: str
    name: str


class State(NamedTuple):
    fingerprint: str
    usable: bool


async def actual(connection: Connection, kind: Kind) -> dict[Key, State]:
    async with rolled_back(connection):
        # These decide how names are printed.
        await connection.execute("SET LOCAL search_path = pg_catalog; SET LOCAL quote_all_identifiers = off")
        rows = await connection.fetch((SQL / f"engine/catalog/{kind}.sql").read_text())
    return {Key(row["relation"], row["name"]): State(_fingerprint(row), row["usable"]) for row in rows}


def _fingerprint(row: asyncpg.Record) -> str:
    """Without the object's name and table, so that a rehearsal's is the same."""
    definition = row["definition"].replace(f" ON {row['relation']} ", " ").replace(f" {row['name']} ", " ")
    return hashlib.sha256(definition.encode()).hexdigest()


async def recorded(connection: Connection, kind: Kind) -> dict[Key, State]:
    """Nothing if an earlier release installed the schema, or if this login has no grant."""
    # `migrate` must not depend on a function that it is about to restore, so the table comes first.
    source = await connection.fetchval(
        """SELECT CASE
               WHEN has_table_privilege(to_regclass(nspname || '.installed_definitions'), 'SELECT')
                   THEN 'installed_definitions'
               WHEN has_function_privilege(to_regprocedure(nspname || '.recorded_definitions()'), 'EXECUTE')
                   THEN 'recorded_definitions()' END
           FROM pg_namespace WHERE nspname = 'knowledge_lifecycle' AND has_schema_privilege(oid, 'USAGE')"""
    )
    if source is None:
        return {}
    rows = await connection.fetch(f"SELECT * FROM knowledge_lifecycle.{source} WHERE kind = $1 ORDER BY name", kind)
    return {Key(row["relation"], row["name"]): State(row["fingerprint"], not row["stale"]) for row in rows}


async def broken(connection: Connection, kind: Kind, defined: Sequence[Definition]) -> list[Key]:
    """Without a record, all that can be said of the defined objects is whether they are there and usable."""
    found = await actual(connection, kind)
    usable = {key: state for key, state in found.items() if state.usable}
    if expected := await recorded(connection, kind):
        return [key for key, state in expected.items() if usable.get(key) != state]
    return [key for each in defined if (key := Key(each.table, each.name)) not in usable]


async def record(connection: Connection, host: HostSchema, routines: dict[Key, State]) -> None:
    """Notes the routines, and the indexes and triggers as they should be."""
    expected: dict[Kind, dict[Key, State]] = {
        "routine": routines,
        "index": await _rehearse(connection, "index", host.indexes()),
        "trigger": await _rehearse(connection, "trigger", host.triggers()),
    }
    for kind, states in expected.items():
        stale = {key for key, state in (await recorded(connection, kind)).items() if not state.usable}
        await connection.execute("DELETE FROM knowledge_lifecycle.installed_definitions WHERE kind = $1", kind)
        await connection.executemany(
            "INSERT INTO knowledge_lifecycle.installed_definitions VALUES ($1, $2, $3, $4, $5)",
            [(kind, *key, state.fingerprint, key in stale) for key, state in states.items()],
        )


async def _rehearse(connection: Connection, kind: Kind, defined: Sequence[Definition]) -> dict[Key, State]:
    """Makes each object on an empty copy of its table, which takes no time and no lock that writers need."""
    states = {}
    for each in defined:
        copy = replace(each, name=f"{each.name}_")
        async with rolled_back(connection):
            try:
                await connection.execute(f"CREATE TABLE {_SCRATCH} (LIKE {each.table}); {copy.create_on(_SCRATCH)}")
            except asyncpg.UndefinedColumnError:
                raise ReconcilerError(f"{each.table} lacks a column that {each.name} needs: was it renamed?") from None
            states[Key(each.table, each.name)] = (await actual(connection, kind))[Key(_SCRATCH, copy.name)]
    return states
