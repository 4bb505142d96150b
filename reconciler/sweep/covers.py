"""What the prefixes of live rows cover in an inventory."""

from collections.abc import Callable, Mapping

from reconciler.stores.endings import loose_paths
from reconciler.stores.locators import Declared, Written
from reconciler.stores.prefixes import ANY_NAME, cuts, from_above, inside
from reconciler.stores.store import Store
from reconciler.sweep.inventory import Inventory

Reader = Callable[[Written], set[str]]


class Covers:
    def __init__(self, stores: Mapping[str, Store], inventory: Inventory) -> None:
        self._stores = stores
        self._inventory = inventory

    def starts(self, prefix: Declared, store: str, read: Reader) -> set[str]:
        """What the paths that a prefix may cover in this store start with."""
        above = from_above(prefix, self._stores[store].address.bases, self._inventory.endings)
        if any(ANY_NAME in read(locator) for locator in above):
            return {""}
        paths = set[str]().union(*map(read, inside(prefix)))
        return {path.removesuffix(ANY_NAME) for path in paths if path.endswith(ANY_NAME)}

    def mark(self, prefix: Declared, readers: Mapping[str, Reader], *, is_placed: bool) -> set[str]:
        """Returns the stores in which it covers anything."""
        starts = {name: self.starts(prefix, name, read) for name, read in readers.items()}
        stores = {name for name in starts for start in starts[name] if self._inventory.cover(name, start)}
        if own := prefix.text.rstrip("/"):
            # A live folder also keeps a file that stands in its place.
            stores |= {
                name for name, read in readers.items() if self._inventory.mark(name, read(Declared(own, prefix.store)))
            }
        if not stores:
            self._inventory.mark_lost(
                {start + ANY_NAME for each in starts.values() for start in each if start}, whole=True
            )
        if not stores or not is_placed:
            self._inventory.mark_lost(set[str]().union(*map(loose_paths, inside(prefix))), whole=False)
        return stores

    def mark_incomplete(self, rest: str) -> None:
        """Spares every prefix whose last part is that of one which a rule has not rendered in full."""
        name = rest.removesuffix("/").rpartition("/")[2]
        if any(map(str.isalnum, name)):
            self._inventory.mark_lost([name + "/" * rest.endswith("/") + ANY_NAME], whole=True)

    def follow_links(self) -> None:
        """The application reads a covered folder through its links, so what they lead to is covered too."""
        inventory, before = self._inventory, 0
        while before < (before := inventory.count_covers()):
            for name, store in self._stores.items():
                for link in inventory.links(name):
                    if inventory.has_cover(name, ["", *cuts(link, inventory.endings)]):
                        folder = Declared(f"{store.address.spell(link)}/", "")
                        for start in self.starts(folder, name, store.listing.reader()):
                            inventory.cover(name, start)
