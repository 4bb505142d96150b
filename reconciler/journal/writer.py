"""Brings the journal up to date, and records in the database how the two compare."""

from collections.abc import Awaitable, Callable

from reconciler.journal.comparison import Comparison, compare
from reconciler.journal.faults import Fault, JournalError
from reconciler.journal.location import Location
from reconciler.journal.segments import Segment, encode
from reconciler.journal.tables import JournalState, JournalTables
from reconciler.ownership.owner import Ownership
from reconciler.stores.calls import Outage

_SEGMENTS_PER_PASS = 50


async def synchronize(
    tables: JournalTables, location: Location, state: JournalState, is_ours: Callable[[], Awaitable[bool]]
) -> Comparison:
    """One bounded pass. The journal's owner also writes while it is behind, so that a second restore loses nothing."""
    comparison = None
    try:
        # First, so that nothing is written to an empty mount point or into another database's journal.
        comparison = await compare(tables, location, state)
        started = state.privileged and not state.journal
        if started:
            await tables.start(state.permit, comparison.journal)
        if await _ask(is_ours):
            if started or state.pending:
                await _write(tables, location, state.permit, comparison.newest)
        elif not comparison.lost:
            raise JournalError(Fault.NOT_OURS)
    except JournalError as error:
        await _record(tables, state, comparison, error.fault)
        raise
    await _record(tables, state, comparison, None)
    return comparison


async def may_write(owner: Ownership, state: JournalState) -> bool:
    """For a command, which leaves the marker to the daemon."""
    look = await (owner.note() if state.privileged else owner.look())
    return look.ours


async def _ask(is_ours: Callable[[], Awaitable[bool]]) -> bool:
    try:
        return await is_ours()
    except Outage as outage:
        raise JournalError(Fault.UNAVAILABLE, "Its owner's marker cannot be used.") from outage


async def _write(tables: JournalTables, location: Location, permit: str, newest: str) -> None:
    for _ in range(_SEGMENTS_PER_PASS):
        if not (sealed := await tables.seal(permit, newest)):
            return
        segment = Segment(**sealed)
        await location.write(segment.name, data := encode(segment))
        if not await tables.written(permit, segment.name, len(data)):
            return


async def _record(tables: JournalTables, state: JournalState, found: Comparison | None, fault: str | None) -> None:
    if not state.privileged:
        return
    if found is None:
        if fault != state.fault:
            await tables.record(state.permit, None, 0, None, fault)
    elif not state.compared or (found.newest, len(found.lost), fault) != (state.newest, state.lost, state.fault):
        await tables.record(state.permit, found.newest, len(found.lost), next(iter(found.lost), None), fault)
