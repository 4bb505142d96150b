"""Opens the place where segments are kept."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reconciler.settings import Settings
from reconciler.stores.calls import Timer
from reconciler.stores.registry import address_of, kind_of
from reconciler.stores.store import Location as Location


@asynccontextmanager
async def open_location(settings: Settings) -> AsyncIterator[Location | None]:
    if not (journal := settings.journal_store):
        yield None
        return
    location = kind_of(journal).open_journal(address_of(journal), Timer(settings.storage_timeout_seconds))
    try:
        yield location
    finally:
        await location.close()
