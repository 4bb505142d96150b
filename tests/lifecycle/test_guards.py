import asyncio

import asyncpg
import pytest

from tests.support.host_rows import sqlstate
from tests.support.process import until


async def test_no_writer_can_revive_move_or_drop_a_hidden_document(world):
    document = await world.document(world.file(), chunks=0)
    version = await world.org.ingest(document, chunks=0)
    other_kb = await world.org.add_kb()
    await world.org.delete_document(document)
    for statement in (
        "UPDATE documents SET status = 'completed'",
        "UPDATE documents SET file_path = 'other.pdf'",
        "UPDATE documents SET file_path = NULL",
        f"UPDATE documents SET knowledge_base_id = '{other_kb}'",
        "DELETE FROM documents",
        f"UPDATE knowledge_bases SET active_document_version_id = '{version}'",
    ):
        assert await sqlstate(world.db.execute(statement)) == "KL409", statement
    assert await world.db.execute("UPDATE documents SET error_message = 'late', status = status") == "UPDATE 1"


async def test_a_deleted_kb_stays_deleted_and_takes_nothing_in(world):
    outside = await world.org.add_document(await world.org.add_kb())
    version = await world.org.ingest(outside)
    await world.org.delete_kb(world.kb)
    for statement in (
        f"UPDATE knowledge_bases SET lifecycle_state = 'active' WHERE id = '{world.kb}'",
        f"UPDATE knowledge_bases SET lifecycle_state = 'archived' WHERE id = '{world.kb}'",
        f"UPDATE knowledge_bases SET active_document_version_id = '{version}' WHERE id = '{world.kb}'",
        f"UPDATE documents SET knowledge_base_id = '{world.kb}'",
    ):
        assert await sqlstate(world.db.execute(statement)) == "KL409", statement
    assert await sqlstate(world.document()) == "KL409"


async def test_an_ingestion_that_finishes_after_the_delete_shows_nothing_and_leaves_nothing(world):
    document = await world.document(world.file())
    version = await world.org.ingest(document)
    event = await world.org.delete_document(document)
    assert await sqlstate(world.org.ingest(document)) == "KL409"
    await world.db.execute("UPDATE document_versions SET status = 'ready'")
    await world.org.add_chunks(document, 2)
    await world.org.add_chunks(document, 2, version)
    assert await world.org.retrievable(world.kb) == 0
    await world.drain()
    assert (await world.receipt(event))["chunks_deleted"] == 10
    assert [await world.count(table) for table in ("documents", "document_versions", "document_chunks")] == [0, 0, 0]


async def blocked(world, call):
    task = asyncio.create_task(sqlstate(call))
    await until(lambda: task.done() or world.count("pg_stat_activity", "wait_event_type = 'Lock'"))
    return task


async def test_a_document_uncommitted_before_the_kb_delete_ends_hidden(world):
    writer, deleter = await world.in_transaction(), await world.in_transaction()
    await writer.add_document(world.kb)
    delete = await blocked(world, deleter.delete_kb(world.kb))
    await writer.connection.execute("COMMIT")
    assert await delete is None
    await deleter.connection.execute("COMMIT")
    assert await world.count("documents", "status = 'delete_pending'") == 1


async def test_a_document_inserted_during_the_kb_delete_is_refused(world):
    writer, deleter = await world.in_transaction(), await world.in_transaction()
    await deleter.delete_kb(world.kb)
    insert = await blocked(world, writer.add_document(world.kb))
    await deleter.connection.execute("COMMIT")
    assert await insert == "KL409"


@pytest.mark.parametrize("isolation", ["repeatable read", "serializable"])
async def test_a_kb_delete_that_cannot_see_a_new_document_fails_and_works_when_repeated(world, isolation):
    deleter = await world.in_transaction(isolation)
    await world.document()
    assert await sqlstate(deleter.delete_kb(world.kb)) == "40001"
    await deleter.connection.execute(f"ROLLBACK; BEGIN ISOLATION LEVEL {isolation}")
    await deleter.delete_kb(world.kb)
    await deleter.connection.execute("COMMIT")
    assert await world.org.retrievable(world.kb) == 0


async def refusing_guard(call):
    with pytest.raises(asyncpg.PostgresError) as refusal:
        await call
    assert refusal.value.sqlstate == "KL409"
    return refusal.value.detail


async def test_a_before_trigger_cannot_move_a_document_into_a_deleted_kb(world):
    await world.org.add_document(await world.org.add_kb())
    await world.org.delete_kb(world.kb)
    await world.db.execute(
        f"""CREATE FUNCTION move() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN NEW.knowledge_base_id = '{world.kb}'; RETURN NEW; END $$;
            CREATE TRIGGER move BEFORE UPDATE ON documents FOR EACH ROW EXECUTE FUNCTION move()"""
    )
    update = world.db.execute("UPDATE documents SET error_message = 'late'")
    assert await refusing_guard(update) == "reconciler_moved_document_needs_live_kb"


@pytest.mark.parametrize(
    ("change", "status", "state"),
    [
        ("ALTER TABLE documents ALTER status TYPE text, ALTER file_path TYPE text;"
         "ALTER TABLE knowledge_bases ALTER lifecycle_state TYPE text", "status", "lifecycle_state"),
        ("ALTER TABLE documents RENAME status TO phase; ALTER TABLE documents RENAME file_path TO path;"
         "ALTER TABLE knowledge_bases RENAME lifecycle_state TO phase", "phase", "phase"),
    ],
    ids=["retyped", "renamed"],
)  # fmt: skip
async def test_a_session_that_outlives_a_change_of_columns_still_writes_and_is_guarded(world, change, status, state):
    live, hidden, deleted_kb = await world.document(), await world.document(chunks=0), await world.org.add_kb()
    await world.org.delete_document(hidden)
    await world.org.delete_kb(deleted_kb)
    await world.db.execute(change)
    document = f"UPDATE documents SET {status} = 'failed' WHERE id = $1"
    kb = f"UPDATE knowledge_bases SET {state} = 'archived' WHERE id = $1"
    assert [await world.db.execute(document, live), await world.db.execute(kb, world.kb)] == ["UPDATE 1"] * 2
    for statement, row, guard in (
        (document, hidden, "hidden_document_is_final"),
        (kb, deleted_kb, "deleted_kb_is_final"),
        ("DELETE FROM documents WHERE id = $1", hidden, "hidden_document_awaits_purge"),
        (
            f"UPDATE documents SET knowledge_base_id = '{deleted_kb}' WHERE id = $1",
            live,
            "moved_document_needs_live_kb",
        ),
    ):
        assert await refusing_guard(world.db.execute(statement, row)) == f"reconciler_{guard}"
