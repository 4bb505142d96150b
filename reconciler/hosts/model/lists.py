"""The SQL that finds rows by an item of their lists, through a GIN index with entries for each item.

Both sides are generated functions. An index's expression cannot hold the query that goes through a list, and a GIN
index can be read only by a bitmap scan, which the daemon's steps forbid.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from reconciler.hosts.model import conditions, sql
from reconciler.hosts.model.tables import Field, Table, list_in

# Without fastupdate, no look-up has to read a pending list, and no write of the application's has to empty one.
INDEX = "USING gin (({})) WITH (fastupdate = off)"

_BY_INDEX = """STABLE SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET enable_bitmapscan = on
    SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan"""

# Each row that is found for a range has a locator in it. A row is read once, however many ranges lead to it.
# A part of a name's range can take 4,096 look-ups, so it is wanted only if some row has that name.
# A full join cannot be planned as a nested loop.
_IN_RANGES = """RETURN QUERY
    WITH ranges AS (
        SELECT r.*, left(key_digits(r.low), 16) AS name FROM unnest($1, $2) WITH ORDINALITY r (low, high, n)
    ), wanted AS MATERIALIZED (
        SELECT * FROM ranges r WHERE left(key_digits(r.low), 17) <> left(key_digits(r.high), 17) OR EXISTS (
            SELECT FROM (SELECT r.name OFFSET 0) p (entry), LATERAL (SELECT {rows} LIMIT 1) f)
    ), places AS (
        SELECT DISTINCT f.* FROM wanted r, LATERAL (
            SELECT f.* FROM prefixes_between(r.low, r.high) p (entry),
                LATERAL (SELECT t.tableoid, t.ctid {rows} LIMIT $3) f LIMIT $3) f (part, place)
    ), named AS MATERIALIZED (
        SELECT l.locator, locator_key(l.locator) AS key FROM places p, LATERAL (
            SELECT {locator} FROM {table} t, {items}
            WHERE t.tableoid = p.part AND t.ctid = p.place OFFSET 0) l (locator)
    ), paired AS MATERIALIZED (
        SELECT * FROM ranges r FULL JOIN named l ON r.name = left(key_digits(l.key), 16))
    SELECT f.n, f.locator COLLATE "default" FROM (
        SELECT p.n, p.locator, row_number() OVER (PARTITION BY p.n) AS rank
        FROM paired p WHERE p.key BETWEEN p.low AND p.high) f
    WHERE f.rank <= $3"""

_SAMPLE = """RETURN QUERY
    SELECT l.locator COLLATE "default"
    FROM (SELECT lpad(to_hex(n), 2, '0') FROM generate_series(0, 255) n ORDER BY random()) p (entry), LATERAL (
        SELECT {locator} FROM (SELECT * {rows} LIMIT $1) t, {items} WHERE {sampled} OFFSET 0) l (locator)
    WHERE l.locator <> ALL ($2) LIMIT $1"""


class Function(NamedTuple):
    """It is named after its definition, so an index that calls it never holds what another version computed."""

    kind: str
    parameters: str
    result: str
    options: str
    statement: str

    @property
    def name(self) -> str:
        return f"knowledge_lifecycle.{self.kind}_{sql.digest(*self)}"

    def create(self) -> str:
        body = sql.literal(f"#variable_conflict use_column\nBEGIN {self.statement}; END")
        return f"""CREATE OR REPLACE FUNCTION {self.name}({self.parameters}) RETURNS {self.result}
            LANGUAGE plpgsql {self.options} AS {body}"""


class Entries(NamedTuple):
    """What a live row has in an index. The function gets texts, so it does not depend on any column's name or type."""

    function: Function
    table: Table
    listed: Field
    others: Sequence[Field]

    def of(self, row: str) -> str:
        others = sql.array(sql.text_of(field, row) for field in self.others)
        listed = conditions.if_live(self.table, sql.list_of(self.listed, row, kept=True), row)
        return f'({self.function.name}({listed}, {others}) COLLATE "C")'


def entries(
    table: Table, reads: Sequence[Field], entry: Callable[[Callable[[Field], str]], str], spread: str = "{}"
) -> Entries:
    """`entry` gives an item's text from those of the fields, and `spread` turns the array of these into the entries."""
    listed = list_in(reads)
    assert listed
    others = [field for field in dict.fromkeys(reads) if not field.is_list]

    def text(field: Field) -> str:
        return sql.value_of(field, "") if field.is_list else f'($2[{others.index(field) + 1}] COLLATE "C")'

    each = f"array_remove(ARRAY(SELECT {entry(text)} FROM {sql.unnested('$1')}), NULL)"
    options = "IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off"
    # apply_host_grants() knows these by their kind.
    function = Function("entries", "text[], text[]", "text[]", options, f"RETURN {spread.format(each)}")
    return Entries(function, table, listed, others)


def _rows(indexed: Entries, entry: str) -> str:
    return f"FROM {indexed.table.sql} t WHERE {indexed.of('t.')} @> ARRAY[{entry}]"


def has_entry(indexed: Entries) -> Function:
    statement = f"RETURN EXISTS (SELECT {_rows(indexed, '$1')})"
    return Function("has_entry", "text", "boolean", f"STRICT {_BY_INDEX}", statement)


def rows_with_entry(indexed: Entries) -> Function:
    statement = f"RETURN QUERY SELECT t.tableoid, t.ctid {_rows(indexed, '$1')}"
    return Function("rows_with_entry", "text", "TABLE (relation oid, tuple tid)", f"STRICT {_BY_INDEX}", statement)


def locators(indexed: Entries, locator: str, sampled: str) -> tuple[Function, Function]:
    """For the two queries of lookups.Locators. `sampled` is a condition on `t`."""
    pieces = {
        "table": indexed.table.sql,
        "rows": _rows(indexed, "p.entry"),
        "items": sql.items([indexed.listed], "t.", kept=True),
        "locator": locator,
        "sampled": sampled,
    }
    in_ranges, sample = _IN_RANGES.format(**pieces), _SAMPLE.format(**pieces)
    return (
        Function("in_ranges", "uuid[], uuid[], integer", "TABLE (n bigint, locator text)", _BY_INDEX, in_ranges),
        Function("sample", "integer, text[]", "SETOF text", _BY_INDEX, sample),
    )
