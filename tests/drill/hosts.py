"""What the drill needs of a host. Each has a folder with its ledger, its writer and its checker's queries."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.drill.model import checker as model_checker
from tests.drill.model import messages
from tests.drill.model.writer import Writer as ModelWriter
from tests.drill.nodease import checker as nodease_checker
from tests.drill.nodease.writer import Writer as NodeaseWriter
from tests.support import library
from tests.support.databases import end_grace
from tests.support.world import OUTBOX

# In two parts, because each has an index.
_UNFINISHED = """SELECT organization_id, created_at FROM {0} e WHERE knowledge_lifecycle.is_queued(e)
    UNION ALL SELECT organization_id, created_at FROM {0} WHERE status = 'leased'"""


class Host(NamedTuple):
    install: Callable
    events: str
    writer: type
    checker: ModuleType
    has_journal: bool
    # A query for the events that have not ended.
    unfinished: str
    # A query for how much work the replicas have left.
    backlog: str
    # Statements for a hold that stops the cleanup of the tenant $1.
    place_hold: str
    release_hold: str
    # A statement that redrives the event $2 of the tenant $1.
    redrive: str


async def install_nodease(dsn):
    await migrate(Settings(database_url=dsn), lambda _: None, with_host_schema=True)
    await end_grace(dsn)


HOSTS = {
    "nodease": Host(
        install_nodease,
        f"public.{OUTBOX}",
        NodeaseWriter,
        nodease_checker,
        True,
        _UNFINISHED.format(OUTBOX),
        f"""SELECT (SELECT count(*) FROM ({_UNFINISHED.format(OUTBOX)}) e)
            + (SELECT pending::int FROM knowledge_lifecycle.journal_state())""",
        "SELECT knowledge_lifecycle.place_hold(id, created_by, NULL, NULL, 'a', true) FROM organization WHERE id = $1",
        "SELECT knowledge_lifecycle.release_hold(id, created_by, NULL, NULL, 'a') FROM organization WHERE id = $1",
        "SELECT knowledge_lifecycle.redrive(id, created_by, $2) FROM organization WHERE id = $1",
    ),
    "model": Host(
        messages.install,
        library.EVENTS,
        ModelWriter,
        model_checker,
        False,
        _UNFINISHED.format(library.EVENTS),
        f"""SELECT (SELECT count(*) FROM ({_UNFINISHED.format(library.EVENTS)}) e)
            + (SELECT count(*) FROM knowledge_lifecycle.captures)
            + (SELECT count(*) FROM knowledge_lifecycle.captured_items)
            + (SELECT count(*) FROM knowledge_lifecycle.remembered WHERE checked_at < now() - interval '1 day')""",
        "SELECT knowledge_lifecycle.place_hold($1, 'a', NULL)",
        "SELECT knowledge_lifecycle.release_hold($1, 'a', NULL)",
        "SELECT knowledge_lifecycle.redrive($1, $2, NULL, false)",
    ),
}
