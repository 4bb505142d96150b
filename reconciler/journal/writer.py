"""Brings the journal up to date, and records in the database how the two compare."""

from reconciler.database.journal import JournalState, JournalTables
from reconciler.journal.comparison import Comparison, compare
from reconciler.journal.faults import JournalError
from reconciler.journal.location import Location
from reconciler.journal.segments import Segment, encode

_SEGMENTS_PER_PASS = 50


async def synchronize(
    tables: JournalTables, location: Location, state: JournalState, *, whole: bool = False
) -> Comparison:
    """One bounded pass. It also writes while the database is behind, so that a second restore loses nothing."""
    comparison = None
    try:
        # First, so that nothing is written to an empty mount point or into another database's journal.
        comparison = await compare(tables, location, state, whole=whole)
        started = state.privileged and not state.journal
        if started:
            await tables.start(state.permit, comparison.journal)
        if started or state.pending:
            await _write(tables, location, state.permit, comparison.newest)
    except JournalError as error:
        await _record(tables, state, comparison, error.fault)
        raise
    await _record(tables, state, comparison, None)
    return comparison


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
