"""Several owners and the host take turns at the SQL functions, in any order. After every step the guarantees hold."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

import asyncpg
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from reconciler.reasons import EventType
from reconciler.sandbox.host import RETRIEVABLE
from tests.support.host_rows import everything
from tests.support.steps import call_step

TYPES = list(EventType)
OWNERS = ("a", "b", "c")
FINISHED = ("succeeded", "cancelled", "dead_lettered")
picks = st.integers(0, 50)


@dataclass
class Claim:
    owner: str
    fence: str
    events: list
    prepared: list = field(default_factory=list)
    stale: bool = False


class Machine(RuleBasedStateMachine):
    """Each example runs in a transaction of its own, which is rolled back."""

    def __init__(self, world, run):
        super().__init__()
        self.world, self.db, self.run = world, world.db, run
        self.transaction = self.db.transaction()
        run(self.transaction.start())
        self.kbs = [world.kb]
        self.kb_of = {}
        self.deleted = set()
        self.objects = set()
        self.chunks_added = 0
        self.claims = []
        self.finished = {}

    def step(self, step, claim=None, **arguments):
        if claim:
            arguments |= {"owner": claim.owner, "fence": claim.fence}
            arguments |= {} if step == "settle" else {"events": claim.events}
        before = self.run(everything(self.db)) if claim and claim.stale else None
        reply = self.run(call_step(self.db, step, **arguments))
        assert before is None or self.run(everything(self.db)) == before, "a stale owner changed a row"
        return reply["result"]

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

    def latest_claim(self, pick):
        return self.claims[-1 - pick % min(len(self.claims), 3)]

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

    @rule(owner=st.sampled_from(OWNERS), size=st.integers(1, 3), alone=st.booleans())
    def claim(self, owner, size, alone=False):
        attempts = "SELECT sum(attempt_count) FROM knowledge_ingestion_outbox"
        before = self.run(self.db.fetchval(attempts))
        (reply,) = self.step(
            "claim",
            owner=owner,
            lease_seconds=600,
            types=TYPES,
            size=size,
            after_lane="",
            alone=alone,
            retries_before=None,
        )
        assert self.run(self.db.fetchval(attempts)) - before == len(reply["events"]) <= size
        if reply["events"]:
            self.claims.append(claim := Claim(owner, reply["fence"], reply["events"]))
            claim.prepared = [row for row in self.step("prepare", claim, size=2, cursor=None) if row["item"]]

    @precondition(lambda self: self.claims)
    @rule(pick=picks, storage_works=st.booleans(), budget=st.sampled_from([1, 4, 100]))
    def complete(self, pick, storage_works, budget):
        claim = self.latest_claim(pick)
        events, items, stamps = ([row[name] for row in claim.prepared] for name in ("event", "item", "stamp"))
        (check,) = self.step("check_sharing", claim, items=items, prefixes=[], rows=10, bytes=1000, longest=None)
        checked = set(items) - set(check["changed"])
        assert not (claim.stale and (checked or check["held"])), "a stale owner was allowed a storage call"
        if storage_works:
            self.objects -= checked
        outcomes = [None if item in self.objects else "deleted" for item in items]
        removal = {"item_events": events, "items": items, "stamps": stamps, "outcomes": outcomes}
        self.step("complete", claim, closing=claim.events, **removal, budget=budget)

    @precondition(lambda self: self.claims)
    @rule(pick=picks, action=st.sampled_from(["continue", "wait", "retry"]))
    def settle(self, pick, action):
        claim = self.latest_claim(pick)
        verdicts = {event: {"action": action, "reason": "object_failed"} for event in claim.events}
        self.step("settle", claim, verdicts=verdicts, base=0, max=0)
        claim.stale = True

    @precondition(lambda self: self.claims)
    @rule(pick=picks)
    def renew(self, pick):
        self.step("renew", self.latest_claim(pick), lease_seconds=600)

    @precondition(lambda self: self.claims)
    @rule(pick=picks)
    def expire(self, pick):
        claim = self.latest_claim(pick)
        expire = "UPDATE knowledge_ingestion_outbox SET lease_expires_at = now() WHERE fencing_token = $1"
        self.run(self.db.execute(expire, claim.fence))
        claim.stale = True

    @rule()
    def recover(self):
        self.step("recover", types=TYPES, size=100)

    @rule(owner=st.sampled_from(OWNERS))
    def release(self, owner):
        self.step("release", owner=owner)
        for claim in self.claims:
            claim.stale |= claim.owner == owner

    @invariant()
    def nothing_deleted_is_retrievable_and_nothing_live_is_lost(self):
        retrievable = self.run(self.db.fetch(f"SELECT DISTINCT document_id::text FROM ({RETRIEVABLE}) c"))
        assert not self.deleted & {row[0] for row in retrievable}
        rows = {row[0] for row in self.run(self.db.fetch("SELECT id::text FROM documents"))}
        assert self.kb_of.keys() - self.deleted <= self.objects <= rows, "a live object or an object's row is gone"

    @invariant()
    def receipts_are_true_and_final(self):
        events = self.run(self.db.fetch("SELECT * FROM knowledge_ingestion_outbox"))
        documents = self.run(self.db.fetch("SELECT id, file_path FROM documents"))
        present = {str(row[0]) for row in (*documents, *self.run(self.db.fetch("SELECT id FROM knowledge_bases")))}
        for event in events:
            record = (event["status"], event["updated_at"], event["safe_metadata"])
            if event["status"] in FINISHED or event["id"] in self.finished:
                assert self.finished.setdefault(event["id"], record) == record
            assert event["status"] != "succeeded" or not present & set(event["target_ref"].values())

        def total(name):
            return sum(event["safe_metadata"].get(name, 0) for event in events)

        assert total("documents_deleted") == len(self.kb_of) - len(documents)
        assert total("objects_deleted") == len(self.kb_of) - sum(row[1] is not None for row in documents)
        assert total("chunks_deleted") == self.chunks_added - self.run(self.world.count("document_chunks"))
        purges = sum(event["event_type"].endswith(".purge") for event in events)
        assert purges == self.run(self.world.count("audit_logs"))

    def teardown(self):
        try:
            self.run(self.world.expire_leases())
            self.recover()
            for turn in range(100):
                if not self.run(self.world.events("status <> ALL ($1)", FINISHED)):
                    break
                self.claim("last", 3, alone=turn % 2 == 1)
                self.complete(0, True, 100)
                self.settle(0, "continue")
            assert self.run(self.world.events("status <> ALL ($1)", FINISHED)) == 0, "the queue did not converge"
            self.receipts_are_true_and_final()
        finally:
            self.run(self.transaction.rollback())


async def test_the_guarantees_hold_after_every_step(world):
    loop = asyncio.get_running_loop()

    def run(call):
        return asyncio.run_coroutine_threadsafe(call, loop).result()

    limits = settings(max_examples=60, stateful_step_count=40)
    await asyncio.to_thread(run_state_machine_as_test, lambda: Machine(world, run), settings=limits)
