"""Listing and removing the blobs below a prefix, and its directories if the account has any."""

import math
from dataclasses import dataclass, field
from functools import partial

from reconciler.reasons import Reason
from reconciler.stores.azure.container import Container, sights_of
from reconciler.stores.azure.errors import AzureError
from reconciler.stores.azure.objects import ContainerObjects
from reconciler.stores.calls import Permit, for_each
from reconciler.stores.flat_folders import FlatFolders, FoldersLast, entries_of
from reconciler.stores.locators import Locator
from reconciler.stores.store import FolderPage, Result
from reconciler.stores.trust import StoreTrust


@dataclass
class _Cursor:
    marker: str | None = None
    order: FoldersLast = field(default_factory=FoldersLast)
    has_history: bool = False


class ContainerFolders(FlatFolders):
    _objects: ContainerObjects

    def __init__(self, container: Container, objects: ContainerObjects, trust: StoreTrust) -> None:
        self._container = container
        self._objects = objects
        self._trust = trust

    async def page(
        self, prefix: Locator, cursor: object | None, size: int, permit: Permit, ours_since: float = math.inf
    ) -> FolderPage:
        cursor = cursor if isinstance(cursor, _Cursor) else _Cursor()
        ask = partial(self._container.page, prefix.path, size, permit, cursor.marker)
        try:
            with self._objects.noting_outage():
                listed = await self._container.retry(ask, permit)
                # A directory's name lacks the slash, so the listing of its contents does not show it.
                is_due = prefix.path.endswith("/") and not cursor.marker
                own = await self._objects.directory(prefix.path, permit) if is_due else None
        except AzureError as error:
            return FolderPage(obstacle=error.reason)
        sights = sights_of(listed.blobs)
        self._objects.remember(sights)
        cursor.marker = listed.marker
        cursor.has_history |= any(sight.has_history for sight in sights.values())
        ages = {blob.path: blob.age for blob in (own, *(sight.current for sight in sights.values())) if blob}
        entries = cursor.order.arrange(entries_of(ages.items()), is_last=not cursor.marker)
        page = FolderPage(entries, cursor if cursor.marker else None, hides_versions=cursor.has_history)
        has_shown = cursor.order.has_shown_an_entry or cursor.has_history
        if prefix.bare and not cursor.marker and not has_shown and not await self._trust.holds():
            self._objects.awaits_trust = True
            page.obstacle = Reason.STORE_NOT_TRUSTED
        return page

    async def _empty_among(
        self, permit: Permit, results: dict[Locator, Result], folders: list[Locator]
    ) -> set[Locator]:
        empty: set[Locator] = set()

        async def look_into(folder: Locator) -> None:
            try:
                if not await self._container.has_contents(folder.path, permit):
                    empty.add(folder)
            except AzureError as error:
                results[folder] = error.reason

        with self._objects.noting_outage():
            await for_each(folders, look_into)
        return empty
