"""Whether sampled locators name real objects. Nothing in a store is changed."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from reconciler.engine.trust import StoredTrust
from reconciler.hosts.model.glance import Glance
from reconciler.hosts.model.sampling import OUT_OF_TIME, Sampler
from reconciler.reasons import Reason
from reconciler.setting_names import ANY_STORE
from reconciler.settings import Settings
from reconciler.stores.calls import Outage, always, for_each
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.stores import Stores, open_stores
from reconciler.telemetry.metrics import Metrics

NO_STORE = {"the objects": f"no store of files is set with {ANY_STORE}"}

StoreName = str


def is_relative(locator: str) -> bool:
    return not locator.startswith(("/", "file:/")) and "://" not in locator


@dataclass
class Objects:
    stores: Stores
    sampler: Sampler

    def place(self, locator: str, store: StoreName | None, is_prefix: bool = False) -> Locator | Reason | None:
        return self.stores.parser.parse(Declared(locator, store or "", is_prefix))

    def glance(self, store: str, share: float) -> Glance:
        """Into a store of vectors, for at most this share of the time that is left."""
        return Glance(store, self.stores.records[store].records, self.sampler, share)

    async def links(self, locators: Iterable[Locator]) -> list[Locator]:
        """For each of these that is a symbolic link, the file that it leads to."""
        wanted, found = {each.at(each.path.removesuffix("/")) for each in locators}, []
        with anyio.move_on_after(self.sampler.seconds_left):
            for name, store in self.stores.items():
                if store.links:
                    found += await store.links.follow([locator for locator in wanted if locator.store == name])
            return found
        self.sampler.skipped["the links on the volume"] = OUT_OF_TIME
        return []

    async def existing(self, locators: Iterable[Locator]) -> set[Locator] | None:
        """None if a store gave no answer, and the sampler's `skipped` then says why."""
        wanted = set(locators)
        found: set[Locator] = set()

        async def look(locator: Locator) -> None:
            if await self.stores[locator.store].has(locator, always):
                found.add(locator)

        for name in self.stores:
            subject = f"the {name} store"
            if here := [locator for locator in wanted if locator.store == name]:
                try:
                    if subject not in self.sampler.skipped:
                        with anyio.fail_after(self.sampler.seconds_left):
                            await for_each(here, look)
                except Outage as outage:
                    self.sampler.skipped[subject] = f"it cannot be asked ({outage.reason})"
                except TimeoutError:
                    self.sampler.skipped[subject] = OUT_OF_TIME
                if subject in self.sampler.skipped:
                    return None
        return found


@asynccontextmanager
async def open_objects(settings: Settings, sampler: Sampler) -> AsyncIterator[Objects]:
    async with open_stores(settings, Metrics(), StoredTrust(settings)) as stores:
        yield Objects(stores, sampler)
