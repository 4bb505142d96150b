"""Compares the journal with what the database knows of it, and changes neither."""

from typing import NamedTuple

from reconciler.journal.faults import Fault, JournalError
from reconciler.journal.location import Location
from reconciler.journal.segments import NUMBER_DIGITS, decode, path_of, torn
from reconciler.journal.tables import JournalState, JournalTables


class Comparison(NamedTuple):
    # The journal's id, unless it is empty and has never been used.
    journal: str | None
    # The name of the last segment, or "".
    newest: str
    # The sizes of the segments that the database does not know, in order.
    lost: dict[str, int]
    # How many numbers before the last of those have no segment.
    gaps: int


async def compare(tables: JournalTables, location: Location, state: JournalState, *, whole: bool = False) -> Comparison:
    """Unless `whole`, it begins where the last comparison ended, so its cost does not grow with the journal."""
    start = "" if whole else state.checked[:NUMBER_DIGITS]
    # Others write meanwhile. What must exist is read before the listing, and what may exist after it.
    known = await tables.segments(start)
    listed = await location.sizes(start)

    required = {name for name, size in known.items() if size is not None} | ({state.newest} - {""})
    if missing := required - listed.keys():
        raise JournalError(Fault.INCOMPLETE, f"The first that is missing is {path_of(min(missing))}.")
    for name, size in known.items():
        if size is not None and listed[name] != size:
            raise torn(name)
    if unknown := listed.keys() - known.keys():
        unknown -= (await tables.segments(min(unknown)[:NUMBER_DIGITS])).keys()

    newest = max(listed, default="")
    journal = state.journal
    if sample := max(unknown, default="" if journal else newest):
        journal = decode(sample, await location.read(sample), journal).journal
    return Comparison(
        journal, newest, {name: listed[name] for name in sorted(unknown)}, _gaps(unknown, {*known, *listed})
    )


def _gaps(lost: set[str], names: set[str]) -> int:
    if not lost:
        return 0
    numbers = {int(name[:NUMBER_DIGITS]) for name in names}
    first, last = (int(name[:NUMBER_DIGITS]) for name in (min(lost), max(lost)))
    before = max((number for number in numbers if number < first), default=0)
    return last - before - sum(before < number <= last for number in numbers)
