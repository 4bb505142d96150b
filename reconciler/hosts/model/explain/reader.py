"""Finds rows as the compiled rules do, but in plain SQL. A query serves many rows, since it may scan a table."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from reconciler.hosts.model import conditions, sql
from reconciler.hosts.model.comparisons import Comparison
from reconciler.hosts.model.explain.nodes import Row
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.tables import Field, Table, Template
from reconciler.postgres.connection import Connection

# So many rows of one query, and things of one explanation, are followed.
MOST = 50_000

_PAGE = 2000
_UUID = "^ *[{]?(?:[0-9A-Fa-f]{4}-?){7}[0-9A-Fa-f]{4}[}]? *$"
_NUMBER = "^ *[+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+) *$"
_FOLDS = {
    "uuid": f"CASE WHEN @ ~ '{_UUID}' THEN translate(@, ' {{}}', '')::uuid::text ELSE @ END",
    "number": f"CASE WHEN length(@) <= 1000 AND @ ~ '{_NUMBER}' THEN trim_scale(@::numeric)::text ELSE @ END",
    "case": 'lower(@ COLLATE "default")',
}
_TYPED = {"uuid": (_UUID, "uuid"), "integer": ("^-?[0-9]{1,18}$", "bigint")}
_AMONG = "unnest($1::oid[], $2::text[]::tid[]) WITH ORDINALITY l (relation, place, number)"
_NOT_AMONG = "(t.tableoid, t.ctid) NOT IN (SELECT * FROM unnest($1::oid[], $2::text[]::tid[]))"

Values = tuple[str, ...]


class Compared(NamedTuple):
    """What a row must render, and how that is compared with a value."""

    template: Template
    comparison: Comparison


class Key(NamedTuple):
    """A foreign key. `action` is its pg_constraint.confdeltype, and `refers` says that `t` refers to `p`."""

    source: Table
    target: Table
    action: str
    columns: list[str]
    refers: str

    @property
    def label(self) -> str:
        return f"{self.source.label}.{', '.join(self.columns)}"


def text(table: Table, template: Template) -> str:
    return sql.joined(template, lambda field: sql.plain_text_of(table.columns, field, "t."))


class Reader:
    def __init__(self, connection: Connection, relations: Iterable[Relation]) -> None:
        self._connection = connection
        self._keys = {each.sql: each.primary_key for each in relations}
        # False once a limit has left something out.
        self.complete = True

    async def read(self, rows: Sequence[Row], values: Sequence[str], parts: Template = ()) -> list[tuple[Row, Any]]:
        """These expressions for rows of one table, once for each item if there is a list among `parts`."""
        if not rows:
            return []
        table = rows[0].table
        found = await self._limited(
            f"""SELECT l.number, {", ".join(values)} FROM {_AMONG}, {_at(table, "t")},
                {sql.plain_items(table.columns, parts, "t.")} ORDER BY l.number, list.number""",
            *_places(rows),
        )
        return [(rows[number - 1], tuple(rest)) for number, *rest in found]

    async def find(
        self, table: Table, compared: Sequence[Compared], wanted: Collection[Values]
    ) -> dict[Values, list[Row]]:
        """All the rows that have each of these values."""
        return await self._matching(table, compared, list(wanted), [], "", "true")

    async def keepers(
        self, table: Table, compared: Sequence[Compared], wanted: Collection[Values], gone: Collection[Row]
    ) -> dict[Values, Row]:
        """For each of these values, one live row that has it and is not gone."""
        live = conditions.live(table, installed=False)
        found = await self._matching(table, compared, list(wanted), gone, "DISTINCT ON (w.number)", live)
        return {values: row for values, (row,) in found.items()}

    async def referrers(self, key: Key, rows: Sequence[Row]) -> list[tuple[Row, Row]]:
        """Each of these rows with each row that refers to it."""
        found = await self._limited(
            f"""SELECT l.number, {self._identity(key.source)} FROM {_AMONG}, {_at(key.target, "p")}, {key.source.sql} t
                WHERE {key.refers}""",
            *_places(rows),
        )
        return [(rows[number - 1], Row(key.source, *rest)) for number, *rest in found]

    async def scan(
        self, table: Table, template: Template, condition: str, argument: object, gone: Collection[Row]
    ) -> AsyncIterator[list[tuple[Row, str]]]:
        """Pages of what the live rows render. `condition` speaks of that as `v.text`, and of its argument as $3."""
        cursor = await self._connection.cursor(
            f"""SELECT v.text, {self._identity(table)}
                FROM {table.sql} t, {sql.plain_items(table.columns, template, "t.", kept=True)},
                    LATERAL (SELECT {text(table, template)} COLLATE "C") v (text)
                WHERE v.text IS NOT NULL AND {conditions.live(table, installed=False)} AND {_NOT_AMONG}
                    AND ({condition})""",
            *_places([row for row in gone if row.table == table]),
            argument,
        )
        while page := await cursor.fetch(_PAGE):
            yield [(Row(table, *rest), value) for value, *rest in page]

    async def _matching(
        self,
        table: Table,
        compared: Sequence[Compared],
        wanted: list[Values],
        gone: Collection[Row],
        distinct: str,
        condition: str,
    ) -> dict[Values, list[Row]]:
        found: defaultdict[Values, list[Row]] = defaultdict(list)
        if not wanted:
            return {}
        numbers = range(len(compared))
        parts = [part for each in compared for part in each.template]
        rows = await self._limited(
            f"""SELECT {distinct} w.number, {self._identity(table)}
                FROM unnest({", ".join(f"${n + 3}::text[]" for n in numbers)})
                    WITH ORDINALITY w ({"".join(f"v{n}, " for n in numbers)}number),
                    {table.sql} t, {sql.plain_items(table.columns, parts, "t.", kept=True)}
                WHERE {" AND ".join(_equal(table, each, f"w.v{n}") for n, each in enumerate(compared))}
                    AND {condition} AND {_NOT_AMONG}""",
            *_places([row for row in gone if row.table == table]),
            *zip(*wanted, strict=True),
        )
        for number, *rest in rows:
            found[wanted[number - 1]].append(Row(table, *rest))
        return dict(found)

    async def _limited(self, query: str, *arguments: object) -> Sequence[Any]:
        rows = await self._connection.fetch(f"{query} LIMIT {MOST + 1}", *arguments)
        self.complete &= len(rows) <= MOST
        return rows[:MOST]

    def _identity(self, table: Table) -> str:
        columns = ", ".join(f"t.{sql.identifier(name)}" for name in self._keys[table.sql])
        return "t.tableoid, t.ctid::text, " + (f"concat_ws(', ', {columns})" if columns else "NULL::text")


def _places(rows: Sequence[Row]) -> tuple[list[int], list[str]]:
    return [row.relation for row in rows], [row.place for row in rows]


def _at(table: Table, alias: str) -> str:
    return f"""LATERAL (
        SELECT t.*, t.tableoid FROM {table.sql} t
        WHERE t.ctid = l.place AND t.tableoid = l.relation OFFSET 0) {alias}"""


def _equal(table: Table, compared: Compared, value: str) -> str:
    """In the column's own type where that means the same, so that its index serves."""
    template, comparison = compared

    def folded(each: str) -> str:
        for name, fold in _FOLDS.items():
            if name in comparison.folds:
                each = fold.replace("@", f'({each} COLLATE "C")')
        return f"({each})"

    field = template[0] if len(template) == 1 else None
    if isinstance(field, Field) and field == Field(field.column):
        column, name = table.columns[field.column], f"t.{sql.identifier(field.column)}"
        if column.kind in _TYPED:
            form, type = _TYPED[column.kind]
            return f"{name} = CASE WHEN {folded(value)} ~ '{form}' THEN {folded(value)}::{type} END"
        if column.type in ("text", "varchar") and comparison == Comparison():
            return f"{name} = {value}"
    return f"{comparison.collated(folded(text(table, template)))} = {comparison.collated(folded(value))}"
