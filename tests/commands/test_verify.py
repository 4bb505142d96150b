import pytest

from tests.support.host_rows import everything

OUTBOX = "knowledge_ingestion_outbox"


async def test_work_in_every_state_and_an_id_seeded_again_are_no_findings(world):
    reused = await world.document()
    await world.org.ingest(reused)
    await world.org.ingest(reused)
    await world.drain()
    await world.org.delete_document(reused)
    await world.deleted("../dead.pdf")
    await world.drain()
    await world.org.add_document(await world.org.add_kb(), id=reused)
    await world.document()
    await world.org.delete_kb(world.kb)
    holder = await world.in_transaction()
    await holder.connection.execute(f"SELECT FROM documents, knowledge_bases, {OUTBOX} FOR UPDATE")
    before = await everything(world.db)
    done = await world.cli("verify")
    assert (done.code, done.out.splitlines()[-1]) == (0, "No findings.")
    assert await everything(world.db) == before


@pytest.mark.parametrize(
    ("damage", "findings"),
    [
        (f"DELETE FROM {OUTBOX}", {"hidden_without_event": 3}),
        ("UPDATE documents SET status = 'completed'", {"retrievable_chunks": 6}),
        (f"UPDATE {OUTBOX} SET status = 'succeeded'", {"succeeded_with_rows": 2, "hidden_without_event": 3}),
        ("DELETE FROM audit_logs", {"purge_without_audit": 2}),
        (f"UPDATE {OUTBOX} SET status = 'leased', lease_expires_at = now() - interval '1 h'", {"expired_leases": 2}),
        ("ALTER TABLE knowledge_bases DISABLE TRIGGER USER", {"broken_guards": 2}),
        ("DROP TRIGGER reconciler_hidden_document_is_final ON documents", {"broken_guards": 1}),
    ],
)
async def test_each_kind_of_damage_is_counted(world, damage, findings):
    await world.deleted()
    await world.org.add_document(kb := await world.org.add_kb())
    await world.org.delete_kb(kb)
    await world.db.execute(f"SET session_replication_role = replica; {damage}")
    done = await world.cli("verify", "--json")
    assert (done.code, done.json["ok"]) == (1, False)
    assert {name: count for name, count in done.json["findings"].items() if count} == findings
