"""A bounded listing of each store, and look-ups for whatever that leaves open."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from reconciler.errors import ReconcilerError
from reconciler.hosts.model.objects import Objects, StoreName
from reconciler.hosts.model.sampling import OUT_OF_TIME
from reconciler.stores.calls import Outage
from reconciler.stores.locators import Declared, Locator

LISTED = 50_000

# A store's name, and the path there of an object or of the start of some.
Place = tuple[str, str]


@dataclass
class Inventory:
    objects: Objects
    # Sorted, by their stores' names.
    paths: dict[StoreName, list[str]] = field(default_factory=dict)
    # The stores in which an object that is not listed does not exist.
    complete: set[str] = field(default_factory=set)
    is_cut_short: bool = False

    @property
    def prefixes(self) -> dict[StoreName, str]:
        """What each store's paths start with. A volume's have no common start."""
        return {name: getattr(store.address, "prefix", "") for name, store in self.objects.stores.items()}

    def place(self, text: str, store: StoreName | None, under: bool) -> Locator | None:
        placed = self.objects.stores.parser.parse(Declared(text, store or "", under))
        return placed if isinstance(placed, Locator) else None

    def covered(self, locator: Locator) -> Iterator[Place]:
        """The listed objects that it names."""
        paths = self.paths.get(locator.store, [])
        for path in locator.readings:
            for position in range(bisect_left(paths, path), len(paths)):
                if not (paths[position].startswith(path) if locator.is_prefix else paths[position] == path):
                    break
                yield locator.store, paths[position]

    async def existing(self, locators: Collection[Locator]) -> set[Locator]:
        listed = {each for each in locators if any(self.covered(each))}
        unknown = [each for each in locators if each not in listed and each.store not in self.complete]
        return listed | (await self.objects.existing(unknown) or set())


async def take_inventory(objects: Objects) -> Inventory:
    inventory, sampler = Inventory(objects), objects.sampler
    for name, store in objects.stores.items():
        paths: list[str] = []
        cause: str | None = OUT_OF_TIME
        has_blind_spots = False
        with suppress(TimeoutError), anyio.fail_after(sampler.seconds_left / 4):
            try:
                async for page in store.listing.pages():
                    paths += (each.path for each in page.objects)
                    has_blind_spots |= bool(page.links or page.unreadable_folders)
                    if len(paths) > LISTED:
                        cause = f"a draft lists only the first {LISTED:,} objects"
                        break
                else:
                    cause = None
            except (ReconcilerError, Outage):
                cause = "it cannot be listed"
        inventory.paths[name] = sorted(paths[:LISTED])
        if cause:
            inventory.is_cut_short |= bool(paths)
            sampler.skipped[f"{'some of ' * bool(paths)}the names in the {name} store"] = cause
        elif not has_blind_spots:
            inventory.complete.add(name)
    return inventory
