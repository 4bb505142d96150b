"""How the database stands to its journal, for `status`, `doctor` and `verify`."""

from typing import NamedTuple

from reconciler.journal.comparison import compare
from reconciler.journal.faults import Fault, JournalError
from reconciler.journal.location import open_location
from reconciler.journal.tables import JournalTables
from reconciler.postgres.connection import Connection
from reconciler.schema import catalog
from reconciler.settings import Settings


class Standing(NamedTuple):
    in_use: bool
    lost_segments: int
    # With NOT_CONFIGURED, nothing is known: no replica has compared the two since the database started.
    problem: JournalError | None

    def as_data(self) -> dict[str, object]:
        return {
            "in_use": self.in_use,
            "lost_segments": self.lost_segments,
            "problem": self.problem and self.problem.fault,
            "detail": self.problem and str(self.problem),
        }


async def standing(connection: Connection, settings: Settings, *, whole: bool) -> Standing | None:
    """None if there is no journal. Without the setting, it gives what the replicas have found."""
    if (await catalog.installed(connection)).version < catalog.SCHEMA_VERSION:
        return None
    tables = JournalTables.on(connection)
    state = await tables.state()
    lost, problem = state.lost, JournalError(Fault(state.fault), "A replica reports this.") if state.fault else None
    async with open_location(settings) as location:
        if location:
            try:
                lost = len((await compare(tables, location, state, whole=whole)).lost)
            except JournalError as error:
                return Standing(bool(state.journal), lost, error)
            # Listing says nothing of whether a replica can write.
            problem = problem if state.pending and state.fault != Fault.NOT_OURS else None
        elif not state.journal:
            return None
        elif not state.compared and not problem:
            problem = JournalError(Fault.NOT_CONFIGURED, "No replica has compared the two since the database started.")
    return Standing(bool(state.journal), lost, JournalError(Fault.BEHIND) if lost else problem)
