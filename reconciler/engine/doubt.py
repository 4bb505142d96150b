"""In doubt, keep: a live locator that leads to no object keeps each object whose path it ends with."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, Permit, for_each
from reconciler.stores.endings import ended_with, forms
from reconciler.stores.locators import Locator, Written
from reconciler.stores.store import Outcome
from reconciler.stores.stores import Stores


@dataclass
class Doubt:
    # All of them, since a locator of one store can end with the path of an object in another.
    stores: Stores

    async def keeps(
        self, objects: Collection[Locator], locators: Collection[Written], permit: Permit
    ) -> dict[Locator, Outcome | Reason]:
        """Why some of the objects stay. One waits if a store cannot say whether a locator's own object exists."""
        return await self.judge(ended_with(objects, locators), permit)

    async def judge(
        self, matches: Mapping[Locator, Collection[Written]], permit: Permit
    ) -> dict[Locator, Outcome | Reason]:
        """The same, given the locators that each object may be meant by."""
        kept: dict[Locator, Outcome | Reason] = {}
        outages: dict[str, Reason] = {}

        async def look(pair: tuple[Locator, Written]) -> None:
            found, locator = pair
            if found not in kept and (why := await self._why_kept(locator, outages, permit)):
                kept[found] = why

        await for_each(((found, locator) for found in matches for locator in matches[found]), look)
        return kept

    async def _why_kept(self, locator: Written, outages: dict[str, Reason], permit: Permit) -> Outcome | Reason | None:
        """None if the locator has an object of its own."""
        for own in map(self.stores.parser.parse, forms(locator)):
            if not isinstance(own, Locator):
                continue
            try:
                if own.store not in outages and await self.stores[own.store].has(own, permit):
                    return None
            except Outage as outage:
                # If it were raised, it would pause the store of the deleted object, which may be another.
                outages[own.store] = outage.reason
            if own.store in outages:
                return outages[own.store]
        return Outcome.SHARED
