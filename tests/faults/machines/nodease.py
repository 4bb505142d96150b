"""Nodease's writes, and what must hold for its rows."""

from contextlib import suppress

import asyncpg
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from reconciler.hosts.nodease import operations as nodease
from reconciler.sandbox.host import RETRIEVABLE
from tests.faults.machines.owners import Owners, picks
from tests.support.host_rows import everything


class NodeaseMachine(Owners):
    def __init__(self, world, run):
        super().__init__(world, run)
        self.kbs = [world.kb]
        self.kb_of = {}
        self.deleted = set()
        self.objects = set()
        self.chunks_added = 0
        # Each accepted delete's event, target and all that it hid. Each KB's latest ingestion: document and version.
        self.deletes, self.undone, self.ingested = [], set(), {}

    def everything(self):
        return self.run(everything(self.db))

    def scopes(self):
        return None, self.world.org.id

    def change_hold(self, scope, place):
        self.run(nodease.change_hold(self.db, place, scope, self.world.org.manager, None, None, "stop", place))

    def is_request(self, event):
        return event["event_type"].endswith(".purge")

    def remove_objects(self, rows, checked, shared, storage_works):
        if storage_works:
            self.objects -= checked
        return [None if row["id"] in self.objects else "deleted" for row in rows]

    def attempt(self, call):
        """Returns whether the database accepted a write of the host's, and keeps its result."""

        async def in_savepoint():
            with suppress(asyncpg.PostgresError):
                async with self.db.transaction():
                    self.result = await call
                return True
            return False

        return self.run(in_savepoint())

    def document(self, pick):
        return list(self.kb_of)[pick % len(self.kb_of)]

    @initialize()
    def seed(self):
        self.kbs.append(self.run(self.world.org.add_kb()))
        for pick in (0, 0, 0, 1):
            self.host_adds_document(pick)
        self.request_document_delete(0)
        self.claim("a", 2)

    @rule(pick=picks)
    def host_adds_document(self, pick):
        kb, document = self.kbs[pick % 2], f"{len(self.kb_of) + 1:08}-0000-0000-0000-000000000000"
        accepted = self.attempt(self.world.org.add_document(kb, document, 3, document))
        assert accepted == (kb not in self.deleted)
        if accepted:
            self.kb_of[document] = kb
            self.objects.add(document)
            self.chunks_added += 3

    @rule(pick=picks, write=st.sampled_from(["ingest", "chunks", "status", "restore"]))
    def host_writes(self, pick, write):
        document = self.document(pick)
        if not self.run(self.world.count("documents", "id = $1", document)):
            return
        if write == "ingest":
            if self.attempt(self.world.org.ingest(document, 2)):
                self.chunks_added += 2
                self.ingested[self.kb_of[document]] = document, self.result
        elif write == "chunks":
            self.chunks_added += 2 * self.attempt(self.world.org.add_chunks(document, 2))
        elif write == "status":
            self.attempt(self.db.execute("UPDATE documents SET status = 'completed' WHERE id = $1", document))
        else:
            self.attempt(self.db.execute("UPDATE knowledge_bases SET lifecycle_state = 'active'"))

    @rule(pick=picks)
    def request_document_delete(self, pick):
        document = self.document(pick)
        self.request(self.world.org.delete_document, document, [])

    @rule(pick=picks)
    def request_kb_delete(self, pick):
        kb = self.kbs[pick % 2]
        self.request(self.world.org.delete_kb, kb, [each for each, its_kb in self.kb_of.items() if its_kb == kb])

    def request(self, delete, target, documents):
        accepted = self.attempt(delete(target))
        assert accepted == (target not in self.deleted and not self.held)
        if accepted:
            self.deletes.append((self.result, target, {target, *documents} - self.deleted))
            self.deleted |= {target, *documents}

    @rule(pick=picks)
    def undo(self, pick):
        event, target, hidden = self.deletes[-1 - pick % len(self.deletes)]
        too_late = any(str(event) in claim.events for claim in self.claims) or self.kb_of.get(target) in self.deleted
        accepted = self.attempt(nodease.undo(self.db, self.world.org.id, self.world.org.manager, event, None))
        assert accepted == (not too_late and event not in self.undone), "an undo was wrongly accepted or refused"
        if accepted:
            self.undone.add(event)
            self.deleted -= hidden

    @invariant()
    def live_documents_are_whole_and_the_latest_ingestion_is_active(self):
        whole = """SELECT d.id::text FROM documents d JOIN document_chunks c ON c.document_id = d.id
                   WHERE d.status = 'completed' AND c.document_version_id IS NULL GROUP BY 1 HAVING count(*) >= 3"""
        assert {row[0] for row in self.run(self.db.fetch(whole))} == self.kb_of.keys() - self.deleted
        for document, version in self.ingested.values():
            if document not in self.deleted:
                assert self.run(self.world.count(f"({RETRIEVABLE}) c", "document_version_id = $1", version)) == 2

    @invariant()
    def nothing_deleted_is_retrievable_and_nothing_live_is_lost(self):
        retrievable = self.run(self.db.fetch(f"SELECT DISTINCT document_id::text FROM ({RETRIEVABLE}) c"))
        assert not self.deleted & {row[0] for row in retrievable}
        rows = {row[0] for row in self.run(self.db.fetch("SELECT id::text FROM documents"))}
        assert self.kb_of.keys() - self.deleted <= self.objects <= rows, "a live object or an object's row is gone"

    @invariant()
    def receipts_are_true(self):
        events = self.run(self.db.fetch("SELECT * FROM knowledge_ingestion_outbox"))
        documents = self.run(self.db.fetch("SELECT id, file_path FROM documents"))
        present = {str(row[0]) for row in (*documents, *self.run(self.db.fetch("SELECT id FROM knowledge_bases")))}
        for event in events:
            assert event["status"] != "succeeded" or not present & set(event["target_ref"].values())

        def total(name):
            return sum(event["safe_metadata"].get(name, 0) for event in events)

        assert total("documents_deleted") == len(self.kb_of) - len(documents)
        assert total("objects_deleted") == len(self.kb_of) - sum(row[1] is not None for row in documents)
        assert total("chunks_deleted") == self.chunks_added - self.run(self.world.count("document_chunks"))
        purges = sum(event["event_type"].endswith(".purge") for event in events)
        assert purges == self.run(self.world.count("audit_logs", "action = 'knowledge.delete'"))

    def check_the_end(self):
        self.receipts_are_true()
