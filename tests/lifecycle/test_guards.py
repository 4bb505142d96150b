import asyncio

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
