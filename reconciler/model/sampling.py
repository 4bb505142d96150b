"""Bounded, read-only looks at the application's rows. They need nothing of ours in the database."""

import re
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from reconciler.database.connection import Connection
from reconciler.database.ddl import rolled_back
from reconciler.model.names import Tables
from reconciler.model.relations import ForeignKey, Relation, read_foreign_keys, read_relations
from reconciler.model.rules import Field, Template, fields
from reconciler.model.sql import identifier, literal, pattern

ROWS = 200
STATEMENT_SECONDS = 10
OUT_OF_TIME = "the time ran out (see --timeout)"

_PAGES = 300
_VALUE_CHARACTERS = 200_000
_SAMPLE_CHARACTERS = 4_000_000
# A value of another form cannot equal the column's text, and a cast to the column's type would fail on it.
_FORMS = {
    "uuid": (re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "uuid"),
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
        self._connection = connection
        self._deadline = time.monotonic() + seconds
        self._percents: dict[Relation, float | None] = {}

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    async def rows(
        self, relation: Relation, wanted: Sequence[Field], also: Sequence[Field] = (), limit: int = ROWS
    ) -> list[tuple[Any, ...]] | None:
        """The text of `wanted` and then of `also`, from rows in which no column of `wanted` is NULL."""
        percent = await self._percent(relation)
        if percent is None:
            return None
        needed = ", ".join({identifier(field.column) for field in (*wanted, *also)})
        present = " AND ".join(f"{identifier(field.column)} IS NOT NULL" for field in wanted)
        texts = ", ".join(f"left({_text(relation, field)}, {_VALUE_CHARACTERS})" for field in (*wanted, *also))
        rows = await self._fetch(
            relation,
            f"""SELECT texts FROM (
                    SELECT texts, sum(length(texts::text)) OVER (ROWS UNBOUNDED PRECEDING) AS size FROM (
                        SELECT ARRAY[{texts}] AS texts FROM (
                            SELECT {needed} FROM {relation.sql} TABLESAMPLE SYSTEM ($1) REPEATABLE (0)
                            WHERE {present} ORDER BY md5(ctid::text) LIMIT $2
                        ) chosen OFFSET 0
                    ) read
                ) sized WHERE size <= {_SAMPLE_CHARACTERS}""",
            *(percent, limit),
        )
        return None if rows is None else [tuple(row[0]) for row in rows]

    async def rendered(
        self, relation: Relation, templates: Sequence[Template], limit: int = ROWS
    ) -> list[tuple[str, ...]] | None:
        """What the templates give for each sampled row to which they all apply."""
        wanted = [field for template in templates for field in fields(template)]
        rows = await self.rows(relation, wanted, limit=limit)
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
        condition: str = "true",
    ) -> set[tuple[str, ...]] | None:
        """Those of the values that some row has in these fields. This looks at the whole table."""
        values = {value for value in values if all(map(_storable, value))}
        sides, arrays = [], []
        for number, field in enumerate(compared):
            if form := _FORMS.get(relation.columns[field.column].kind):
                # Compared in the column's own type, so that its index serves.
                values = {value for value in values if form[0].fullmatch(value[number])}
            sides.append(identifier(field.column) if form else _text(relation, field))
            arrays.append(f"${number + 1}::text[]::{form[1] if form else 'text'}[]")
        if not values:
            return set()
        rows = await self._fetch(
            relation,
            f"""SELECT DISTINCT {", ".join(_text(relation, field) for field in compared)} FROM {relation.sql}
                WHERE ({", ".join(sides)}) IN (SELECT * FROM unnest({", ".join(arrays)})) AND {condition}""",
            *zip(*values, strict=True),
        )
        return None if rows is None else {tuple(row) for row in rows}

    async def existing_keys(
        self, relation: Relation, values: Collection[str], where: Sequence[tuple[Field, Template]] = ()
    ) -> set[str]:
        """With a rule's `where`, only of rows whose values have the shape of its templates."""
        assert relation.key
        shapes = [f'{_text(relation, field)} COLLATE "C" ~ {pattern(template, {})}' for field, template in where]
        keys = [(value,) for value in values]
        found = await self.existing(relation, [Field(relation.key)], keys, " AND ".join(shapes) or "true")
        return {key for (key,) in found or ()}

    async def _percent(self, relation: Relation) -> float | None:
        """From the size on disk, because a table that was never analyzed has no estimate of its rows."""
        if relation not in self._percents:
            rows = await self._fetch(
                relation,
                """SELECT sum(pg_relation_size(name::regclass))::float8 / current_setting('block_size')::int
                   FROM unnest($1::text[]) name""",
                [relation.sql, *relation.table.descendants],
            )
            self._percents[relation] = None if rows is None else 100 * _PAGES / max(rows[0][0] or 0, _PAGES)
        return self._percents[relation]

    async def _fetch(self, relation: Relation, query: str, *arguments: object) -> list[asyncpg.Record] | None:
        cause = OUT_OF_TIME
        if self.seconds_left > 0:
            try:
                # Rolling back frees the table's lock, for which a migration of the application may be waiting.
                async with rolled_back(self._connection):
                    milliseconds = max(1, int(1000 * min(self.seconds_left, STATEMENT_SECONDS)))
                    await self._connection.execute(f"SET LOCAL statement_timeout = {milliseconds}")
                    return await self._connection.fetch(query, *arguments)
            except asyncpg.PostgresError as error:
                cause = _CAUSES.get(error.sqlstate, f"the database reported SQLSTATE {error.sqlstate}")
        self.skipped.setdefault(relation.label, cause)
        return None


@asynccontextmanager
async def sampling(connection: Connection, seconds: float) -> AsyncIterator[Sampler]:
    async with connection.transaction(isolation="read_committed", readonly=True):
        # With row security off, a query fails where it would have left rows out.
        await connection.execute("SET LOCAL row_security = off; SET LOCAL lock_timeout = '1s'; SET LOCAL jit = off")
        tables = Tables(await read_relations(connection))
        yield Sampler(connection, tables, await read_foreign_keys(connection), seconds)


def _storable(text: str) -> bool:
    """Decoded JSON can hold characters that PostgreSQL's text cannot."""
    with suppress(UnicodeEncodeError):
        return b"\0" not in text.encode()
    return False


def _text(relation: Relation, field: Field) -> str:
    """What `sql.text_of` gives, without our functions."""
    column, kind = identifier(field.column), relation.columns[field.column].kind
    if field.keys:
        if kind == "text":
            column = f"CASE WHEN {column}::text ~ '^[[:space:]]*[[{{]' THEN {column}::text::json END"
        text = f"({column} #>> ARRAY[{', '.join(map(literal, field.keys))}])"
    else:
        text = f"{column}::text"
    return f"""split_part({text} COLLATE "C", '/', -1)""" if field.basename else text
