"""Conditions that find a table's rows through an index: one of the application's if it has it, or else one of ours."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from hashlib import md5
from typing import NamedTuple

from reconciler.hosts.model import comparisons, conditions, lists, sql
from reconciler.hosts.model.comparisons import EXACT, Comparison
from reconciler.hosts.model.tables import Condition, Field, Table, Template, fields, list_in
from reconciler.schema.definitions import Index

# The types whose values are equal exactly when their texts are.
_EXACT_TYPES = ("text", "varchar", "uuid", "int2", "int4", "int8")
# It bounds the search for rows that meet a rare condition.
_READ_PER_SAMPLED = 20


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


class Wanted(NamedTuple):
    value: str
    comparison: Comparison = EXACT


class Found(NamedTuple):
    """Whether there are such rows, and a query for their `tableoid` and `ctid`."""

    exists: str
    rows: str


class Locators(NamedTuple):
    """How a template's locators are found."""

    # The locator of the row `t`, or of the current item of its list.
    locator: str
    # A query for the live ones whose keys lie in the ranges from $1 to $2, each after the number of its range. It gives
    # all of a range, or else $3.
    in_ranges: str
    # A query for up to $1 live ones from a random place, none of which is among $2.
    sample: str


class Lookups:
    def __init__(self, layouts: Mapping[Table, Layout]) -> None:
        self._layouts = layouts
        self.indexes: dict[str, ModelIndex] = {}
        # The leading columns of the application's indexes on which the conditions rely.
        self.borrowed: dict[Table, set[tuple[str, ...]]] = {table: set() for table in layouts}
        # The definitions of ours, which each new partition needs too.
        self.definitions: dict[Table, set[str]] = {table: set() for table in layouts}
        # What the look-ups in lists call.
        self.functions: set[lists.Function] = set()

    def equal(
        self, table: Table, row: str, values: Mapping[Field | Template, Wanted], purpose: str, *, live: bool = False
    ) -> str:
        """Each field or template equals its value. Ours hold hashes, since a B-tree refuses a long value.

        With `live`, rows that count as deleted are left out. Only a unique index of the application's can then serve.
        """
        live = live and bool(table.deleted_when)

        def hashed(key: Field | Template, row: str) -> str:
            value = _hash(text(key, row))
            return conditions.if_live(table, value, row) if live and key == next(iter(values)) else value

        def text(key: Field | Template, row: str) -> str:
            comparison = values[key].comparison
            if isinstance(key, Field):
                return comparison.collated(comparisons.folded_text(table, key, row, comparison))
            return comparison.collated(comparison.fold(sql.rendered(key, row)))

        folded = {key: comparison.fold(value) for key, (value, comparison) in values.items()}
        # As a subquery, a value is computed once and not for each row that it is compared with.
        wanted = {key: values[key].comparison.collated(f"(SELECT {value})") for key, value in folded.items()}
        tests = [f"{text(key, row)} = {value}" for key, value in wanted.items()]
        plain = {
            key.column: folded[key]
            for key, (_, comparison) in values.items()
            if isinstance(key, Field) and key == Field(key.column) and not comparison.collation
            if comparison == EXACT or comparisons.is_folded(table, key)
        }
        if columns := self._indexed(table, set(plain), complete=len(plain) == len(values) and not live):
            tests += [conditions.live(table, row)] * live
            self.borrowed[table].add(tuple(columns))
            for column in columns:
                name = sql.identifier(column)
                # Out of a subquery, the collation yields to the column's, which its index has.
                value = f'(SELECT {plain[column]} COLLATE "default")'
                tests.append(f"{row}{name} = as_type_of({value}, (NULL::{table.sql}).{name})")
        else:
            self._need(table, sorted(hashed(key, "") for key in values), purpose)
            tests += [f"{hashed(key, row)} = {_hash(value)}" for key, value in wanted.items()]
        return " AND ".join(tests)

    def in_list(self, table: Table, values: Mapping[Field | Template, Wanted], purpose: str) -> Found:
        """The live rows that have an item for which each field or template equals its value.

        Only their hashes are compared, so that no list is read. A collision keeps what could have gone.
        """
        templates = [(key,) if isinstance(key, Field) else key for key in values]

        def hashes(texts: Iterable[str]) -> str:
            pairs = zip(texts, (each.comparison for each in values.values()), strict=True)
            return " || ' ' || ".join(f"{_hash(each.collated(each.fold(text)))}::text" for text, each in pairs)

        def entry(text: Callable[[Field], str]) -> str:
            return hashes(sql.joined(each, text) for each in templates)

        indexed = lists.entries(table, [field for each in templates for field in fields(each)], entry)
        any_row, rows = lists.has_entry(indexed), lists.rows_with_entry(indexed)
        self._need_list(indexed, purpose, any_row, rows)
        wanted = hashes(each.value for each in values.values())
        return Found(f"({any_row.name}({wanted}) IS TRUE)", f"SELECT * FROM {rows.name}({wanted})")

    def refers_to(
        self, table: Table, row: str, column: str, target: Table, key: str, purpose: str, *, live: bool = True
    ) -> str:
        """The column holds the key of the row `t` of the target, as either's type compares them."""
        link, field = Field(column), Field(key)
        comparison = comparisons.of_link(table, link, target, field)
        return self.equal(table, row, {link: Wanted(sql.text_of(field, "t."), comparison)}, purpose, live=live)

    def by_locator(self, table: Table, at: Template, purpose: str, when: Condition = ()) -> Locators:
        """Only rows that meet `when` are sampled, since the others' objects may be elsewhere."""
        if list_in(at):
            return self._by_locators_in_list(table, at, purpose, when)
        indexed, locator = (conditions.if_live(table, sql.locator(at, row), row) for row in ("", "t."))
        self._need(table, [f"knowledge_lifecycle.locator_key({indexed})"], purpose)
        key, rows = f"knowledge_lifecycle.locator_key({locator})", f"SELECT {locator} FROM {table.sql} t WHERE"
        in_ranges = f"""SELECT r.n, found.locator FROM unnest($1, $2) WITH ORDINALITY r (low, high, n), LATERAL (
            {rows} {key} BETWEEN r.low AND r.high LIMIT $3) found (locator)"""
        halves = (
            f"""(SELECT s.locator FROM (
                SELECT {locator}, {conditions.met(table, when)} FROM {table.sql} t WHERE {locator} <> ALL ($2)
                    AND {key} {side} (TABLE start) ORDER BY {key} LIMIT $1 * {_READ_PER_SAMPLED if when else 1}
            ) s (locator, met) WHERE s.met LIMIT $1)"""
            for side in (">=", "<")
        )
        sample = f"WITH start AS (SELECT gen_random_uuid()) {' UNION ALL '.join(halves)} LIMIT $1"
        return Locators(locator, in_ranges, sample)

    def _by_locators_in_list(self, table: Table, at: Template, purpose: str, when: Condition) -> Locators:
        spread = "knowledge_lifecycle.locator_prefixes({})"
        indexed = lists.entries(table, fields(at), lambda text: sql.bounded(sql.joined(at, text)), spread)
        in_ranges, sample = lists.locators(indexed, locator := sql.locator(at, "t."), conditions.met(table, when))
        self._need_list(indexed, purpose, in_ranges, sample)
        return Locators(locator, f"SELECT * FROM {in_ranges.name}($1, $2, $3)", f"SELECT * FROM {sample.name}($1, $2)")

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
        self._define(table, f"({', '.join(f'({expression})' for expression in expressions)})", purpose)

    def _need_list(self, indexed: lists.Entries, purpose: str, *readers: lists.Function) -> None:
        self.functions |= {indexed.function, *readers}
        self._define(indexed.table, lists.INDEX.format(indexed.of("")), purpose)

    def _define(self, table: Table, definition: str, purpose: str) -> None:
        self.definitions[table].add(definition)
        for leaf in self._layouts[table].leaves:
            # The daemon names a new partition's index too, with part_index().
            part = md5((leaf + definition).encode(), usedforsecurity=False).hexdigest()[:16]
            name = f"ix_reconciler_{part if table.partitioned else sql.digest(leaf, definition)}"
            self.indexes.setdefault(name, ModelIndex(name, leaf, definition, purpose))


def _hash(collated: str) -> str:
    return f"hashtextextended({collated}, 0)"
