"""A fault costs only its own scope: a row's holds up that row, and the database's is an outage."""

import json
from urllib.parse import urlsplit

import pytest

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import DatabaseError
from reconciler.sandbox.host import Organization
from tests.support import host_rows
from tests.support.bulk import add_documents, delete_each_document
from tests.support.process import until


async def test_slow_rows_hold_up_neither_their_batches_nor_another_organization(world):
    await add_documents(world.db, world.kb, (f"{n}.pdf" if n % 500 else "" for n in range(1500)))
    await delete_each_document(world.org)
    world.file("1.pdf")
    await world.add_trigger("documents", "OLD.file_path = ''", "PERFORM pg_sleep(600)")
    # No time limit comes to the rescue.
    world.start(database_timeout_seconds=600)
    await until(lambda: world.count("pg_stat_activity", "wait_event = 'PgSleep' AND datname = current_database()"))
    other = await Organization.create(world.db)
    await world.reaches(await other.delete_document(await other.add_document(await other.add_kb())), "succeeded")

    async def only_the_slow_ones_are_left():
        return await world.events("status <> 'succeeded'") == await world.count("documents") == 3

    await until(only_the_slow_ones_are_left, 120)


@pytest.mark.parametrize("each", ["ROW", "STATEMENT"])
@pytest.mark.slow
async def test_a_trigger_that_is_slow_but_ends_is_waited_for(world, each):
    event = await world.deleted(world.file())
    await world.db.execute(
        f"""CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_sleep(2.1); RETURN NULL; END $$;
            CREATE TRIGGER slow AFTER DELETE ON documents FOR EACH {each} EXECUTE FUNCTION slow()"""
    )
    await world.drain()
    assert (await world.receipt(event))["objects_deleted"] == (await world.event(event))["attempt_count"] == 1


async def test_locked_chunks_keep_only_their_own_documents(world):
    documents = [await world.document(chunks=2) for _ in range(200)]
    event = await world.org.delete_kb(world.kb)
    await (await world.in_transaction()).connection.execute(
        "SELECT FROM document_chunks WHERE document_id = ANY ($1) AND chunk_index = 1 FOR UPDATE", documents[::20]
    )
    await world.drain()
    assert set(await world.db.fetchval("SELECT array_agg(id) FROM documents")) == set(documents[::20])
    assert (await world.state(event), (await world.event(event))["attempt_count"]) == (
        ("retry_scheduled", "row_busy"),
        0,
    )


async def test_a_renamed_column_is_an_outage_that_ends_by_itself(world):
    event = await world.deleted(file := world.file())
    await world.db.execute("ALTER TABLE document_chunks RENAME document_id TO owner_id")
    daemon = world.start()
    await until(lambda: daemon.metric("reconciler_store_paused", store="database"))
    await until(lambda: daemon.lines("loop_failed"))
    doctor = await world.cli("doctor", database_url=await world.login("worker"))
    assert doctor.code == 1 and "document_chunks.document_id is missing" in doctor.out
    assert "document_chunks.document_id" in (await world.cli("status")).out
    assert (file.exists(), (await world.event(event))["attempt_count"]) == (True, 0)

    await world.db.execute("ALTER TABLE document_chunks RENAME owner_id TO document_id")
    await world.reaches(event, "succeeded")
    await until(lambda: daemon.lines("store_resumed"))


async def test_every_column_that_the_purge_needs_is_known_to_the_check_for_faults(world):
    """Renames all the other columns, and then cleans up every kind of target."""
    await world.org.ingest(document := await world.document(world.file()))
    version = await world.org.ingest(document)
    await host_rows.add_job(world.org, world.kb, document, "succeeded", result_document_version_id=version)
    await world.drain(event_types="document.purge")
    await world.org.add_document(kb := await world.org.add_kb(), chunks=6000)
    await world.org.delete_kb(kb)
    await world.org.delete_document(document)
    await world.db.execute(
        "ALTER TABLE documents DISABLE TRIGGER USER; ALTER TABLE knowledge_bases DISABLE TRIGGER USER"
    )
    columns = await world.db.fetch(
        "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'"
    )
    for table, column in columns:
        await world.db.execute(f'BEGIN; ALTER TABLE {table} RENAME "{column}" TO renamed_{column}')
        await world.db.execute(
            "ROLLBACK" if await world.db.fetchval("SELECT knowledge_lifecycle.list_faults()") else "COMMIT"
        )
    await world.drain()
    assert await world.all_events("status = 'succeeded'")


@pytest.mark.parametrize("table", ["documents", "document_chunks", "knowledge_bases", "knowledge_ingestion_outbox"])
async def test_rows_behind_row_security_are_not_taken_for_gone(world, table):
    event = await world.deleted(file := world.file())
    owner = urlsplit(await world.login()).username
    await world.db.execute(
        f"""GRANT ALL ON SCHEMA knowledge_lifecycle TO {owner};
            GRANT ALL ON ALL TABLES IN SCHEMA public, knowledge_lifecycle TO {owner};
            ALTER TABLE {table} OWNER TO {owner}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"""
    )
    for (routine,) in await world.db.fetch(
        "SELECT oid::regprocedure::text FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace"
    ):
        await world.db.execute(f"ALTER ROUTINE {routine} OWNER TO {owner}")
    with pytest.raises(DatabaseError, match="doctor"):
        await world.drain()
    assert (await world.state(event), file.exists()) == (("pending", None), True)
    assert f"Row security can hide rows of public.{table}" in json.dumps((await world.cli("doctor", "--json")).json)

    await world.db.execute(f"ALTER ROLE {owner} BYPASSRLS")
    await world.drain()
    assert (await world.receipt(event))["objects_deleted"] == 1


@pytest.mark.parametrize("body", ["INSERT INTO public.dropped VALUES (1)", "RAISE disk_full"])
@pytest.mark.slow
async def test_a_host_trigger_that_is_broken_for_every_row_stops_the_removal_of_files(world, body):
    files = [world.file() for _ in range(30)]
    await add_documents(world.db, world.kb, files)
    await delete_each_document(world.org)
    repair = await world.add_trigger("documents", "true", body)
    with pytest.raises(ReconcilerError, match="doctor"):
        await world.drain(batch_size=3, concurrency=2)
    assert await world.events("safe_reason_code = 'database_fault' AND attempt_count = 0") == 30
    # Only the batches that were in flight when the fault showed.
    assert sum(file.exists() for file in files) >= 24

    await world.db.execute(repair)
    await world.make_due()
    await world.drain()
    assert await world.all_events("status = 'succeeded'")


async def test_a_trigger_that_refuses_every_row_is_an_outage_in_later_runs_too(world):
    files = [world.file() for _ in range(160)]
    await add_documents(world.db, world.kb, files)
    await delete_each_document(world.org)
    await world.add_trigger("documents", "true")
    for _ in range(2):
        with pytest.raises(ReconcilerError, match="doctor"):
            await world.drain(batch_size=40, concurrency=2)
        assert await world.events("safe_reason_code = 'database_fault' AND attempt_count = 0") == 160
        assert sum(file.exists() for file in files) >= 80
        await world.make_due()


async def test_a_trigger_that_is_broken_for_one_row_holds_up_only_that_row(world):
    broken, mate = await world.deleted(""), await world.deleted()
    await world.add_trigger("documents", "OLD.file_path = ''", "INSERT INTO public.dropped VALUES (1)")
    await world.drain()
    assert [await world.state(each) for each in (broken, mate)] == [
        ("retry_scheduled", "database_fault"),
        ("succeeded", None),
    ]


@pytest.mark.parametrize("metadata", ['{"claim_alone": true}', "{}"])
@pytest.mark.slow
async def test_a_single_run_does_the_work_behind_a_locked_event_and_says_that_one_is_left(world, metadata):
    await world.add_event(safe_metadata=f"'{metadata}'", created_at="now() - interval '1 h'")
    await (await world.in_transaction()).connection.execute("SELECT FROM knowledge_ingestion_outbox FOR UPDATE")
    await world.add_event(count=30)
    with pytest.raises(ReconcilerError, match="locked"):
        await world.drain(batch_size=5)
    assert await world.events("status = 'succeeded'") == 30
