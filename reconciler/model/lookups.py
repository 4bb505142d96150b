"""Conditions that find a table's rows through an index: one of the application's if it has it, or else one of ours."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from reconciler.database.definitions import Index
from reconciler.model import sql
from reconciler.model.rules import Field, Table, Template

# The types whose values are equal exactly when their texts are.
_EXACT_TYPES = ("text", "varchar", "uuid", "int2", "int4", "int8")
_LAST_ZEROS = sql.literal("[.]0+$|([.][0-9]*[1-9])0+$")
_FIRST_GROUP = sql.literal(r"\1")


class Layout(NamedTuple):
    """What the catalog says of a table."""

    oid: int
    # By their numbers. A dropped column has an empty name.
    columns: list[str]
    # Empty for a type that is not built in, and under a collation that takes different texts for equal.
    types: dict[str, str]
    # The tables that hold its rows: itself or its partitions.
    leaves: list[str]
    # The columns of each plain B-tree index, and whether it is unique.
    indexes: list[tuple[list[str], bool]]


@dataclass(frozen=True)
class ModelIndex(Index):
    purpose: str


class Lookups:
    def __init__(self, layouts: Mapping[Table, Layout]) -> None:
        self._layouts = layouts
        self.indexes: dict[str, ModelIndex] = {}

    def equal(self, table: Table, row: str, values: Mapping[Field | Template, str], purpose: str) -> str:
        """Each field or template equals its value. Ours hold hashes, since a B-tree refuses a long value."""
        texts = {
            key: partial(sql.text_of, key) if isinstance(key, Field) else partial(sql.rendered, key) for key in values
        }
        conditions = [f'{texts[key](row)} = {value} COLLATE "C"' for key, value in values.items()]
        plain = {
            key.column: value for key, value in values.items() if isinstance(key, Field) and key == Field(key.column)
        }
        if columns := self._indexed(table, set(plain), complete=len(plain) == len(values)):
            for column in columns:
                name = sql.identifier(column)
                conditions.append(f"{row}{name} = as_type_of({plain[column]}, (NULL::{table.sql}).{name})")
        else:
            self._need(table, sorted(_hash(text("")) for text in texts.values()), purpose)
            conditions += [f"{_hash(texts[key](row))} = {_hash(value)}" for key, value in values.items()]
        return " AND ".join(conditions)

    def refers_to(self, table: Table, row: str, column: str, target: Table, key: str, purpose: str) -> str:
        """The column holds the key of the row `t` of the target."""
        value = sql.text_of(Field(key), "t.")
        types = {self._layouts[table].types[column], self._layouts[target].types[key]}
        if types <= {*_EXACT_TYPES, "bpchar"} - {"uuid"} or types == {"uuid"}:
            # Out of a subquery, the collation yields to the column's, which its index has.
            return self.equal(table, row, {Field(column): f'(SELECT {value} COLLATE "default")'}, purpose)

        def folded(text: str) -> str:
            """Equal keys can differ in letter case, as citext and a UUID in a text do, or in their last zeros."""
            if "numeric" in types:
                text = f"regexp_replace({text}, {_LAST_ZEROS}, {_FIRST_GROUP})"
            return f'(lower({text} COLLATE "default") COLLATE "C")'

        self._need(table, [_hash(folded(sql.text_of(Field(column), "")))], purpose)
        link = folded(sql.text_of(Field(column), row))
        return f"{link} = {folded(value)} AND {_hash(link)} = {_hash(folded(value))}"

    def by_locator(self, table: Table, at: Template, purpose: str) -> str:
        """Returns the expression that gives the locator of the row `t`."""
        self._need(table, [f"knowledge_lifecycle.locator_key({sql.locator(at, '')})"], purpose)
        return sql.locator(at, "t.")

    def _indexed(self, table: Table, wanted: set[str], *, complete: bool) -> list[str]:
        """The columns through which an index of the application's leads to the wanted rows and no others."""
        layout = self._layouts[table]
        for columns, unique in layout.indexes:
            leading = columns[: len(wanted)]
            serves = (unique and wanted.issuperset(columns)) or (complete and set(leading) == wanted)
            if serves and all(layout.types[column] in _EXACT_TYPES for column in leading):
                return leading
        return []

    def _need(self, table: Table, expressions: list[str], purpose: str) -> None:
        definition = f"({', '.join(f'({expression})' for expression in expressions)})"
        for leaf in self._layouts[table].leaves:
            name = f"ix_reconciler_{sql.digest(leaf, definition)}"
            self.indexes.setdefault(name, ModelIndex(name, leaf, definition, purpose))


def _hash(text: str) -> str:
    return f'hashtextextended({text} COLLATE "C", 0)'
