"""The database's tables and columns, as its catalog describes them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.hosts.model.tables import Attribute, Condition, Table
from reconciler.postgres.connection import Connection
from reconciler.schema.hosts import SQL


@dataclass(eq=False)
class Relation:
    schema: str
    name: str
    sql: str
    # As pg_class.relkind has it.
    kind: str
    # In a schema of PostgreSQL's or in ours.
    internal: bool
    primary_key: list[str]
    parent: "Relation | None" = None
    children: list["Relation"] = field(default_factory=list)
    # Empty unless a model may name it.
    columns: dict[str, Attribute] = field(default_factory=dict)
    oid: int = 0
    # As Table has them, if it or one of its columns has been renamed.
    identity: str | None = None
    identities: dict[str, str] = field(default_factory=dict)
    # What the model says of it.
    deleted_when: Condition = ()

    @property
    def label(self) -> str:
        """As a model names it."""
        return self.name if self.schema == "public" else f"{self.schema}.{self.name}"

    @property
    def key(self) -> str | None:
        return self.primary_key[0] if len(self.primary_key) == 1 else None

    @property
    def table(self) -> Table:
        parts = tuple(sorted({each.sql for each in self.descendants()}))
        lasting = self.identity or self.sql, self.identities
        return Table(self.sql, parts, self.label, self.kind == "p", self.columns, *lasting, self.deleted_when)

    def descendants(self) -> Iterator["Relation"]:
        for child in self.children:
            yield child
            yield from child.descendants()


class ForeignKey(NamedTuple):
    # Both tables are written as Relation.sql is.
    source: str
    columns: list[str]
    target: str
    target_columns: list[str]
    cascades: bool
    # Whether it makes the delete of a row that is referred to fail.
    refuses: bool


async def read_foreign_keys(connection: Connection) -> list[ForeignKey]:
    return [ForeignKey(*row) for row in await connection.fetch((SQL / "model/catalog/foreign_keys.sql").read_text())]


async def read_relations(connection: Connection) -> list[Relation]:
    rows = await connection.fetch((SQL / "model/catalog/relations.sql").read_text())
    found = {
        row["oid"]: Relation(
            row["schema"], row["name"], row["sql"], row["kind"], row["internal"], row["primary_key"], oid=row["oid"]
        )
        for row in rows
    }
    for row in rows:
        for parent in row["parents"]:
            found[row["oid"]].parent = found[parent]
            found[parent].children.append(found[row["oid"]])
    wanted = [oid for oid, each in found.items() if each.kind in "rp" and not each.internal and not each.parent]
    for oid, name, *facts in await connection.fetch((SQL / "model/catalog/columns.sql").read_text(), wanted):
        found[oid].columns[name] = Attribute(name, *facts)
    return list(found.values())
