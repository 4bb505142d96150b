from reconciler.engine.worker import Worker
from reconciler.hosts.nodease import commands, migrate, verify
from reconciler.hosts.nodease.doctor import NodeaseExamination, require_prefix
from reconciler.hosts.nodease.schema import NODEASE
from reconciler.hosts.protocol import Chores, Commands, Examination, Host, Installer, Terms, Verifier
from reconciler.journal.keeper import JournalKeeper
from reconciler.journal.location import Location
from reconciler.ownership.owner import JOURNAL
from reconciler.postgres.connection import Connection
from reconciler.reasons import EventType, Reason
from reconciler.settings import Settings

# These come from rules, and from capture.
_NEVER = (
    Reason.AWAITING_APPROVAL,
    Reason.NEEDS_REVIEW,
    Reason.AWAITING_SCAN,
    Reason.LOCATOR_RELATIVE,
    Reason.STORE_NOT_CONFIGURED,
    Reason.FILTER_REFUSED,
    Reason.COLLECTION_NAME_REFUSED,
)


class Nodease(Host):
    schema = NODEASE
    installer: Installer = migrate
    commands: Commands = commands
    verifier: Verifier = verify
    has_undo = True
    terms = Terms(
        title="Nodease",
        event_types={
            EventType.DOCUMENT: "Documents",
            EventType.KNOWLEDGE_BASE: "Knowledge bases",
            EventType.VERSION: "Old versions",
        },
        reasons=[reason for reason in Reason if reason not in _NEVER],
        metrics=("documents_deleted", "chunks_deleted", "journal_stopped"),
        receipt={
            "documents_deleted": "{n} document{s} deleted",
            "chunks_deleted": "{n} chunk{s} deleted",
            "objects_deleted": "{n} object{s} deleted",
            "objects_missing": "{n} object{s} already gone",
            "objects_shared": "{n} object{s} kept, shared with a live document",
            "objects_version_kept": "{n} object{s} deleted, with old versions kept by the store",
            "objects_abandoned": "{n} object{s} left in place, abandoned by a manager",
            "target_missing": "the target was already gone",
        },
        unit="documents",
        triggers="guards",
        actor="the user",
        dependents="Chunks of text, with their vectors",
        not_covered="Uploads that no document named, the audit log, and data other than knowledge bases and their "
        "documents.",
    )

    async def require_stores(self, worker: Worker) -> None:
        worker.settings.require_store()

    def chores(self, worker: Worker, journal: Location | None) -> Chores:
        require_prefix(worker.settings)
        return JournalKeeper(worker.queue, journal, worker.owners.get(JOURNAL), worker.metrics)

    def examination(self, connection: Connection, settings: Settings) -> Examination:
        return NodeaseExamination(connection, settings)

    async def rules_to_sweep(self, connection: Connection, settings: Settings) -> None:
        require_prefix(settings)
