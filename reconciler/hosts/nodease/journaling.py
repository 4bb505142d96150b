"""For the commands whose change must be in the journal before they return."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from uuid import UUID

import anyio
import asyncpg

from reconciler.errors import ReconcilerError
from reconciler.journal import tables as journal
from reconciler.journal.faults import JournalError
from reconciler.journal.location import Location, open_location
from reconciler.journal.owners import journal_owner
from reconciler.journal.writer import may_write, synchronize
from reconciler.postgres.connection import Connection
from reconciler.settings import Settings

_WAIT_SECONDS = 10


@asynccontextmanager
async def journaled(db: Connection, organization: UUID) -> AsyncIterator[None]:
    """A command that cannot write to the journal itself waits for a replica to do it."""
    async with open_location(Settings.load()) as location:
        # Beforehand too, so that the database learns if it is behind. A hold is placed whatever this finds.
        await _try_to_write(db, location)
        yield
        deadline = time.monotonic() + _WAIT_SECONDS
        while await journal.lacks(db, organization):
            cause = await _try_to_write(db, location)
            if not await journal.lacks(db, organization):
                return
            if time.monotonic() > deadline:
                raise ReconcilerError(
                    f"the change is made, but it is not in the journal yet, so a restore would lose it. {cause}"
                )
            await anyio.sleep(0.25)


async def _try_to_write(db: Connection, location: Location | None) -> str:
    """Returns what to say if the change is still missing afterwards."""
    if location:
        tables = journal.JournalTables.on(db)
        try:
            with suppress(asyncpg.InsufficientPrivilegeError, asyncpg.LockNotAvailableError):
                state = await tables.state()
                await synchronize(tables, location, state, partial(may_write, journal_owner(db, location), state))
        except JournalError as error:
            return str(error)
    return "Start a replica that has the journal, or run this again with RECONCILER_JOURNAL set."
