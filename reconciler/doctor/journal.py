"""The journal, if one is configured or in use."""

from reconciler.doctor.finding import Finding
from reconciler.journal.faults import NOT_WITH_A_MODEL, Fault, JournalError
from reconciler.journal.standing import standing
from reconciler.postgres.connection import Connection
from reconciler.schema import catalog
from reconciler.schema.hosts import MODEL
from reconciler.settings import Settings


async def examine(connection: Connection, settings: Settings) -> list[Finding]:
    if settings.journal and await catalog.installed_host(connection) is MODEL:
        return [Finding("journal", "problem", f"T{NOT_WITH_A_MODEL[1:]}.", "Remove the setting.")]
    if not (found := await standing(connection, settings, whole=True)):
        return []
    # It is run with the daemon's settings, and a daemon with these would get no work.
    if problem := found.problem or (None if settings.journal else JournalError(Fault.NOT_CONFIGURED)):
        return [Finding("journal", "problem", problem.finding, problem.fault.remedy)]
    if not found.in_use:
        return [Finding("journal", "ok", "It can be listed. Its use begins when a replica starts with it.")]
    return [Finding("journal", "ok", "It is complete, and the database knows all of it.")]
