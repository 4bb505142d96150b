"""Steps 3 and 4 for a store of vectors. Each wave of deletes or drops follows a check of its own.

A round starts no further wave after a short time. Items without a result then go on in their event's next one.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from hashlib import md5
from itertools import islice

from reconciler.engine.batch import Batch
from reconciler.engine.items import Item
from reconciler.engine.queue import Checked
from reconciler.engine.records import Target, expect, fingerprint_of, has_any, identity_of, target_of
from reconciler.engine.steps.progress import unless_busy
from reconciler.engine.visit import Visit
from reconciler.postgres.connection import DatabaseError
from reconciler.reasons import Action, Reason
from reconciler.stores.calls import CALLS_AT_ONCE, Permit, for_each
from reconciler.stores.records import Removed, Selection
from reconciler.stores.store import Outcome, RecordStore

_ROUND_SECONDS = 2
_LONGEST_VALUE = 8192
# So many other owners are asked about at once. The records of the rest stay until their daily check.
_OTHERS = 10_000


class VectorsPart(Visit):
    def __init__(self, batch: Batch, store: RecordStore, items: Collection[Item], permit: Permit) -> None:
        super().__init__(batch, store.name, items, permit)
        self.store = store
        self.identity = identity_of(store)
        # What proofs know each item's records by.
        self.fingerprints: dict[Item, str] = {}
        self._items = {item.id: item for item in items}
        self._results: dict[Item, Outcome | Reason] = {}
        self._run_again: set[Item] = set()

    def decided(self) -> dict[Item, Outcome | Reason]:
        """A dead letter in an item's first run would keep its event's other items from ever coming due."""
        fatal = (
            item for item, it in self._results.items() if isinstance(it, Reason) and it.action is Action.DEAD_LETTER
        )
        return self._results | dict.fromkeys(self._run_again.intersection(fatal), Outcome.NONE)

    async def run(self) -> None:
        worker = self.batch.worker
        if worker.stores.has_tables(self.store.name):
            expect(worker.stores.records, await self.batch.lease.retry(worker.queue.collection_templates))
        free = await self._free(self._items.values())
        # Records go before their collection, after which their rule would have nothing to see.
        await self._remove({item: target for item, target in free.items() if isinstance(target, Selection)})
        drops = [item for item, target in free.items() if isinstance(target, str)]
        for start in range(0, len(drops), CALLS_AT_ONCE):
            if start and time.monotonic() > self.began + _ROUND_SECONDS:
                return
            await self._remove(await self._free(drops[start : start + CALLS_AT_ONCE]))

    async def _check(self, items: Collection[Item], others: Collection[str] = ()) -> list[Checked]:
        lease, ids = self.batch.lease, [item.id for item in items]
        return await lease.retry(partial(self.batch.worker.queue.check_records, lease.fence, self.events, ids, others))

    async def _free(self, items: Collection[Item]) -> dict[Item, Target]:
        """Notes why the others stay. One that has changed gets no result."""
        free, kept = {}, {}
        for row in await self._check(items):
            item, target = self._items[row.item], target_of(row.keys, row.rendered)
            self.fingerprints[item] = fingerprint_of(self.store, target)
            if row.runs_again:
                self._run_again.add(item)
            if result := self._obstacle(row):
                self._results[item] = result
            else:
                free[item] = target
            if result is Outcome.SHARED:
                kept[item] = target
        # What stays may be all that its rule ever shows.
        await self._note_seen(kept)
        return free

    def _obstacle(self, row: Checked) -> Outcome | Reason | None:
        if max(map(len, row.rendered)) > _LONGEST_VALUE:
            return Reason.LOCATOR_MALFORMED
        if row.standing:
            return Outcome.SHARED if row.standing == "still_owned" else Reason.of(row.standing)
        if row.spare_table and self.batch.worker.stores.has_tables(self.store.name):
            return Reason.COLLECTION_NAME_REFUSED
        return self.store.records.refusal(row.rendered[0])

    async def _remove(self, doomed: Mapping[Item, Target]) -> None:
        if not doomed:
            return
        await self._note_seen(doomed)
        # The check may have taken long.
        await self.require_our_store()
        of_selections: dict[Selection, Removed | Reason] = {}
        of_collections: dict[str, Removed | Reason] = {}

        async def drop(collection: str) -> None:
            of_collections[collection] = await self.store.records.drop(collection, self.permit)

        try:
            if selections := {each for each in doomed.values() if isinstance(each, Selection)}:
                await self.store.records.delete(selections, self.permit, of_selections)
                await self._remove_shared(doomed, of_selections)
            await for_each({each for each in doomed.values() if isinstance(each, str)}, drop)
        finally:
            await self._take_in(doomed, dict([*of_selections.items(), *of_collections.items()]))

    async def _remove_shared(self, doomed: Mapping[Item, Target], fates: dict[Selection, Removed | Reason]) -> None:
        """A record that has several owners goes once each of them is known to be deleted, and is free."""
        kept = {each: fate for each, fate in fates.items() if isinstance(fate, Removed) and fate.others}
        if not (
            asking := {
                item: kept[each] for item, each in doomed.items() if isinstance(each, Selection) and each in kept
            }
        ):
            return
        others = {_digest(other): item.id for item, fate in asking.items() for other in fate.others}
        rows = await self._check(asking, [f"{item} {digest}" for (_, digest), item in islice(others.items(), _OTHERS)])
        free = (target_of(row.keys, row.rendered) for row in rows if not self._obstacle(row))
        released = {each for each in free if isinstance(each, Selection)}
        again: dict[Selection, Removed | Reason] = {}
        await self.require_our_store()
        try:
            if ready := [each for each, fate in kept.items() if each in released and fate.others & released]:
                await self.store.records.delete(ready, self.permit, again, released)
        finally:
            for each, fate in again.items():
                fates[each] = (
                    fate._replace(records=fate.records + kept[each].records) if isinstance(fate, Removed) else fate
                )

    async def _note_seen(self, named: Mapping[Item, Target]) -> None:
        """Before the deletes, after which a crash would leave nothing to see."""
        sightings, by_rule = self.batch.worker.sightings, defaultdict[str | None, list[Target]](list)
        for item, target in named.items():
            by_rule[item.rule].append(target)
        for rule, targets in by_rule.items():
            is_known = (not rule or sightings.has_noted(rule, self.identity)) and await self.store.trust.holds()
            if not is_known and await has_any(self.store, targets, self.permit) and rule:
                await self.batch.lease.retry(partial(sightings.note, {rule}, self.identity))

    async def _take_in(self, doomed: Mapping[Item, Target], fates: Mapping[Target, Removed | Reason]) -> None:
        counts, counted = defaultdict[str, Counter[str]](Counter), set[Target]()
        is_trusted = await self.store.trust.holds()
        for item, target in doomed.items():
            if isinstance(fate := fates.get(target), Removed):
                self._results[item] = _outcome(fate, is_trusted)
                # What several items name was removed once.
                if target not in counted and (fate.records or fate.collections):
                    counts[item.event] += Counter(vectors_deleted=fate.records, collections_dropped=fate.collections)
                counted.add(target)
            elif fate:
                self._results[item] = fate
        if counts:
            # A call whose reply is lost is not repeated, since it may have counted.
            with suppress(DatabaseError):
                await unless_busy(partial(self.batch.worker.queue.count_removed, self.batch.lease.fence, counts))
            self.batch.tally.counts += sum(counts.values(), Counter())


def _digest(selection: Selection) -> tuple[tuple[str, ...], str]:
    """Its keys, and its values as item_key() hashes them, since no value is sent as a parameter."""
    text = "\x1f".join((selection.collection, *selection.values))
    return selection.keys, md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()


def _outcome(fate: Removed, is_trusted: bool) -> Outcome | Reason:
    if fate.kept:
        return Outcome.SHARED
    if fate.records or fate.collections:
        return Outcome.DELETED
    return Outcome.MISSING if is_trusted else Reason.STORE_NOT_TRUSTED
