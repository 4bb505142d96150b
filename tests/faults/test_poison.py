import pytest

from tests.support.process import until

pytestmark = pytest.mark.slow


async def test_malformed_events_are_dead_letters_and_their_batch_mates_succeed(world):
    targets = [{}, [], "text", 7, {"document_id": None}, {"document_id": "x" * 32}, {"document_id": {"a": 1}}]
    bad = [await world.add_event(target_ref=target) for target in targets]
    bad.append(await world.add_event("knowledge_base.purge", {"document_id": str(world.kb)}))
    bad.append(await world.add_event("document_version.cleanup_superseded", {"previous_document_version_id": "1"}))
    mate = await world.deleted(world.file())
    assert (await world.cli("run", "--once")).code == 0
    assert {await world.state(event) for event in bad} == {("dead_lettered", "event_malformed")}
    assert (await world.receipt(mate))["objects_deleted"] == 1


@pytest.mark.parametrize(
    "change",
    [
        "safe_metadata = '[1]'",
        "safe_metadata = 'null'",
        """safe_metadata = '{"chunks_deleted": "many", "waits": 1e99, "lease_expiries": [], "progress": 3}'""",
        """safe_metadata = '{"progress": {"cursor": 5, "failure": []}}'""",
        "attempt_count = 2147483647, created_at = '-infinity'",
        "status = 'leased', safe_metadata = '7'",
    ],
)
async def test_nonsense_in_an_events_bookkeeping_stops_nothing(world, change):
    await world.deleted(world.file())
    await world.org.delete_kb(world.kb)
    await world.db.execute(f"UPDATE knowledge_ingestion_outbox SET {change}")
    await world.drain()
    assert await world.events("status = 'succeeded'") == 2


@pytest.mark.parametrize(
    ("table", "on", "when"),
    [
        ("documents", "DELETE", "OLD.id = '{document}'"),
        ("document_chunks", "DELETE", "OLD.document_id = '{document}'"),
        ("knowledge_ingestion_outbox", "UPDATE", "NEW.id = '{event}' AND NEW.status = 'succeeded'"),
    ],
)
async def test_a_statement_that_fails_for_one_event_makes_one_dead_letter(world, table, on, when):
    for _ in range(20):
        event = await world.org.delete_document(document := await world.document(world.file()))
    await world.add_trigger(table, when.format(document=document, event=event), on=on)
    world.start(retry_base_seconds=0.01)
    assert (await world.reaches(event, "dead_lettered"))["safe_reason_code"] == "statement_failed"
    assert await world.events("status = 'succeeded' AND attempt_count = 1 AND safe_metadata ? 'objects_deleted'") == 19


@pytest.mark.parametrize("fault", ["pg_terminate_backend(pg_backend_pid())", "pg_sleep(60)"])
async def test_a_document_that_kills_or_stalls_its_statement_holds_up_only_itself(world, fault):
    await world.document("")
    await world.document()
    event = await world.org.delete_kb(world.kb)
    await world.add_trigger("documents", "OLD.file_path = ''", f"PERFORM {fault}")
    await world.drain(database_timeout_seconds=1)
    assert await world.state(event) == ("retry_scheduled", "statement_failed")
    assert (await world.count("documents"), await world.count("document_chunks")) == (1, 0)


@pytest.mark.parametrize("refused", ["NEW.status = 'leased'", "NEW.status = 'dead_lettered'", "true"])
async def test_an_event_whose_row_cannot_be_updated_stops_no_other(world, refused):
    poison = await world.add_event(target_ref={}, max_attempts=1)
    mates = [await world.deleted("../dead.pdf"), await world.deleted()]
    await world.add_trigger("knowledge_ingestion_outbox", f"NEW.id = '{poison}' AND {refused}", on="UPDATE")
    await world.drain()
    assert [(await world.state(mate))[0] for mate in mates] == ["dead_lettered", "succeeded"]
    crashed = await world.add_event(status="'leased'")
    await world.expire_leases()
    await world.drain()
    assert (await world.state(crashed))[0] == "succeeded"
    assert (await world.state(poison) == ("dead_lettered", "statement_failed")) == ("leased" in refused)


@pytest.mark.parametrize("table", ["document_chunks", "documents", "knowledge_bases"])
async def test_a_delete_that_a_trigger_skips_gives_no_receipt(world, table):
    await world.org.ingest(document := await world.document())
    await world.org.ingest(document)
    await world.org.delete_kb(world.kb)
    await world.db.execute(
        f"""CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
            CREATE TRIGGER skip BEFORE DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION skip()"""
    )
    await world.drain()
    assert await world.events("status = 'retry_scheduled' AND attempt_count = 1") == 1 + (table == "document_chunks")


async def test_a_suspect_holds_up_fresh_work_for_a_bounded_time(world, bucket, proxy):
    await world.deleted("uploads/slow.pdf")
    arrived, release = proxy.hold_deletes()
    world.start(storage_timeout_seconds=600)
    await arrived.wait()
    async with world.db.transaction():
        suspect = await world.add_event(safe_metadata="""'{"claim_alone": true}'""")
        first = await world.deleted()
    await world.reaches(first, "succeeded")
    await world.reaches(await world.deleted(), "succeeded")
    assert await world.state(suspect) == ("pending", None)
    release.set()
    await until(lambda: world.events("id = $1 AND status = 'succeeded'", suspect))
