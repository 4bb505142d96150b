"""Bounded, read-only looks at the application's rows. They need nothing of ours in the database."""

import re
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from reconciler.hosts.model import conditions
from reconciler.hosts.model.names import Tables
from reconciler.hosts.model.relations import ForeignKey, Relation, read_foreign_keys, read_relations
from reconciler.hosts.model.sql import identifier, plain_items, plain_text_of
from reconciler.hosts.model.tables import Condition, Field, Table, Template, fields, list_in
from reconciler.postgres.connection import Connection
from reconciler.postgres.long_reads import without_time_limits
from reconciler.schema.ddl import rolled_back

ROWS = 200
STATEMENT_SECONDS = 10
OUT_OF_TIME = "the time ran out (see --timeout)"

_PAGES = 300
_VALUE_CHARACTERS = 200_000
_SAMPLE_CHARACTERS = 4_000_000
# A cast to the column's type would fail on a value of another form.
_FORMS = {
    "uuid": (re.compile(r"(?:[0-9A-Fa-f]{4}-?){7}[0-9A-Fa-f]{4}"), "uuid"),
    "integer": (re.compile(r"-?[0-9]{1,18}"), "bigint"),
}
_CAUSES = {
    "42501": "this login may not read every row",
    "55P03": "another transaction has locked it",
    "57014": "the query took too long",
    "22P02": "it holds text that is not valid JSON",
    "22P05": "it holds JSON that PostgreSQL cannot decode",
}


class Sampler:
    """A query that fails gives None and an entry in `skipped`, so that one table cannot spoil the whole look."""

    def __init__(self, connection: Connection, tables: Tables, keys: list[ForeignKey], seconds: float) -> None:
        self.tables = tables
        self.foreign_keys = keys
        # What was not examined, with the cause.
        self.skipped: dict[str, str] = {}
        self.connection = connection
        self._deadline = time.monotonic() + seconds
        self._percents: dict[Relation, float | None] = {}

    def relation(self, table: Table) -> Relation:
        return next(each for each in self.tables.usable if each.sql == table.sql)

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    async def rows(
        self, relation: Relation, wanted: Sequence[Field], limit: int = ROWS, *, when: Condition = ()
    ) -> list[tuple[Any, ...]] | None:
        """The text of the fields, and of each item of a list, from live rows that meet `when` and have them all."""
        percent = await self.percent(relation)
        if percent is None:
            return None
        needed = ", ".join({identifier(field.column) for field in wanted})
        present = [f"{identifier(field.column)} IS NOT NULL" for field in wanted]
        order = ""
        if listed := list_in(wanted):
            present.append(f"""{identifier(listed.column)}::text COLLATE "C" NOT IN ('{{}}', '[]')""")
            # One long list must not fill the sample.
            order = "WHERE list.number <= $2 ORDER BY list.number LIMIT $2"
        present.append(conditions.live(relation.table, "", installed=False))
        present.append(conditions.met(relation.table, when, "", installed=False))
        texts = ", ".join(
            f"left({plain_text_of(relation.columns, field, 't.')}, {_VALUE_CHARACTERS})" for field in wanted
        )
        rows = await self.fetch(
            relation.label,
            f"""SELECT texts FROM (
                    SELECT texts, sum(length(texts::text)) OVER (ROWS UNBOUNDED PRECEDING) AS size FROM (
                        SELECT ARRAY[{texts}] AS texts FROM (
                            SELECT {needed} FROM {relation.sql} TABLESAMPLE SYSTEM ($1) REPEATABLE (0)
                            WHERE {" AND ".join(present)} ORDER BY md5(ctid::text) LIMIT $2
                        ) t, {plain_items(relation.columns, wanted, "t.")} {order} OFFSET 0
                    ) read
                ) sized WHERE size <= {_SAMPLE_CHARACTERS}""",
            *(percent, limit),
        )
        return None if rows is None else [tuple(row[0]) for row in rows]

    async def rendered(
        self, relation: Relation, templates: Sequence[Template], limit: int = ROWS, *, when: Condition = ()
    ) -> list[tuple[str, ...]] | None:
        """What the templates give for each sampled row to which they all apply, and for each item of its list."""
        wanted = [field for template in templates for field in fields(template)]
        rows = await self.rows(relation, wanted, limit=limit, when=when)
        if rows is None:
            return None
        by_field = (dict(zip(wanted, row, strict=True)) for row in rows if all(row))
        return [
            tuple("".join(part if isinstance(part, str) else row[part] for part in each) for each in templates)
            for row in by_field
        ]

    async def existing(
        self,
        relation: Relation,
        compared: Sequence[Field],
        values: Collection[tuple[str, ...]],
    ) -> set[tuple[str, ...]] | None:
        """Those of the values that some row has in these fields. This looks at the whole table."""
        values = {value for value in values if all(map(_storable, value))}
        tests = []
        for number, field in enumerate(compared):
            column, value = relation.columns[field.column], f"wanted.v{number}"
            text = plain_text_of(relation.columns, field, "t.")
            if form := _FORMS.get(column.kind):
                # Compared in the column's own type, so that its index serves.
                values = {value for value in values if form[0].fullmatch(value[number])}
                tests.append(f"t.{identifier(field.column)} = {value}::{form[1]}")
            elif column.type == "citext" and not field.keys:
                tests.append(f'lower({text} COLLATE "default") = lower({value})')
            else:
                tests.append(f"({text} COLLATE {column.collation or 'pg_catalog.default'}) = {value}")
        if not values:
            return set()
        arrays = ", ".join(f"${number + 1}::text[]" for number in range(len(compared)))
        names = ", ".join(f"v{number}" for number in range(len(compared)))
        rows = await self.fetch(
            relation.label,
            f"""SELECT * FROM unnest({arrays}) wanted ({names})
                WHERE EXISTS (SELECT FROM {relation.sql} t WHERE {" AND ".join(tests)})""",
            *zip(*values, strict=True),
        )
        return None if rows is None else {tuple(row) for row in rows}

    async def existing_keys(self, relation: Relation, values: Collection[str]) -> set[str]:
        assert relation.key
        found = await self.existing(relation, [Field(relation.key)], [(value,) for value in values])
        return {key for (key,) in found or ()}

    async def percent(self, relation: Relation) -> float | None:
        """From the size on disk, because a table that was never analyzed has no estimate of its rows."""
        if relation not in self._percents:
            rows = await self.fetch(
                relation.label,
                """SELECT sum(pg_relation_size(name::regclass))::float8 / current_setting('block_size')::int
                   FROM unnest($1::text[]) name""",
                [relation.sql, *relation.table.descendants],
            )
            self._percents[relation] = None if rows is None else 100 * _PAGES / max(rows[0][0] or 0, _PAGES)
        return self._percents[relation]

    async def fetch(self, label: str, query: str, *arguments: object) -> list[asyncpg.Record] | None:
        """`label` names the table that the query reads."""
        cause = OUT_OF_TIME
        if self.seconds_left > 0:
            try:
                # Rolling back frees the table's lock, for which a migration of the application may be waiting.
                async with rolled_back(self.connection):
                    milliseconds = max(1, int(1000 * min(self.seconds_left, STATEMENT_SECONDS)))
                    await self.connection.execute(f"SET LOCAL statement_timeout = {milliseconds}")
                    return await self.connection.fetch(query, *arguments)
            except asyncpg.PostgresError as error:
                cause = _CAUSES.get(error.sqlstate, f"the database reported SQLSTATE {error.sqlstate}")
        self.skipped.setdefault(label, cause)
        return None


@asynccontextmanager
async def sampling(connection: Connection, seconds: float) -> AsyncIterator[Sampler]:
    async with connection.transaction(isolation="read_committed", readonly=True):
        await connection.execute(without_time_limits(connection))
        # With row security off, a query fails where it would have left rows out.
        await connection.execute("SET LOCAL row_security = off; SET LOCAL lock_timeout = '1s'; SET LOCAL jit = off")
        tables = Tables(await read_relations(connection))
        yield Sampler(connection, tables, await read_foreign_keys(connection), seconds)


def _storable(text: str) -> bool:
    """Decoded JSON can hold characters that PostgreSQL's text cannot."""
    with suppress(UnicodeEncodeError):
        return b"\0" not in text.encode()
    return False
