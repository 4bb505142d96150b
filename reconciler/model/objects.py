"""Whether sampled locators name real objects. Nothing in a store is changed."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

import anyio

from reconciler.database.trust import StoredTrust
from reconciler.model.sampling import OUT_OF_TIME, Sampler
from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.storage.locators import Declared, Locator, LocatorParser
from reconciler.storage.store import Outage, always, for_each
from reconciler.storage.stores import Stores, open_stores
from reconciler.telemetry.metrics import Metrics

NO_STORE = {"the objects": "neither RECONCILER_LOCAL_ROOT nor RECONCILER_S3_BUCKET is set"}

StoreName = Literal["local", "s3"]


def is_relative(locator: str) -> bool:
    return not locator.startswith("/") and "://" not in locator


@dataclass
class Objects:
    parser: LocatorParser
    stores: Stores
    sampler: Sampler

    def place(self, locator: str, store: StoreName | None) -> Locator | Reason | None:
        return self.parser.parse(Declared(locator, store or ""))

    async def existing(self, locators: Iterable[Locator]) -> set[Locator] | None:
        """None if a store gave no answer, and the sampler's `skipped` then says why."""
        wanted = set(locators)
        found: set[Locator] = set()

        async def look(locator: Locator) -> None:
            if await store.exists(locator, always):
                found.add(locator)

        for kind, breaker in self.stores.items():
            store, subject = breaker.store, f"the {breaker.store.name} store"
            if here := [locator for locator in wanted if isinstance(locator, kind)]:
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
        yield Objects(LocatorParser.of(settings), stores, sampler)
