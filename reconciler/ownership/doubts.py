"""After a store has changed hands, finds the waiting deletes that can still be undone. For Nodease."""

import uuid

from reconciler.ownership.tables import OwnershipTables
from reconciler.stores.calls import always, for_each
from reconciler.stores.locators import Locator
from reconciler.stores.stores import Stores

_FIRST = str(uuid.UUID(int=0))


async def any_in_doubt(tables: OwnershipTables) -> bool:
    return bool(await tables.deletes_in_doubt(_FIRST))


async def look_for_files(tables: OwnershipTables, stores: Stores) -> int:
    """Returns how many deletes stay in doubt, because one of their files was not found. Raises Outage."""
    lacking: set[str] = set()

    async def look_for(file: tuple[str, str]) -> None:
        event, text = file
        locator = stores.parser.parse(text)
        if event not in lacking and not (
            isinstance(locator, Locator) and await stores[locator.store].objects.exists(locator, always)
        ):
            lacking.add(event)

    after = _FIRST
    while deletes := await tables.deletes_in_doubt(after):
        await for_each(((event, text) for event, locators in deletes.items() for text in locators), look_for)
        await tables.note_files_seen([event for event in deletes if event not in lacking])
        after = max(deletes)
    return len(lacking)
