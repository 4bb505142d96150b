"""Opens the place where segments are kept."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reconciler.ownership.owner import JOURNAL
from reconciler.settings import Settings
from reconciler.stores.calls import Timer
from reconciler.stores.registry import journal_url, kind_of
from reconciler.stores.store import Location as Location


@asynccontextmanager
async def open_location(settings: Settings) -> AsyncIterator[Location | None]:
    if not settings.journal:
        yield None
        return
    kind = kind_of(url := journal_url(settings.journal, settings))
    location = kind.open_journal(kind.parse_url(JOURNAL, url), Timer(settings.storage_timeout_seconds))
    try:
        yield location
    finally:
        await location.close()
