import asyncio

import pytest

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import connect
from reconciler.schema import catalog
from reconciler.schema.definitions import Index
from reconciler.schema.hosts import NODEASE, Host
from reconciler.schema.migrate import migrate
from reconciler.schema.uninstall import uninstall
from reconciler.schema.verify import verify
from tests.support.host_rows import sqlstate
from tests.support.process import COMMAND, run_command, until
from tests.support.world import World

# One of each kind of object that an upgrade must keep, replace or drop.
VERSION_1 = """
    UPDATE knowledge_lifecycle.schema_version SET version = 1, ready_version = 1;
    CREATE FUNCTION knowledge_lifecycle.purge_documents(jsonb, jsonb, integer, timestamptz)
        RETURNS TABLE (counted boolean) LANGUAGE sql AS 'SELECT true';
    CREATE FUNCTION knowledge_lifecycle.record_receipts(text, text, jsonb) RETURNS json RETURN NULL::json;
    CREATE FUNCTION knowledge_lifecycle.guard_refuse() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM knowledge_lifecycle.refuse(''resource.deleted''); END';
    CREATE TRIGGER reconciler_hidden_document_awaits_purge AFTER DELETE ON documents FOR EACH ROW
        WHEN (OLD.status = 'delete_pending') EXECUTE FUNCTION knowledge_lifecycle.guard_refuse();
    CREATE INDEX ix_reconciler_documents_page ON documents (knowledge_base_id, id);
    CREATE INDEX ix_reconciler_retired ON documents (file_path)
"""
ALTERATIONS = """
    SET search_path = knowledge_lifecycle, public;
    CREATE OR REPLACE TRIGGER reconciler_hidden_document_is_final AFTER UPDATE ON documents
        FOR EACH ROW WHEN (false) EXECUTE FUNCTION guard_hidden_document();
    ALTER TABLE documents ENABLE REPLICA TRIGGER reconciler_new_document_needs_live_kb;
    ALTER TRIGGER reconciler_moved_document_needs_live_kb ON documents RENAME TO reconciler_renamed;
    DROP TRIGGER reconciler_deleted_kb_is_final ON knowledge_bases;
    CREATE TRIGGER reconciler_deleted_kb_is_final AFTER UPDATE ON users
        FOR EACH ROW EXECUTE FUNCTION guard_deleted_kb();
    DROP TRIGGER reconciler_active_version_is_live ON knowledge_bases;
    CREATE CONSTRAINT TRIGGER reconciler_active_version_is_live AFTER UPDATE ON knowledge_bases INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION guard_active_version();
    DROP INDEX ix_reconciler_documents_page, ix_reconciler_outbox_due, ix_reconciler_jobs_result_version;
    CREATE INDEX ix_reconciler_documents_page ON documents (knowledge_base_id, id) WHERE status = 'failed';
    CREATE INDEX ix_reconciler_outbox_due ON users (id);
    CREATE UNIQUE INDEX ix_reconciler_jobs_result_version
        ON knowledge_document_ingestion_jobs (result_document_version_id);
    CREATE OR REPLACE FUNCTION guard_deleted_kb() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    ALTER FUNCTION guard_document_entry SECURITY INVOKER;
    ALTER FUNCTION guard_hidden_document SET knowledge_lifecycle.purging = 'on';
    DROP FUNCTION row_has, row_changed;
    CREATE FUNCTION row_has(jsonb, text, text) RETURNS integer RETURN 0;
    RESET search_path
"""
ALTERED = {
    "reconciler_hidden_document_is_final",
    "reconciler_new_document_needs_live_kb",
    "reconciler_moved_document_needs_live_kb",
    "reconciler_deleted_kb_is_final",
    "reconciler_active_version_is_live",
    "ix_reconciler_documents_page",
    "ix_reconciler_outbox_due",
    "ix_reconciler_jobs_result_version",
    "knowledge_lifecycle.guard_deleted_kb()",
    "knowledge_lifecycle.guard_document_entry()",
    "knowledge_lifecycle.guard_hidden_document()",
    "knowledge_lifecycle.row_has(jsonb,text,text)",
    "knowledge_lifecycle.row_changed(jsonb,jsonb,text[])",
}


async def faults(db):
    return {*await catalog.broken_triggers(db), *await catalog.broken_indexes(db), *await catalog.broken_routines(db)}


async def definitions(db):
    rows = await db.fetch(
        """SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace
           UNION ALL SELECT pg_get_triggerdef(oid) || tgenabled::text FROM pg_trigger WHERE NOT tgisinternal
           UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname IN ('public', 'knowledge_lifecycle')"""
    )
    return {row[0] for row in rows}


async def with_host_tables(dsn):
    async with connect(dsn) as db:
        await db.execute(catalog.HOST_SCHEMA)
    return dsn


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


async def test_an_upgrade_from_version_1_ends_like_a_fresh_install_and_is_guarded_throughout(world, empty_database):
    async with World(await with_host_tables(empty_database), world.root) as old:
        await old.db.execute(catalog.MIGRATIONS[1].read_text() + VERSION_1)
        hidden = await old.org.add_document(old.kb, chunks=0)
        await old.db.execute("UPDATE documents SET status = 'delete_pending'")
        page = await old.db.fetchval("SELECT 'ix_reconciler_documents_page'::regclass::oid")
        # An open write stops the upgrade where the functions are new and the triggers are old.
        writer = await old.in_transaction()
        await writer.add_document(old.kb)
        reports = []
        upgrade = asyncio.create_task(migrate(old.dsn, reports.append))
        await until(lambda: upgrade.done() or any("gap" in report for report in reports))
        delete = "DELETE FROM documents WHERE id = $1"
        assert await sqlstate(old.db.execute(delete, hidden)) == "KL409"
        await writer.connection.execute("COMMIT")
        await upgrade

        assert await sqlstate(old.db.execute(delete, hidden)) == "KL409"
        assert await definitions(old.db) == await definitions(world.db)
        assert await catalog.installed(old.db) == await catalog.installed(world.db)
        assert await old.db.fetchval("SELECT 'ix_reconciler_documents_page'::regclass::oid") == page


async def test_with_host_schema_refuses_a_database_that_has_other_tables(empty_database):
    async with connect(empty_database) as db:
        await db.execute("CREATE SCHEMA shop; CREATE TABLE shop.orders ()")
        with pytest.raises(ReconcilerError, match="empty database"):
            await migrate(empty_database, print, with_host_schema=True)
        assert await catalog.missing_host_tables(db) == catalog.HOST_TABLES


async def test_the_required_tables_are_those_of_the_reference_schema(world):
    tables = await world.db.fetchval("SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'public'")
    assert sorted(tables) == sorted(catalog.HOST_TABLES)


async def test_whatever_was_altered_by_hand_is_found_and_restored(world):
    fresh = await definitions(world.db)
    worker = await world.connect(await world.login("worker"))
    await world.db.execute(ALTERATIONS)
    await worker.execute("SET default_transaction_read_only = on")
    assert await faults(worker) == await faults(world.db) == ALTERED
    counts = {check.name: check.found for check in await verify(world.db, 60) if check.found}
    assert counts == {"broken_guards": 5, "broken_indexes": 3, "broken_functions": 5}
    await migrate(world.dsn, print)
    assert await faults(worker) == set()
    assert await definitions(world.db) == fresh


async def test_an_index_is_rebuilt_after_its_function_was_altered(world):
    class Extended(Host):
        def indexes(self):
            call = "(knowledge_lifecycle.row_has(meta_info, 'a', 'b'))"
            return [*super().indexes(), Index("ix_reconciler_extra", "public.documents", call)]

    host, reports = Extended(**vars(NODEASE)), []
    await migrate(world.dsn, print, host=host)
    await world.db.execute(
        """CREATE OR REPLACE FUNCTION knowledge_lifecycle.row_has(p_row jsonb, p_column text, p_value text)
           RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT true'"""
    )
    for _ in range(2):
        await migrate(world.dsn, reports.append, host=host)
    assert [report for report in reports if "index" in report] == ["Building index ix_reconciler_extra"]
    assert (await catalog.installed(world.db)).ready_version == catalog.SCHEMA_VERSION
    await uninstall(world.dsn, print, 60)
    assert await world.count("pg_class", "relname LIKE 'ix_reconciler%'") == 0


async def test_a_repeated_migrate_needs_no_lock_that_writers_hold(world):
    await (await world.in_transaction()).add_document(world.kb)
    assert (await world.cli("migrate", "--timeout", 20)).code == 0


async def test_an_older_release_leaves_a_newer_schema_alone(world):
    await world.db.execute("UPDATE knowledge_lifecycle.schema_version SET version = 99")
    assert "Nothing changed" in (await world.cli("migrate")).out
    await world.db.execute("UPDATE knowledge_lifecycle.schema_version SET oldest_served = 99")
    assert (await world.cli("migrate")).code == 1


@pytest.mark.slow
async def test_three_migrators_and_one_killed_in_an_index_build_never_fail_a_host_write(empty_database, tmp_path):
    async with World(await with_host_tables(empty_database), tmp_path) as world:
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
