"""Looks for a live object of each rule of which none has been seen, and completes the proofs that waited for one.

An application that deletes its files itself leaves cleanup none to see.
"""

import time
from contextlib import suppress

import anyio

from reconciler.engine.queue import Queue, open_queue
from reconciler.engine.sightings import Identity, by_store, has_any, identity_of
from reconciler.engine.trust import StoredTrust
from reconciler.hosts.model.vectors_lookout import VectorsLookout
from reconciler.postgres.connection import DatabaseError
from reconciler.postgres.pool import StatementFailed
from reconciler.settings import Settings
from reconciler.stores.calls import Outage
from reconciler.stores.stores import Stores, open_stores
from reconciler.telemetry.health import Health
from reconciler.telemetry.metrics import Metrics

_SAMPLE = 200
_RECORDS = 1000
_IDLE_SECONDS = 2
_LONGEST_PAUSE = 600
# A store that hangs must not hold up a command.
_LOOKING_SECONDS = 10
_IDENTITY_SECONDS = 3


class Lookout:
    def __init__(self, queue: Queue, stores: Stores) -> None:
        self._queue = queue
        self._stores = stores
        self._vectors = VectorsLookout(queue, stores.records)
        # For each rule whose objects were looked for: the pause after that, and when it ends.
        self._pauses: dict[str, tuple[float, float]] = {}

    async def one_pass(self) -> float:
        identities = await self._identities()
        rules = await self._queue.call("rules_to_see", stores=[each.fingerprint for each in identities.values()])
        with anyio.move_on_after(_LOOKING_SECONDS):
            for rule in rules:
                # A table that is locked, or a model that no longer matches, is met again by the next pass.
                with suppress(StatementFailed):
                    await self._look_for(rule, identities)
        await self._vectors.look_for_rules()
        await self._vectors.review_removals()
        (settled,) = await self._queue.call("settle_unseen", size=_RECORDS)
        return 0 if settled == _RECORDS else max(_IDLE_SECONDS, self._queue.settings.poll_seconds)

    async def finish(self) -> None:
        while await self.one_pass() == 0:
            pass
        with anyio.move_on_after(_LOOKING_SECONDS):
            while await self._vectors.review_removals():
                pass

    async def _identities(self) -> dict[str, Identity]:
        """Of the stores that answer."""
        identities = {}
        for name, store in self._stores.items():
            with anyio.move_on_after(_IDENTITY_SECONDS), suppress(Outage, StatementFailed):
                found = identities[name] = await identity_of(store)
                # A stored sighting may know its volume by the path alone.
                if former := list({found.untrusted, store.address.fingerprint("")} - {found.fingerprint}):
                    await self._queue.call("inherit_sightings", former=former, store=found.fingerprint)
        return identities

    async def _look_for(self, rule: str, identities: dict[str, Identity]) -> None:
        pause, until = self._pauses.get(rule, (_IDLE_SECONDS, 0))
        if time.monotonic() < until or not (sample := await self._queue.sample(_SAMPLE, rule)):
            return
        self._pauses[rule] = min(pause * 2, _LONGEST_PAUSE), time.monotonic() + pause
        for name, locators in by_store(sample, self._stores).items():
            with suppress(Outage):
                if name in identities and await has_any(self._stores[name], locators):
                    now = await identity_of(self._stores[name])
                    if now.continues(identities[name]):
                        await self._queue.note_seen([rule], now.fingerprint)


async def look_once(settings: Settings) -> None:
    """For `migrate`, since every row could be deleted before a daemon starts. What fails is left to the daemon."""
    async with (
        open_queue(settings, Health(_LOOKING_SECONDS)) as queue,
        open_stores(settings, Metrics(), StoredTrust(settings)) as stores,
    ):
        with suppress(DatabaseError):
            if stores.every:
                await Lookout(queue, stores).finish()
