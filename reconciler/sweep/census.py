"""Compares the stores with the database, and changes neither.

The stores are listed first, so the snapshot is newer than every object that it judges.
"""

import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from reconciler.engine.trust import StoredTrust
from reconciler.errors import ReconcilerError
from reconciler.hosts import registry
from reconciler.hosts.model.install import CompiledModel
from reconciler.hosts.model.rules import FilesRule, RowsRule
from reconciler.postgres.connection import Connection, connect
from reconciler.postgres.long_reads import giving_way
from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.stores.calls import Outage, for_each
from reconciler.stores.endings import forms, loose_paths, trimmed
from reconciler.stores.locators import Declared, Locator, as_written
from reconciler.stores.parser import LocatorParser
from reconciler.stores.store import Listed, Store
from reconciler.stores.stores import open_stores
from reconciler.sweep import queries
from reconciler.sweep.covers import Covers, Reader
from reconciler.sweep.inventory import BATCH, Advance, Inventory, Spared, open_inventory, packed
from reconciler.sweep.orphans import OrphanObject, OrphanRows, column_names, time_text
from reconciler.sweep.snapshot import batches, outlast_writers, read_host, snapshot
from reconciler.sweep.vectors import SparedVectors, VectorCensus
from reconciler.telemetry.metrics import Metrics

_KEYS_PER_SCAN = 100_000
_SHOWN_OBJECTS = 2
# What a template has between the parts of a file's name, and an application leaves out along with an empty part.
_SEPARATORS = "._- "

# A value is as old as the newest of its rows, since they go together.
_GROUPS = """
SELECT rendered, count(*) AS rows, max(tenant), max(objects), max(modified) FROM unmentioned
WHERE rule = :rule GROUP BY rendered HAVING coalesce(min(age), :age) >= :age"""


class Ownerless(NamedTuple):
    orphan: OrphanRows
    rendered: list[str]
    tenant: str


class Census:
    def __init__(
        self,
        settings: Settings,
        host: CompiledModel | None,
        stores: Mapping[str, Store],
        parser: LocatorParser,
        inventory: Inventory,
        vectors: VectorCensus,
        age: float,
    ) -> None:
        self.vectors = vectors
        self.host = host
        self.stores = stores
        self.inventory = inventory
        self.parser = parser
        self._covers = Covers(stores, inventory)
        rules = host.model.of(RowsRule) if host else ()
        self.rules = {rule.place: rule for rule in rules if rule.sweep}
        self._dsn = settings.dsn
        self._patience = settings.database_timeout_seconds
        self.age = age
        # The objects in each store, and by rule, the rows whose object is among them, is missing or has no place.
        self.listed: Counter[str] = Counter()
        self.found: Counter[tuple[str, str]] = Counter()
        self.missing: Counter[tuple[str, str]] = Counter()
        self.unplaced: Counter[tuple[str, Reason]] = Counter()
        self.unreadable_folders = 0
        # These three are counted as orphan_objects() goes.
        self.spared: Counter[Spared] = Counter()
        self.too_young = 0
        self.unreachable = 0

    async def run(self, advance: Advance) -> None:
        for store in self.stores.values():
            await self._list(store, advance)
        await self.vectors.list_stores(advance)
        # Vectors have no age, and an application may write them before it commits their row.
        settled = True
        if tables := self.vectors.tables:
            async with connect(self._dsn) as connection:
                settled = await outlast_writers(connection, tables, self._patience)
        # After a migration the model may no longer fit, so a second attempt would have to start from the beginning.
        await giving_way(self._dsn, lambda connection: self._read(connection, advance), attempts=1)
        if not settled:
            self.vectors.spare_all(SparedVectors.UNCOMMITTED)
        await self.vectors.measure(advance)

    async def _read(self, connection: Connection, advance: Advance) -> None:
        async with snapshot(connection, self.host):
            for naming in queries.model_namings(self.host) if self.host else queries.NODEASE_NAMINGS:
                await self._mark(connection, naming, advance)
            self._covers.follow_links()
            await self._look_again(advance)
            for naming in queries.incomplete_locators(self.host) if self.host else ():
                await self._mark_incomplete(connection, naming, advance)
            for rule in self.rules.values():
                await self._find_ownerless(connection, rule, advance)
            await self.vectors.mark(connection, advance)

    def orphan_objects(self) -> Iterator[OrphanObject]:
        for store in self.stores.values():
            for each, spared in self.inventory.unnamed(store.name):
                locator = store.address.spell(each.path)
                if spared:
                    self.spared[spared] += 1
                elif each.age < self.age:
                    self.too_young += 1
                elif not self._leads_to(locator, store.name, each.path):
                    self.unreachable += 1
                else:
                    yield OrphanObject(
                        kind="object", locator=locator, modified=time_text(each.modified), size=each.size
                    )

    @property
    def borrowers(self) -> list[str]:
        """The rules that name objects without owning them. One whose row is gone looks like an orphan."""
        rules = self.host.model.of(FilesRule) if self.host else ()
        return [rule.place for rule in rules if rule.when or not rule.owns]

    def all_too_young(self) -> list[str]:
        """The stores of which nothing could be listed, whatever the rows say."""
        return [store for store in self.stores if self.inventory.all_younger(store, self.age)]

    def ownerless(self, rule: RowsRule) -> Iterator[Ownerless]:
        groups = self.inventory.db.execute(_GROUPS, {"rule": rule.place, "age": self.age})
        for values, rows, tenant, objects, modified in groups:
            rendered = json.loads(values)
            orphan = OrphanRows(
                kind="rows",
                table=rule.target.sql,
                where=dict(zip(column_names(rule), rendered, strict=True)),
                rows=rows,
                objects=json.loads(objects or "[]"),
                modified=time_text(modified),
                rule=rule.place,
            )
            yield Ownerless(orphan, rendered, tenant)

    def has_ownerless(self, rule: str) -> bool:
        """Of any age, for the rule at this place."""
        return bool(self.inventory.db.execute("SELECT 1 FROM unmentioned WHERE rule = ?", [rule]).fetchone())

    def count_ownerless(self) -> int:
        """A row that several rules find counts once."""
        query = """SELECT count(DISTINCT row) FROM unmentioned WHERE (rule, rendered) IN (
            SELECT rule, rendered FROM unmentioned GROUP BY 1, 2 HAVING coalesce(min(age), :age) >= :age)"""
        return int(self.inventory.db.execute(query, {"age": self.age}).fetchone()[0])

    async def _list(self, store: Store, advance: Advance) -> None:
        async for page in store.listing.pages():
            self.inventory.add(store.name, page.objects)
            self.inventory.add_links(store.name, page.links)
            self.listed[store.name] += len(page.objects)
            self.unreadable_folders += page.unreadable_folders
            advance(f"Listing {store.listing.title}", len(page.objects))
        for link in self.inventory.links(store.name):
            self.inventory.mark(store.name, store.listing.reader()(store.address.spell(link)))

    async def _mark(self, connection: Connection, naming: queries.Naming, advance: Advance) -> None:
        async for rows in batches(connection, naming.query):
            readers = self._readers()
            for text, store, expected in rows:
                should_exist = expected and not text.startswith(naming.kept_folders)
                if naming.is_prefix(text):
                    self._mark_prefix(Declared(text, store, True), readers, naming.label if should_exist else None)
                    continue
                written = as_written(text, store)
                paths = {name: set[str]().union(*map(read, forms(written))) for name, read in readers.items()}
                stores = {name for name in paths if self.inventory.mark(name, paths[name])}
                placed = self.parser.parse(trimmed(written))
                if isinstance(placed, Locator):
                    stores &= {placed.store}
                if not stores:
                    self.inventory.mark_lost(set[str]().union(*paths.values()), whole=True)
                if not stores or isinstance(placed, Reason):
                    self.inventory.mark_lost(loose_paths(written), whole=False)
                if not should_exist:
                    continue
                if stores:
                    self.found.update((naming.label, name) for name in stores)
                elif isinstance(placed, Reason):
                    self.unplaced[naming.label, placed] += 1
                elif placed:
                    self.inventory.db.execute(
                        "INSERT INTO absent VALUES (?, ?, ?, ?, ?)",
                        (naming.label, placed.store, placed.path, placed.refusal, text),
                    )
            advance("Reading the rows' locators", len(rows))

    def _mark_prefix(self, prefix: Declared, readers: dict[str, Reader], label: str | None) -> None:
        """It counts for the rule with this label as one object would."""
        placed = self.parser.parse(prefix)
        stores = self._covers.mark(prefix, readers, is_placed=isinstance(placed, Locator))
        if not label:
            return
        if stores:
            self.found.update((label, name) for name in stores)
        elif isinstance(placed, Reason):
            self.unplaced[label, placed] += 1
        elif placed:
            self.missing[label, placed.store] += 1

    async def _mark_incomplete(self, connection: Connection, naming: queries.Naming, advance: Advance) -> None:
        async for rows in batches(connection, naming.query):
            for (rest,) in rows if naming.endings else ():
                self._covers.mark_incomplete(rest)
            # A locator that ends in a slash lacks the very name.
            names = {name for (rest,) in rows for name in loose_paths(rest.rpartition("/")[2])}
            self.inventory.mark_misplaced(names | {name.strip(_SEPARATORS) for name in names}, Spared.INCOMPLETE)
            advance("Reading the rows' locators", len(rows))

    async def _look_again(self, advance: Advance) -> None:
        """An object that the listing lacks may have been uploaded since, or may be no plain file."""

        async def look(absent: tuple[str, str, str, str | None, str]) -> None:
            label, store, path, refusal, locator = absent
            placed = Locator(store, path, refusal=Reason.of(refusal) if refusal else None)
            found = await self.stores[store].listing.look_up(placed)
            if isinstance(found, Reason):
                self.unplaced[label, found] += 1
            elif found:
                self.inventory.add(store, [Listed(path, time.time(), 0, 0)], named=True)
                self.found[label, store] += 1
            else:
                self.missing[label, store] += 1
                self.inventory.mark_misplaced({path, *loose_paths(locator)}, Spared.MISSING)

        cursor = self.inventory.db.execute("SELECT * FROM absent")
        while some := cursor.fetchmany(BATCH):
            await for_each(some, look)
            advance("Looking for missing objects", len(some))

    async def _find_ownerless(self, connection: Connection, rule: RowsRule, advance: Advance) -> None:
        assert self.host
        db, pieces = self.inventory.db, self.host.rule(rule.sweep_id)
        async for rows in batches(connection, queries.ownerless_rows(self.host, rule, pieces)):
            readers = self._readers()
            for rendered, row, key, tenant, locators in rows:
                facts = self._objects_of([Declared(*each) for each in json.loads(locators or "[]")], readers)
                db.execute(
                    "INSERT INTO ownerless VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (rule.place, packed(rendered), row, key, tenant, *facts),
                )
            advance("Finding ownerless rows", len(rows))
        if pieces.mentions:
            cursor = db.execute("SELECT DISTINCT key FROM ownerless WHERE rule = ?", [rule.place])
            while keys := [key for (key,) in cursor.fetchmany(_KEYS_PER_SCAN)]:
                advance("Scanning for mentions", 0)
                mentioned = await connection.fetchval("SELECT mentioned_keys($1, $2)", pieces.mentions, keys)
                db.executemany("INSERT INTO mentioned VALUES (?, ?)", ((rule.place, key) for key in mentioned))
                advance("Scanning for mentions", len(keys))

    def _readers(self) -> dict[str, Reader]:
        return {name: store.listing.reader() for name, store in self.stores.items()}

    def _objects_of(
        self, locators: list[Declared], readers: dict[str, Reader]
    ) -> tuple[str | None, float | None, float | None]:
        """A few of these objects' locators, and the time and age of the newest."""
        objects = {
            self.stores[name].address.spell(each.path): each
            for name, read in readers.items()
            for locator in locators
            for each in self._listed(locator, name, read)
        }
        if not objects:
            return None, None, None
        newest = min(objects.values(), key=lambda each: each.age)
        shown = [each.encode(errors="replace").decode() for each in sorted(objects)[:_SHOWN_OBJECTS]]
        return packed(shown), newest.modified, newest.age

    def _listed(self, locator: Declared, store: str, read: Reader) -> Iterator[Listed]:
        yield from self.inventory.find(store, read(locator))
        if locator.text.endswith(tuple(self.inventory.endings)):
            yield from self.inventory.newest_below(store, self._covers.starts(locator, store, read))

    def _leads_to(self, locator: str, store: str, path: str) -> bool:
        """Whether the daemon would take the locator for exactly this object."""
        if locator != locator.encode(errors="replace").decode():
            return False
        placed = self.parser.parse(Declared(locator, ""))
        return isinstance(placed, Locator) and (placed.store, placed.path) == (store, path)


@asynccontextmanager
async def open_census(settings: Settings, age: float) -> AsyncIterator[Census]:
    """It has checked the login and the model, and has not run yet."""
    async with connect(settings.dsn) as connection:
        registry.require_event_types(await registry.installed(connection), settings)
        host = await read_host(connection, settings)
    # A model without a `files` rule says nothing about objects.
    if has_objects := not host or bool(host.model.of(FilesRule)):
        settings.require_store()
    async with open_stores(settings, Metrics(), StoredTrust(settings)) as stores:
        try:
            with open_inventory(queries.prefix_endings(host)) as inventory:
                vectors = VectorCensus(host, stores, inventory.db)
                yield Census(settings, host, stores if has_objects else {}, stores.parser, inventory, vectors, age)
        except Outage as outage:
            raise ReconcilerError(f"a store cannot be read ({outage.reason}): run `reconciler doctor`") from None
