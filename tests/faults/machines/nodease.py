"""Nodease's writes, and what must hold for its rows."""

from contextlib import suppress

import asyncpg
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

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

    def everything(self):
        return self.run(everything(self.db))

    def remove_objects(self, rows, checked, shared, storage_works):
        if storage_works:
            self.objects -= checked
        return [None if row["item"] in self.objects else "deleted" for row in rows]

    def attempt(self, call):
        """Returns whether the database accepted a write of the host's."""

        async def in_savepoint():
            with suppress(asyncpg.PostgresError):
                async with self.db.transaction():
                    await call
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
            self.chunks_added += 2 * self.attempt(self.world.org.ingest(document, 2))
        elif write == "chunks":
            self.chunks_added += 2 * self.attempt(self.world.org.add_chunks(document, 2))
        elif write == "status":
            self.attempt(self.db.execute("UPDATE documents SET status = 'completed' WHERE id = $1", document))
        else:
            self.attempt(self.db.execute("UPDATE knowledge_bases SET lifecycle_state = 'active'"))

    @rule(pick=picks)
    def request_document_delete(self, pick):
        document = self.document(pick)
        assert self.attempt(self.world.org.delete_document(document)) == (document not in self.deleted)
        self.deleted.add(document)

    @rule(pick=picks)
    def request_kb_delete(self, pick):
        kb = self.kbs[pick % 2]
        assert self.attempt(self.world.org.delete_kb(kb)) == (kb not in self.deleted)
        self.deleted |= {kb, *(document for document, its_kb in self.kb_of.items() if its_kb == kb)}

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
        assert purges == self.run(self.world.count("audit_logs"))

    def check_the_end(self):
        self.receipts_are_true()
