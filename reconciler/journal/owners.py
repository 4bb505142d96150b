"""Every place of these settings that has an owner: the stores, and the journal."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from reconciler.engine.trust import StoredTrust
from reconciler.journal.location import Location, open_location
from reconciler.ownership.owner import JOURNAL, Ownership, owners_of
from reconciler.ownership.tables import OwnershipTables
from reconciler.postgres.connection import Connection
from reconciler.settings import Settings
from reconciler.stores.store import RecordStore, Store
from reconciler.stores.stores import Stores, open_stores
from reconciler.telemetry.metrics import Metrics


class Places(NamedTuple):
    stores: Stores
    journal: Location | None
    tables: OwnershipTables
    owners: dict[str, Ownership]


def all_owners(
    stores: Mapping[str, Store | RecordStore], journal: Location | None, tables: OwnershipTables
) -> dict[str, Ownership]:
    """The journal comes last."""
    markers = {name: store.markers for name, store in stores.items()}
    return owners_of(markers | ({JOURNAL: journal.markers} if journal else {}), tables)


def journal_owner(connection: Connection, journal: Location) -> Ownership:
    return all_owners({}, journal, OwnershipTables.on(connection))[JOURNAL]


@asynccontextmanager
async def open_places(connection: Connection, settings: Settings) -> AsyncIterator[Places]:
    """For a command."""
    async with open_stores(settings, Metrics(), StoredTrust(settings)) as stores, open_location(settings) as journal:
        tables = OwnershipTables.on(connection)
        yield Places(stores, journal, tables, all_owners(stores.every, journal, tables))
