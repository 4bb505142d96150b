"""Nodease's part in `verify`."""

from typing import Literal

from reconciler.hosts.nodease.schema import NODEASE
from reconciler.hosts.protocol import Check
from reconciler.journal.faults import Fault
from reconciler.journal.standing import standing
from reconciler.postgres.connection import Connection
from reconciler.schema import catalog, drift
from reconciler.settings import Settings

QUERIES = {
    "hidden_without_event": "hidden documents and KBs that no unfinished or dead event will remove",
    "retrievable_chunks": "chunks of deleted documents that retrieval returns",
    "succeeded_with_rows": "succeeded events whose rows remain",
    "purge_without_audit": "purge events with no audit row",
}
TABLES = [
    "audit_logs",
    "document_chunks",
    "document_versions",
    "documents",
    "knowledge_bases",
    "knowledge_ingestion_outbox",
]


async def broken(connection: Connection, kind: Literal["index", "trigger"]) -> list[str]:
    keys = await drift.broken(connection, kind, NODEASE.indexes() if kind == "index" else NODEASE.triggers())
    return [key.name for key in keys]


async def check_schema(connection: Connection) -> list[Check]:
    found = (
        ("broken_guards", "guard triggers that are missing, disabled or altered", await broken(connection, "trigger")),
        ("broken_indexes", "indexes that are missing, invalid or altered", await broken(connection, "index")),
        ("broken_functions", "functions that are missing or altered", await catalog.broken_routines(connection)),
    )
    return [Check(name, len(causes), meaning) for name, meaning, causes in found]


async def check_outside(connection: Connection, settings: Settings) -> list[Check]:
    if not (journal := await standing(connection, settings, whole=True)):
        return []
    causes = [str(journal.problem)] if journal.problem else []
    behind, other = (causes, []) if journal.problem and journal.problem.fault is Fault.BEHIND else ([], causes)
    return [
        Check("behind_journal", journal.lost_segments, "segments that the database does not know", behind),
        Check("journal_faults", len(other), "faults that keep the journal from being used", other),
    ]
