"""Some items of a batch on their way through one store of files."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from uuid import uuid4

from reconciler.engine.batch import Batch
from reconciler.engine.items import Item
from reconciler.engine.sightings import Identity, identity_of
from reconciler.engine.visit import Visit
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, Permit
from reconciler.stores.locators import Locator
from reconciler.stores.store import Misspelled, Outcome, Result, Store

# A store that has no marker gets one if any of this many objects is there.
_SAMPLE = 2


class Part(Visit):
    def __init__(self, batch: Batch, store: Store, locators: Mapping[Item, Locator], permit: Permit) -> None:
        super().__init__(batch, store.name, locators, permit)
        self.store = store
        self.locators = locators
        self.min_age = max(batch.first_page(item).min_age for item in locators)
        # The steps fill these in as they go, so what was done before an exception is known.
        # Each item has either the one object that its locator names, or a result that needs no object.
        self.objects: dict[Item, Locator] = {}
        self.results: dict[Item, Result] = {}
        # What became of each object.
        self.fates: dict[Locator, Result] = {}
        # The objects that a look-up did not find, and what the confirmed delete of one amounts to if it found no age.
        self.absent: set[Locator] = set()
        self.counts_as: dict[Locator, Outcome] = {}
        # The items whose object is only the likeliest that their locator can mean.
        self.guessed: set[Item] = set()
        # With prefixes, the locator keys of the live rows that may be keeping each shared object.
        self.keepers: dict[Locator, set[str]] = {}
        # Where the objects of rules were looked for.
        self.identity: Identity | None = None

    async def note_identity(self) -> None:
        if any(item.rule for item in self.locators):
            self.identity = await identity_of(self.store)

    async def note_seen(self, objects: Collection[Locator]) -> None:
        if not self.identity:
            return
        sightings = self.batch.worker.sightings
        seen = [item for item, found in self.objects.items() if found in objects]
        rules = {item.rule for item in seen if item.rule}
        if len(seen) == len(self.locators) and all(
            sightings.has_noted(rule, self.identity.fingerprint) for rule in rules
        ):
            # Nothing is new and nothing was absent, so nothing depends on which store this was.
            return
        if not (now := await identity_of(self.store)).continues(self.identity):
            # The mount has changed meanwhile, so no sighting can vouch for what was absent.
            self.identity = Identity(uuid4().hex, "")
            return
        self.identity = now
        if rules:
            await self.batch.lease.retry(partial(sightings.note, rules, now.fingerprint))

    def fate_of(self, found: Locator) -> Result | None:
        fate = self.fates.get(found)
        return self.counts_as.get(found, fate) if fate is Outcome.DELETED else fate

    def misspelled(self) -> dict[Item, Misspelled]:
        return {item: result for item, result in self._results().items() if isinstance(result, Misspelled)}

    def decided(self) -> dict[Item, Outcome | Reason]:
        return {item: result for item, result in self._results().items() if not isinstance(result, Misspelled)}

    def _results(self) -> dict[Item, Result]:
        results: dict[Item, Result] = {}
        deleted_by: dict[Locator, str | None] = {}
        for item, found in self.objects.items():
            fate = self.fate_of(found)
            if item in self.guessed and fate in (Outcome.DELETED, Outcome.MISSING):
                results[item] = Outcome.UNVERIFIED
            elif fate is not None:
                # An object that several items name was deleted once.
                again = fate is Outcome.DELETED and deleted_by.setdefault(found, item.id) != item.id
                results[item] = Outcome.MISSING if again else fate
        return results | self.results

    async def _sees_ours(self) -> bool:
        # One object's failure is no outage. The steps that follow can tell the two apart.
        with suppress(Outage):
            for locator in islice(self.locators.values(), _SAMPLE):
                if await self.store.has(locator, self._permit):
                    return True
        return False
