"""A collection is a table, and a record is a row."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager

from reconciler.bisection import bisect
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, Permit, always
from reconciler.stores.postgresql import listing
from reconciler.stores.postgresql.catalog import Catalog, Table
from reconciler.stores.postgresql.filters import Filter, Held
from reconciler.stores.postgresql.names import Templates, is_storable
from reconciler.stores.postgresql.server import Refused, Server, Transaction
from reconciler.stores.records import Record, Removed, Selection, Shares

_SELECTIONS = 500
_ROWS_PER_TRANSACTION = 2000
_NAME_CHARACTERS = 255
# One selection's rows can be to blame for these.
_OF_ROWS = (Reason.ROW_BUSY, Reason.ROW_REFERENCED, Reason.OBJECT_FAILED)

_COUNT = "SELECT json_object_agg(n, rows) FROM (SELECT w.n, count(*) AS rows {rows} GROUP BY w.n) counts"
_DELETE = """
WITH chosen AS MATERIALIZED (SELECT t.tableoid AS part, t.ctid AS place, w.n {rows} LIMIT {limit}),
gone AS (
    DELETE FROM {table} t USING chosen c
    WHERE t.ctid = ANY (ARRAY(SELECT place FROM chosen)) AND t.tableoid = c.part AND t.ctid = c.place RETURNING c.n)
SELECT json_object_agg(n, rows) FROM (SELECT n, count(*) AS rows FROM gone GROUP BY n) counts"""


class TableRecords:
    def __init__(self, server: Server, schema: str, templates: Templates) -> None:
        self._server = server
        self._templates = templates
        self._catalog = Catalog(schema, templates)

    def refusal(self, collection: str) -> Reason | None:
        fits = 0 < len(collection) <= _NAME_CHARACTERS and is_storable(collection)
        return None if fits else Reason.COLLECTION_NAME_REFUSED

    async def count(self, selections: Collection[Selection], permit: Permit) -> Mapping[Selection, int | Reason]:
        counts: dict[Selection, int | Reason] = {}
        for batch in _batches(selections):
            try:
                found = await self._count(batch, permit, Held.PLAINLY) + await self._count(batch, permit, Held.IN_LIST)
                counts |= {each: found[each] for each in batch}
            except Refused as refused:
                counts |= dict.fromkeys(batch, refused.reason)
        return counts

    async def shares(self, selections: Collection[Selection], permit: Permit) -> Mapping[Selection, Shares | Reason]:
        """The other owners are not named, so such a record stays whatever becomes of them."""
        shares: dict[Selection, Shares | Reason] = {}
        for batch in _batches(selections):
            try:
                listed = await self._count(batch, permit, Held.IN_LIST)
                listed -= await self._count(list(listed), permit, Held.ALONE_IN_LIST)
                shares |= {each: Shares({frozenset(): count}) for each, count in listed.items()}
            except Refused as refused:
                shares |= dict.fromkeys(batch, refused.reason)
        return shares

    async def delete(
        self,
        selections: Collection[Selection],
        permit: Permit,
        results: dict[Selection, Removed | Reason],
        released: Set[Selection] = frozenset(),
    ) -> None:
        for batch in _batches(selections):
            try:
                listed = await self._delete_listed(batch, permit)
                plain = await self._delete(batch, permit, Held.PLAINLY)
                results |= {each: _together(plain[each], listed.get(each, Removed(0))) for each in batch}
            except Refused as refused:
                results |= dict.fromkeys(batch, refused.reason)

    async def followers(self, collection: str, permit: Permit) -> list[str]:
        try:
            async with self._server.transaction(permit) as transaction:
                table = await self._find(transaction, collection)
                return await self._catalog.followers(transaction, table) if table else []
        except Refused:
            # A delete is refused as well.
            return []

    async def size(self, collection: str, permit: Permit) -> int | Reason | None:
        try:
            async with self._server.transaction(permit) as transaction:
                table = await self._find(transaction, collection)
                return await _size(transaction, table) if table else None
        except Refused as refused:
            return refused.reason

    async def drop(self, collection: str, permit: Permit) -> Removed | Reason:
        try:
            # Counting takes time, so it comes before the lock that would stop the application.
            async with self._server.transaction(permit) as transaction:
                if not (table := await self._find(transaction, collection)):
                    return Removed(0)
                if not table.is_droppable:
                    return Reason.COLLECTION_NAME_REFUSED
                records = await _size(transaction, table)
            async with self._server.transaction(permit) as transaction:
                await transaction.run(f"LOCK ONLY {table.sql} IN ACCESS EXCLUSIVE MODE")
                if await self._find(transaction, collection) != table:
                    return Reason.ROW_BUSY
                await transaction.run(f"DROP TABLE {table.sql} RESTRICT")
            async with self._server.transaction(permit) as transaction:
                is_back = await transaction.run("SELECT to_json(to_regclass($1[1]) IS NOT NULL)", [table.sql])
        except Refused as refused:
            return refused.reason
        return Reason.OBJECT_FAILED if is_back else Removed(records, collections=1)

    async def collections(self) -> AsyncIterator[list[str]]:
        names = await self._names_after("")
        while names:
            yield [self._templates.name_of(each) for each in names]
            names = await self._names_after(names[-1])

    async def pages(self, collection: str, keys: Sequence[str] | None) -> AsyncIterator[list[Record]]:
        after: list[str] = []
        while True:
            with _all_or_nothing():
                async with self._server.transaction(always) as transaction:
                    if not (table := await self._find(transaction, collection)):
                        return
                    records, after = await listing.page(transaction, table, keys, after)
            if records:
                yield records
            if not after:
                return

    async def probe(self) -> None:
        await self._names_after("")

    async def _names_after(self, name: str) -> list[str]:
        with _all_or_nothing():
            async with self._server.transaction(always) as transaction:
                return await self._catalog.names(transaction, name)

    async def _find(self, transaction: Transaction, collection: str) -> Table | None:
        if reason := self.refusal(collection):
            raise Refused(reason)
        return await self._catalog.find(transaction, collection)

    async def _count(self, batch: Sequence[Selection], permit: Permit, held: Held) -> Counter[Selection]:
        # Only a path leads to a JSON list.
        if not batch or (held is not Held.PLAINLY and not any("." in key for key in batch[0].keys)):
            return Counter()
        async with self._server.transaction(permit) as transaction:
            table = await self._find(transaction, batch[0].collection)
            return Counter(await _matches(transaction, table, batch, held) if table else {})

    async def _delete_listed(self, batch: Sequence[Selection], permit: Permit) -> dict[Selection, Removed | Reason]:
        """Selections that no list names are left out."""
        if not (listed := list(await self._count(batch, permit, Held.IN_LIST))):
            return {}
        fates = await self._delete(listed, permit, Held.ALONE_IN_LIST)
        kept = await self._count(listed, permit, Held.IN_LIST)
        return {each: _together(fate, Removed(0, kept[each])) for each, fate in fates.items()}

    async def _delete(
        self, batch: Sequence[Selection], permit: Permit, held: Held
    ) -> dict[Selection, Removed | Reason]:
        async with self._server.transaction(permit) as transaction:
            table = await self._find(transaction, batch[0].collection)
            if table and not table.may_delete:
                raise Refused(Reason.STORE_DENIED)
            seen = await _matches(transaction, table, batch, held) if table else {}
            if table and seen:
                # A lock on the whole table is no reason to try each selection alone.
                await transaction.run(f"LOCK {table.sql} IN ROW EXCLUSIVE MODE")
        results: dict[Selection, Removed | Reason] = {each: Removed(0) for each in batch if each not in seen}
        if not table or not seen:
            return results
        removed: Counter[Selection] = Counter()

        async def attempt(some: Sequence[Selection]) -> Reason | None:
            try:
                # No more than was seen, so that a table which keeps filling up cannot hold us for ever.
                while any(removed[each] < seen[each] for each in some):
                    if not (gone := await self._delete_some(table, some, permit, held)):
                        break
                    removed.update(gone)
            except Refused as refused:
                if refused.reason not in _OF_ROWS:
                    raise
                return refused.reason
            return None

        results |= (failed := await bisect(list(seen), attempt))
        if rest := [each for each in seen if each not in failed]:
            left = await self._count(rest, permit, held)
            results |= {each: Reason.OBJECT_FAILED if each in left else Removed(removed[each]) for each in rest}
        return results

    async def _delete_some(
        self, table: Table, some: Sequence[Selection], permit: Permit, held: Held
    ) -> dict[Selection, int]:
        wanted = Filter(table, some, held)
        statement = _DELETE.format(table=table.sql, rows=wanted.rows, limit=_ROWS_PER_TRANSACTION)
        async with self._server.transaction(permit) as transaction:
            return wanted.by_selection(await transaction.run(statement, wanted.values))


def _batches(selections: Collection[Selection]) -> Iterator[list[Selection]]:
    groups: defaultdict[object, list[Selection]] = defaultdict(list)
    for each in dict.fromkeys(selections):
        groups[each.collection, each.keys].append(each)
    for group in groups.values():
        yield from (group[start : start + _SELECTIONS] for start in range(0, len(group), _SELECTIONS))


async def _matches(
    transaction: Transaction, table: Table, batch: Sequence[Selection], held: Held
) -> dict[Selection, int]:
    """Selections without a row are left out."""
    wanted = Filter(table, batch, held)
    return wanted.by_selection(await transaction.run(_COUNT.format(rows=wanted.rows), wanted.values))


def _together(one: Removed | Reason, other: Removed | Reason) -> Removed | Reason:
    if isinstance(one, Removed) and isinstance(other, Removed):
        return Removed(one.records + other.records, one.kept + other.kept)
    return one if isinstance(one, Reason) else other


async def _size(transaction: Transaction, table: Table) -> int:
    return int(await transaction.run(f"SELECT to_json(count(*)) FROM {table.sql}"))


@contextmanager
def _all_or_nothing() -> Iterator[None]:
    """A listing that left something out would pass for complete."""
    try:
        yield
    except Refused as refused:
        raise Outage(refused.reason) from None
