"""The current blobs under the container's prefix."""

from collections.abc import AsyncIterator, Callable
from functools import partial

from reconciler.errors import ReconcilerError
from reconciler.stores.azure.address import ContainerAddress
from reconciler.stores.azure.client import Page
from reconciler.stores.azure.container import Container
from reconciler.stores.azure.errors import AzureError
from reconciler.stores.calls import always
from reconciler.stores.locators import Locator, Written
from reconciler.stores.probing import retry_after_pauses
from reconciler.stores.spellings import other_spellings
from reconciler.stores.store import OURS, Listed, ListingPage

_PAGE = 1000


class ContainerListing:
    def __init__(self, address: ContainerAddress, container: Container) -> None:
        self._address = address
        self._container = container
        self.title = f"the store {address.name}"
        self.all_too_young = (
            f"Every blob in {self.title} is too young to list, as it is after a copy. Wait, or lower --older-than."
        )

    async def pages(self) -> AsyncIterator[ListingPage]:
        marker = None
        while True:
            page = await self._list(marker)
            files = (blob for blob in page.blobs if not blob.path.endswith("/") and f"/{OURS}" not in f"/{blob.name}")
            yield ListingPage([Listed(it.name, it.modified, max(it.now - it.modified, 0), it.size) for it in files])
            if not (marker := page.marker):
                return

    def reader(self) -> Callable[[Written], set[str]]:
        return lambda locator: {
            spelling for name in self._address.names_meant(locator) for spelling in (name, *other_spellings(name))
        }

    async def look_up(self, locator: Locator) -> bool:
        return await self._container.shows(locator.path, always)

    async def _list(self, marker: str | None) -> Page:
        ask = partial(self._container.client.list_page, self._address.prefix, _PAGE, always, marker)
        try:
            return await retry_after_pauses(ask)
        except AzureError as error:
            fix = "check its credentials, and allow listing" if error.denied else "check its URL, and try again"
            raise ReconcilerError(f"cannot list {self.title} (HTTP status {error.status or 'none'}): {fix}") from None
