"""The lookout's part in stores of vectors.

Live rows' records show that a rule and its store are right, and that a row which came back has its vectors again.
"""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

import anyio

from reconciler.engine.queue import Queue
from reconciler.engine.records import amounts, expect, has_any, identity_of, target_of
from reconciler.postgres.pool import StatementFailed
from reconciler.stores.calls import Outage, always
from reconciler.stores.store import RecordStore

_SAMPLE = 100
_REMOVALS = 1000
_SHORTEST_PAUSE = 2
_LONGEST_PAUSE = 600
_REMOVALS_PAUSE = 30
# A store that hangs must not hold up a command, or the look into another store.
_LOOKING_SECONDS = 5
_START = {"rule": "", "key": str(UUID(int=0))}


class VectorsLookout:
    def __init__(self, queue: Queue, stores: Mapping[str, RecordStore]) -> None:
        self._queue = queue
        self._stores = stores
        # For each rule whose records were looked for: the pause after that, and when it ends.
        self._pauses: dict[str, tuple[float, float]] = {}
        self._cursor = _START
        self._removals_due = 0.0

    async def look_for_rules(self) -> None:
        if not self._stores:
            return
        expect(self._stores, await self._queue.collection_templates())
        identities = {name: identity_of(store) for name, store in self._stores.items()}
        rows = await self._queue.call("records_to_see", stores=json.dumps(identities))
        for name, store in self._stores.items():
            with anyio.move_on_after(_LOOKING_SECONDS), suppress(Outage):
                for row in (each for each in rows if each["store"] == name):
                    # A table that is locked, or a model that no longer matches, is met again by the next pass.
                    with suppress(StatementFailed):
                        await self._look_for(row["rules"], store, row["wanted"])

    async def _look_for(self, rules: list[str], store: RecordStore, is_wanted: bool) -> None:
        pause, until = self._pauses.get(rules[0], (_SHORTEST_PAUSE, 0))
        if time.monotonic() < until or not (sample := await self._sample(rules[0], store, is_wanted)):
            return
        self._pauses[rules[0]] = min(pause * 2, _LONGEST_PAUSE), time.monotonic() + pause
        if await has_any(store, [target_of(**row) for row in sample], always):
            await self._queue.note_seen(rules, identity_of(store))

    async def _sample(self, rule: str, store: RecordStore, is_wanted: bool) -> list[Any]:
        """An optional rule needs no sighting, but its store does."""
        if not is_wanted and await store.trust.holds():
            return []
        return await self._queue.call("sample_records", rule=rule, size=_SAMPLE)

    async def review_removals(self) -> bool:
        """One page of them. Returns whether there are more."""
        if not self._stores or time.monotonic() < self._removals_due:
            return False
        try:
            (page,) = await self._queue.call("returned_owners", size=_REMOVALS, **self._cursor)
        except StatementFailed:
            return False
        by_store = defaultdict(list)
        for owner in page.pop("owners"):
            by_store[owner["store"]].append(owner)
        for name in by_store.keys() & self._stores.keys():
            with anyio.move_on_after(_LOOKING_SECONDS), suppress(Outage, StatementFailed):
                await self._forget_computed(self._stores[name], by_store[name])
        if more := page["rule"] is not None:
            self._cursor = page
        else:
            self._cursor, self._removals_due = _START, time.monotonic() + _REMOVALS_PAUSE
        return more

    async def _forget_computed(self, store: RecordStore, owners: list[dict[str, Any]]) -> None:
        targets = [target_of(each["keys"], each["rendered"]) for each in owners]
        found = await amounts(store, targets, always)
        filled = {target for target, amount in found.items() if isinstance(amount, int) and amount}
        if done := [owner for owner, target in zip(owners, targets, strict=True) if target in filled]:
            rules, keys = ([each[name] for each in done] for name in ("rule", "key"))
            await self._queue.call("forget_removals", rules=rules, keys=keys)
