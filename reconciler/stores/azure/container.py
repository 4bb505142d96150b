"""Looking into one container, and whether it is up.

Every look-up is a listing. Asked for a blob by its name, Azure may answer for another, since it tidies backslashes,
dots and slashes. A listing gives each name as it is, and also shows directories, versions and soft-deleted blobs.
"""

import time
import uuid
from functools import partial
from typing import NamedTuple

from reconciler.stores.azure.client import AzureClient, Blob, Page
from reconciler.stores.azure.errors import AzureError
from reconciler.stores.calls import Permit
from reconciler.stores.probing import Prober
from reconciler.stores.readings import Presence
from reconciler.stores.store import OURS, Outcome

# A name comes before all that only start with it, so a look-up's first page is short.
_GLANCE = 3
_PAGE = 1000
_UNVERSIONED_SECONDS = 60


class Sight(NamedTuple):
    """What a listing shows of one name."""

    current: Blob | None = None
    # Whether it has earlier versions, or was soft-deleted.
    has_history: bool = False

    @property
    def is_file(self) -> bool:
        return self.current is not None and not self.current.is_directory

    @property
    def presence(self) -> Presence:
        return Presence.PRESENT if self.current else Presence.ONLY_MARKERS if self.has_history else Presence.ABSENT

    def once_gone(self, otherwise: Outcome) -> Outcome:
        return Outcome.VERSION_KEPT if self.has_history else otherwise


def sights_of(blobs: list[Blob]) -> dict[str, Sight]:
    sights: dict[str, Sight] = {}
    for blob in blobs:
        sight = sights.get(blob.name, Sight())
        # An empty directory that can be restored holds nobody's data.
        history = sight.has_history or not (blob.is_current or blob.is_directory)
        sights[blob.name] = Sight(blob if blob.is_current else sight.current, history)
    return sights


class Container(Prober):
    def __init__(self, client: AzureClient, prefix: str) -> None:
        super().__init__(self._list_and_delete)
        self.client = client
        self._prefix = prefix
        self._unversioned_until = 0.0

    async def page(self, prefix: str, size: int, permit: Permit, marker: str | None = None) -> Page:
        """Also has what Azure keeps of deleted blobs."""
        ask = partial(self.client.list_page, prefix, size, permit, marker)
        if time.monotonic() < self._unversioned_until:
            return await ask(["deleted"])
        try:
            return await ask(["deleted", "versions"])
        except AzureError as error:
            if not error.unsupported:
                raise
        # An account with a hierarchical namespace has no versions, and may refuse to be asked for them.
        page = await ask(["deleted"])
        self._unversioned_until = time.monotonic() + _UNVERSIONED_SECONDS
        return page

    async def glance(self, name: str, permit: Permit) -> Sight:
        """Changes nothing, not even by a probe."""
        blobs: list[Blob] = []
        marker = None
        while True:
            page = await self.page(name, _PAGE if marker else _GLANCE, permit, marker)
            # One current blob and one that is not say all there is to know.
            blobs = list({blob.is_current: blob for blob in blobs + page.blobs if blob.name == name}.values())
            if not (marker := page.marker) or any(blob.name != name for blob in page.blobs):
                return sights_of(blobs).get(name, Sight())

    async def look_up(self, name: str, permit: Permit) -> Sight:
        return await self.retry(partial(self.glance, name, permit), permit)

    async def shows(self, name: str, permit: Permit) -> bool:
        """Any answer but yes or no is an outage."""
        try:
            return (await self.glance(name, permit)).is_file
        except AzureError as error:
            raise error.outage from error

    async def has_contents(self, folder: str, permit: Permit) -> bool:
        marker = None
        while True:
            page = await self.retry(partial(self.client.list_page, folder, _GLANCE, permit, marker), permit)
            if (found := any(blob.name != folder for blob in page.blobs)) or not (marker := page.marker):
                return found

    async def _list_and_delete(self, permit: Permit) -> None:
        """The two kinds of request that cleanup needs, for a blob that cannot exist."""
        name = f"{self._prefix}{OURS}probe-{uuid.uuid4().hex}"
        await self.glance(name, permit)
        try:
            await self.client.call(lambda sdk: sdk.delete_blob(name), permit)
        except AzureError as error:
            if not error.absent:
                raise
