"""Compares the stores of vectors with the database, for the `vectors` rules that have `sweep`.

A *finding* is what one item of such a rule would remove: a collection, or the records there that have some values.
"""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum

from reconciler.errors import ReconcilerError
from reconciler.hosts.model import shapes
from reconciler.hosts.model.install import CompiledModel
from reconciler.hosts.model.rules import VectorsRule
from reconciler.hosts.model.tables import fields
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason
from reconciler.setting_names import naming, store_variable
from reconciler.stores.calls import Outage, always
from reconciler.stores.records import ID
from reconciler.stores.stores import Stores
from reconciler.sweep import queries, spellings
from reconciler.sweep.inventory import Advance, packed
from reconciler.sweep.orphans import OrphanVectors
from reconciler.sweep.snapshot import batches

_SCHEMA = """
CREATE TABLE collections (store, name, PRIMARY KEY (store, name)) WITHOUT ROWID;
-- `keeper` is NULL for an orphan, and otherwise 'row' or why the finding is spared.
CREATE TABLE findings (rule, rendered, claim, exact, loose, collection, records, keeper, PRIMARY KEY (rule, rendered));
CREATE INDEX findings_by_values ON findings (rule, loose);
CREATE INDEX findings_by_claim ON findings (claim, rendered);
-- The collections that rows name, and whether by a template with the same fixed text as this rule's.
CREATE TABLE named (rule, collection, alike, PRIMARY KEY (rule, collection, alike)) WITHOUT ROWID;
"""
_ADD = """INSERT INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET records = records + excluded.records"""
_KEEP = """UPDATE findings SET keeper = CASE WHEN exact = :exact AND keeper IS NOT 'row' THEN :keeper
    ELSE coalesce(keeper, :other) END WHERE rule = :rule AND loose = :loose"""
_IS_NAMED = "EXISTS (SELECT 1 FROM named n WHERE n.rule = :rule AND n.collection = findings.collection AND {})"
# What several rules find is listed under one, so that taking its line out of the list keeps it.
_ORPHANS = """SELECT rendered, records FROM findings f WHERE rule = ? AND keeper IS NULL AND NOT EXISTS (
    SELECT 1 FROM findings o
    WHERE o.claim = f.claim AND o.rendered = f.rendered AND o.keeper IS NULL AND o.rule < f.rule)
ORDER BY rendered"""
_ROW = "row"


class SparedVectors(StrEnum):
    """Why a finding that no row renders is not listed."""

    SPELLING = "spelled_like_live_value"
    UNCOMMITTED = "open_transaction"
    PENDING = "pending_delete"
    UNKNOWN = "unknown_collection"
    UNREACHABLE = "unreachable"


class VectorCensus:
    def __init__(self, host: CompiledModel | None, stores: Stores, db: sqlite3.Connection) -> None:
        self._host = host
        self._stores = stores.records
        self._db = db
        self._all = host.model.of(VectorsRule) if host else []
        self.rules = {rule.place: rule for rule in self._all if rule.sweep}
        # By rule, the live rows that it applies to, and those of them whose vectors were listed.
        self._expected: Counter[str] = Counter()
        self._found: Counter[str] = Counter()
        db.executescript(_SCHEMA)

    @property
    def tables(self) -> list[str]:
        """Those whose rows can keep a finding."""
        tables = {rule.table for rule in self._all if self._swept_beside(rule)}
        return [name for table in tables for name in (table.sql, *table.descendants)]

    async def list_stores(self, advance: Advance) -> None:
        for name in dict.fromkeys(rule.store for rule in self.rules.values()):
            with _reading(name):
                if not (store := self._stores.get(name)):
                    raise Outage(Reason.STORE_NOT_CONFIGURED)
                await store.require_fit()
                for rule in (each for each in self._all if each.store == name):
                    store.expect(rule.fixed_texts)
                async for page in store.records.collections():
                    self._db.executemany("INSERT OR IGNORE INTO collections VALUES (?, ?)", ((name, c) for c in page))
                for rule in (each for each in self.rules.values() if each.store == name):
                    await self._list(rule, advance)

    async def mark(self, connection: Connection, advance: Advance) -> None:
        """Notes what live rows and pending deletes keep, in the caller's snapshot."""
        for rule in self._all:
            if not (swept := self._swept_beside(rule)):
                continue
            if not fields(rule.collection):
                self._keep(swept, rule, [*rule.fixed_texts, *[None] * len(rule.keys)])
            async for rows in batches(connection, queries.vector_values(rule)):
                for values, is_live, applies in rows:
                    found = self._keep(swept, rule, values, is_live)
                    if applies and all(values):
                        self._expected[rule.place] += 1
                        self._found[rule.place] += found
                advance("Reading the rows' vectors", len(rows))
        for rule in self.rules.values():
            if not rule.drop and fields(rule.collection):
                self._leave_foreign_collections(rule)

    def spare_all(self, why: SparedVectors) -> None:
        self._db.execute("UPDATE findings SET keeper = ? WHERE keeper IS NULL", [why])

    async def measure(self, advance: Advance) -> None:
        """Counts the records of the collections that would be dropped."""
        for rule in (each for each in self.rules.values() if each.drop):
            query = "SELECT rowid, rendered FROM findings WHERE rule = ? AND keeper IS NULL ORDER BY rendered"
            for row, rendered in self._db.execute(query, [rule.place]):
                with _reading(rule.store):
                    size = await self._stores[rule.store].records.size(json.loads(rendered)[0], always)
                    if isinstance(size, Reason):
                        raise Outage(size)
                self._db.execute("UPDATE findings SET records = ? WHERE rowid = ?", (size, row))
                advance("Measuring ownerless collections", 1)
        self._db.execute("DELETE FROM findings WHERE records IS NULL")

    def orphans(self, rule: VectorsRule) -> Iterator[OrphanVectors]:
        for rendered, records in self._db.execute(_ORPHANS, [rule.place]):
            yield OrphanVectors.of(rule, json.loads(rendered), records)

    def spared(self) -> Counter[SparedVectors]:
        counts = self._db.execute("SELECT keeper, count(*) FROM findings WHERE keeper <> ? GROUP BY 1", [_ROW])
        return Counter({SparedVectors(why): count for why, count in counts})

    def blind_rules(self) -> dict[str, int]:
        """Those that found the vectors of none of their rows, with the number of these."""
        rules = (place for place, rule in self.rules.items() if not rule.optional)
        return {place: self._expected[place] for place in rules if self._expected[place] and not self._found[place]}

    async def _list(self, rule: VectorsRule, advance: Advance) -> None:
        assert self._host
        records, types = self._stores[rule.store].records, self._host.layouts[rule.table].types
        shape = [re.compile(shapes.expression(template, types), re.DOTALL) for template in rule.templates]
        names = self._db.execute("SELECT name FROM collections WHERE store = ?", [rule.store])
        for (name,) in names if fields(rule.collection) else [tuple(rule.fixed_texts)]:
            if not shape[0].fullmatch(name):
                continue
            if rule.drop or records.refusal(name):
                self._add(rule, [name], 0, is_reachable=not records.refusal(name))
                continue
            async for page in records.pages(name, [key for key in rule.keys if key != ID]):
                found = ([each.id if key == ID else each.fields.get(key, "") for key in rule.keys] for each in page)
                for values, count in Counter(map(tuple, found)).items():
                    if not queries.can_be_item(values):
                        self._add(rule, [name], count, is_reachable=False)
                    elif all(pattern.fullmatch(value) for pattern, value in zip(shape[1:], values, strict=True)):
                        self._add(rule, [name, *values], count)
                advance(f"Listing the store {rule.store}", len(page))

    def _add(self, rule: VectorsRule, values: list[str], records: int, *, is_reachable: bool = True) -> None:
        keys = spellings.exact(values), spellings.loose(values), spellings.loose(values[:1])
        keeper = None if is_reachable else SparedVectors.UNREACHABLE
        self._db.execute(_ADD, (rule.place, packed(values), rule.claim, *keys, records, keeper))

    def _swept_beside(self, rule: VectorsRule) -> list[VectorsRule]:
        """The swept rules of the same store under any name. One that is not configured may be any."""
        places = {name: store.address.fingerprint("") for name, store in self._stores.items()}
        return [each for each in self.rules.values() if places.get(rule.store) in (None, places.get(each.store))]

    def _keep(
        self, swept: list[VectorsRule], rule: VectorsRule, values: Sequence[str | None], is_live: bool = True
    ) -> bool:
        """A row keeps each finding that holds all of its vectors. Returns whether its own rule had one."""
        if not (collection := values[0]):
            return False
        by_key, found = dict(zip(rule.keys, values[1:], strict=False)), False
        for other in swept:
            if not other.drop and fields(other.collection):
                alike = other.fixed_texts == rule.fixed_texts
                named = ((other.place, name, alike) for name in spellings.stored([collection]))
                self._db.executemany("INSERT OR IGNORE INTO named VALUES (?, ?, ?)", named)
            wanted = [collection, *(by_key.get(key) or "" for key in other.keys)]
            if all(wanted):
                # Another rule's delete will leave the rest of this finding behind.
                keeper = _ROW if is_live or other.claim == rule.claim else SparedVectors.PENDING
                facts = {"rule": other.place, "exact": spellings.exact(wanted), "keeper": keeper}
                each = (facts | {"loose": one, "other": SparedVectors.SPELLING} for one in spellings.stored(wanted))
                found |= bool(self._db.executemany(_KEEP, each).rowcount) and other is rule
        return found

    def _leave_foreign_collections(self, rule: VectorsRule) -> None:
        """A template fits other rules' collections too, and one without fixed text fits anyone's."""
        ours, anyones = _IS_NAMED.format("n.alike"), _IS_NAMED.format("true")
        facts = {"rule": rule.place, "why": SparedVectors.UNKNOWN}
        self._db.execute(f"DELETE FROM findings WHERE rule = :rule AND {anyones} AND NOT {ours}", facts)
        if not rule.has_fixed_text:
            unknown = f"rule = :rule AND keeper IS NULL AND NOT {ours}"
            self._db.execute(f"UPDATE findings SET keeper = :why WHERE {unknown}", facts)


@contextmanager
def _reading(store: str) -> Iterator[None]:
    try:
        yield
    except Outage as outage:
        remedy = naming(store_variable(store), outage.reason.remedy)
        raise ReconcilerError(f"the store {store} cannot be swept ({outage.reason}). {remedy}") from None
