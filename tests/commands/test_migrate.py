import asyncio

from reconciler.database import catalog
from reconciler.database.connection import connect
from tests.support.process import COMMAND, run_command, until
from tests.support.world import World


async def test_missing_host_tables_are_named_and_nothing_is_installed(empty_database):
    async with connect(empty_database) as db:
        await db.execute(catalog.HOST_SCHEMA + "DROP TABLE audit_logs, rag_answer_runs")
        for flags in ([], ["--with-host-schema"]):
            done = await run_command("migrate", *flags, database_url=empty_database)
            assert done.code == 1 and "tables: rag_answer_runs, audit_logs." in done.err
        assert await catalog.installed(db) == catalog.Installed()


async def test_with_host_schema_can_be_repeated(empty_database):
    runs = [run_command("migrate", "--with-host-schema", database_url=empty_database) for _ in range(2)]
    assert [done.code for done in await asyncio.gather(*runs)] == [0, 0]


async def test_migrate_repairs_indexes_and_guards(world):
    await world.db.execute(
        """DROP INDEX ix_reconciler_outbox_due;
           UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'ix_reconciler_chunks_document'::regclass;
           ALTER TABLE documents DISABLE TRIGGER reconciler_hidden_document_is_final"""
    )
    assert len(await catalog.broken_indexes(world.db)) == 2 and await catalog.broken_triggers(world.db)
    assert (await world.cli("migrate")).code == 0
    assert await catalog.broken_indexes(world.db) == await catalog.broken_triggers(world.db) == []


async def test_an_upgrade_from_version_1_ends_with_the_functions_of_a_fresh_install(world):
    functions = """SELECT array_agg(pg_get_functiondef(oid) ORDER BY oid::regprocedure::text) FROM pg_proc
                   WHERE pronamespace = 'knowledge_lifecycle'::regnamespace"""
    fresh = await world.db.fetchval(functions)
    event = await world.deleted(world.file())
    await world.db.execute(
        """UPDATE knowledge_lifecycle.schema_version SET version = 1, ready_version = 1;
           DROP FUNCTION knowledge_lifecycle.purge_documents, knowledge_lifecycle.record_receipts;
           CREATE FUNCTION knowledge_lifecycle.purge_documents(jsonb, jsonb, integer, timestamptz)
               RETURNS TABLE (counted boolean) LANGUAGE sql AS 'SELECT true';
           CREATE FUNCTION knowledge_lifecycle.record_receipts(text, text, jsonb) RETURNS json RETURN NULL::json"""
    )
    assert (await world.cli("migrate")).code == 0
    assert await world.db.fetchval(functions) == fresh
    await world.drain()
    assert (await world.receipt(event))["objects_deleted"] == 1


async def test_a_repeated_migrate_needs_no_lock_that_writers_hold(world):
    await (await world.in_transaction()).add_document(world.kb)
    assert (await world.cli("migrate", "--timeout", 20)).code == 0


async def test_an_older_release_leaves_a_newer_schema_alone(world):
    await world.db.execute("UPDATE knowledge_lifecycle.schema_version SET version = 99")
    assert "Nothing changed" in (await world.cli("migrate")).out
    await world.db.execute("UPDATE knowledge_lifecycle.schema_version SET oldest_served = 99")
    assert (await world.cli("migrate")).code == 1


async def test_three_migrators_and_one_killed_in_an_index_build_never_fail_a_host_write(empty_database, tmp_path):
    async with connect(empty_database) as db:
        await db.execute(catalog.HOST_SCHEMA)
    async with World(empty_database, tmp_path) as world:
        writer = await world.in_transaction()
        await writer.connection.execute("COMMIT; SET lock_timeout = '3s'")

        async def write():
            while True:
                await writer.ingest(await writer.add_document(world.kb, "a.pdf"))
                await asyncio.sleep(0.02)

        writing = asyncio.create_task(write())
        # An open write holds up the triggers, and an old snapshot the index builds.
        slow_write, old_snapshot = await world.in_transaction(), await world.in_transaction("repeatable read")
        await slow_write.add_document(await world.org.add_kb())
        killed = world.start((*COMMAND, "migrate"))
        await until(lambda: "Waiting for a gap" in killed.output)
        await slow_write.connection.execute("COMMIT")
        others = [world.start((*COMMAND, "migrate")) for _ in range(2)]
        await until(lambda: all("another migrate" in other.output for other in others))
        builder = await until(
            lambda: world.db.fetchval("SELECT pid FROM pg_stat_progress_create_index WHERE phase LIKE '%old snap%'")
        )
        killed.process.kill()
        await world.db.execute("SELECT pg_terminate_backend($1, 5000)", builder)
        await old_snapshot.connection.execute("COMMIT")

        assert [await other.exit_code() for other in others] == [0, 0]
        assert not writing.done()
        writing.cancel()
        assert await world.count("pg_index", "NOT indisvalid") == 0
        assert await catalog.broken_indexes(world.db) == await catalog.broken_triggers(world.db) == []
