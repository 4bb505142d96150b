"""Follows tables and columns through renames, by comparing the catalog with what the last `migrate` recorded."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from reconciler.hosts.model import sql
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.tables import Attribute
from reconciler.postgres.connection import Connection

New = TypeVar("New")
Old = TypeVar("Old")


@dataclass
class Recorded:
    """A table of the installed model."""

    # With the names that it had then.
    relation: Relation
    # The columns that the model used, and all of them by their numbers, with "" for one that was dropped.
    used: list[str]
    all_columns: list[str]
    # The table that has its capture triggers now.
    triggered: int | None
    # Whether any table has its name now.
    name_in_use: bool


async def read_recorded(connection: Connection) -> list[Recorded]:
    """Nothing if no model is installed, or if this login may not read it."""
    if not await can_read(connection, "model_tables"):
        return []
    triggered = await connection.fetch(
        """SELECT DISTINCT p.proname::text, t.tgrelid FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
           WHERE p.pronamespace = 'knowledge_lifecycle'::regnamespace
               AND t.tgrelid NOT IN (SELECT inhrelid FROM pg_inherits) AND t.tgnargs = 0"""
    )
    tables = {row["proname"]: row["tgrelid"] for row in triggered}
    result = []
    # As JSON, because an earlier schema lacks some of the columns.
    for text, (schema, name), in_use in await connection.fetch(
        "SELECT to_json(t), parse_ident(name), to_regclass(name) IS NOT NULL FROM knowledge_lifecycle.model_tables t"
    ):
        row = json.loads(text)
        relation = Relation(schema, name, row["name"], "r", False, [], oid=int(row["relation"]))
        relation.columns = {column: Attribute(column) for column in row["all_columns"] if column}
        relation.identity, relation.identities = row.get("identity") or row["name"], row.get("identities") or {}
        function = f"capture_{sql.digest(relation.identity)}"
        result.append(Recorded(relation, row["columns"], row["all_columns"], tables.get(function), in_use))
    return result


async def can_read(connection: Connection, table: str) -> bool:
    """For one of ours, which need not exist."""
    return bool(
        await connection.fetchval(
            """SELECT has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')
               FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
               WHERE n.nspname = 'knowledge_lifecycle' AND c.relname = $1""",
            table,
        )
    )


def follow(recorded: list[Recorded], used: Mapping[Relation, set[str]]) -> None:
    """Gives the tables and columns that the new model uses the identities that they had in the installed one."""
    # A restore gives every table another oid, but triggers stay on their tables.
    same_oids = all(each.triggered in (None, each.relation.oid) for each in recorded)
    pairs = pair(
        used,
        recorded,
        lambda new, old: new.oid == (old.triggered or (old.relation.oid if same_oids else None)),
        lambda new, old: new.sql == old.relation.sql,
        lambda new, old: not same_oids and not old.name_in_use and _has_same_shape(new, old),
    )
    taken = {str(old.relation.identity) for old in pairs.values()}
    for relation, columns in used.items():
        if old := pairs.get(relation):
            relation.identity = old.relation.identity
            relation.identities = _columns(relation, columns, old)
        else:
            relation.identity = unused(relation.sql, taken)


def _has_same_shape(relation: Relation, old: Recorded) -> bool:
    """Whether at least half of the columns have the name that they had in that place."""
    alike = sum(map(str.__eq__, relation.columns, old.relation.columns))
    return relation.oid == old.triggered or 2 * alike >= max(len(relation.columns), len(old.relation.columns))


def _columns(relation: Relation, used: set[str], old: Recorded) -> dict[str, str]:
    def is_renamed(new: str, former: str) -> bool:
        number = relation.columns[new].number
        if relation.oid == old.relation.oid:
            return old.all_columns[number - 1 : number] == [former]
        # A restore leaves the dropped columns out.
        restored = _has_same_shape(relation, old) and former not in relation.columns
        return restored and list(old.relation.columns)[number - 1 : number] == [former]

    pairs = pair(sorted(used), old.used, is_renamed, str.__eq__)
    known = {new: old.relation.identities.get(former, former) for new, former in pairs.items()}
    taken = set(known.values())
    found = {name: known.get(name) or unused(name, taken) for name in used}
    return {name: identity for name, identity in found.items() if identity != name}


def pair(new: Collection[New], old: list[Old], *tests: Callable[[New, Old], bool]) -> dict[New, Old]:
    """One to one, by each test in turn."""
    pairs: dict[New, Old] = {}
    left = list(old)
    for is_same in tests:
        for each in new:
            if each not in pairs and (found := next((one for one in left if is_same(each, one)), None)) is not None:
                pairs[each] = found
                left.remove(found)
    return pairs


def unused(name: str, taken: set[str]) -> str:
    """A name that a renamed table, column or store has left behind still stands for that one."""
    return next(each for number in count() if (each := f"{name} #{number}" if number else name) not in taken)
