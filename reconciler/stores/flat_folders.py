"""The folders of a flat store, where an object whose name ends in a slash stands for one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit
from reconciler.stores.locators import Locator
from reconciler.stores.store import Begun, Entry, Misspelled, Objects, Outcome, Result
from reconciler.stores.trust import StoreTrust


def entries_of(ages: Iterable[tuple[str, float | Begun]]) -> list[Entry]:
    """Some stores and proxies tidy a name with a dot for a folder into another one."""
    return [
        Entry(path, age if {".", ".."}.isdisjoint(path.split("/")) else Reason.LOCATOR_MALFORMED) for path, age in ages
    ]


@dataclass
class FoldersLast:
    """Puts each folder of a sorted listing after all that it holds, across pages."""

    has_shown_an_entry: bool = False
    # The folders whose contents may still come, from the outermost.
    _open: list[Entry] = field(default_factory=list)

    def arrange(self, listed: Iterable[Entry], *, is_last: bool) -> list[Entry]:
        entries = []
        for entry in listed:
            self.has_shown_an_entry = True
            while self._open and entry.path[: len(self._open[-1].path)] > self._open[-1].path:
                entries.append(self._open.pop())
            (self._open if entry.path.endswith("/") else entries).append(entry)
        return entries + self._open[::-1] if is_last else entries


class FlatFolders(ABC):
    """The removal that all flat stores share. A kind adds its listing."""

    _objects: Objects
    _trust: StoreTrust

    async def remove(
        self, entries: Collection[Locator], permit: Permit, results: dict[Locator, Result], written_by: float
    ) -> None:
        """Deletes the objects, and then the folders that are empty, from the deepest."""

        async def delete(some: set[Locator]) -> None:
            if some:
                await self._delete(some, permit, results, written_by)
                # A listed name is spelled right.
                results.update({each: Outcome.MISSING for each in some if isinstance(results.get(each), Misspelled)})

        if entries and not await self._trust.holds():
            await self._trust.add()
        folders = sorted((entry for entry in entries if entry.path.endswith("/")), key=_depth, reverse=True)
        await delete(set(entries).difference(folders))
        for _, alike in groupby(folders, _depth):
            await delete(await self._empty_among(permit, results, list(alike)))

    async def _delete(
        self, objects: set[Locator], permit: Permit, results: dict[Locator, Result], written_by: float
    ) -> None:
        await self._objects.delete(objects, permit, results, written_by)

    @abstractmethod
    async def _empty_among(
        self, permit: Permit, results: dict[Locator, Result], folders: list[Locator]
    ) -> set[Locator]:
        """One that cannot be looked into gets its reason in `results`."""


def _depth(folder: Locator) -> int:
    return folder.path.count("/")
