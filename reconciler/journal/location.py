"""Where segments are kept."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from reconciler.journal.folder import Folder
from reconciler.settings import Settings
from reconciler.stores.markers import Markers


class Location(Protocol):
    """Every failure is a JournalError."""

    @property
    def markers(self) -> Markers:
        """Unlike the rest, these raise Outage."""

    async def sizes(self, start: str) -> dict[str, int]:
        """Of the segments whose names sort after `start`."""

    async def read(self, name: str) -> bytes: ...

    async def write(self, name: str, data: bytes) -> None:
        """Whole or not at all, and durably. A name is only ever written again with the same data."""

    async def close(self) -> None: ...


@asynccontextmanager
async def open_location(settings: Settings) -> AsyncIterator[Location | None]:
    location: Location
    if not settings.journal:
        yield None
        return
    if settings.journal.startswith("s3://"):
        # Imported here, because the SDK is slow to load and large.
        from reconciler.journal.bucket import Bucket

        location = Bucket(settings.journal, settings.s3_endpoint_url, settings.storage_timeout_seconds)
    else:
        location = Folder(settings.journal, settings.storage_timeout_seconds)
    try:
        yield location
    finally:
        await location.markers.close()
        await location.close()
