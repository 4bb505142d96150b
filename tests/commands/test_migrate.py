import asyncio

import pytest

from reconciler.errors import ReconcilerError
from reconciler.hosts.nodease import migrate as nodease
from reconciler.hosts.nodease.schema import HOST_SCHEMA, HOST_TABLES, NODEASE, missing_host_tables
from reconciler.hosts.nodease.verify import broken
from reconciler.postgres.connection import connect
from reconciler.schema import catalog
from reconciler.schema.definitions import Index
from reconciler.schema.hosts import HostSchema
from reconciler.schema.migrate import migrate
from reconciler.schema.uninstall import uninstall
from reconciler.schema.verify import verify
from reconciler.settings import Settings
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
    return {*await broken(db, "trigger"), *await broken(db, "index"), *await catalog.broken_routines(db)}


async def definitions(db):
    rows = await db.fetch(
        """SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace
           UNION ALL SELECT pg_get_triggerdef(oid) || tgenabled::text FROM pg_trigger WHERE NOT tgisinternal
           UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname IN ('public', 'knowledge_lifecycle')"""
    )
    return {row[0] for row in rows}


async def with_host_tables(dsn):
    async with connect(dsn) as db:
        await db.execute(HOST_SCHEMA)
    return dsn


async def test_missing_host_tables_are_named_and_nothing_is_installed(empty_database):
    async with connect(empty_database) as db:
        await db.execute(HOST_SCHEMA + "DROP TABLE audit_logs, rag_answer_runs")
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
    assert len(await broken(world.db, "index")) == 2 and await broken(world.db, "trigger")
    assert (await world.cli("migrate")).code == 0
    assert await broken(world.db, "index") == await broken(world.db, "trigger") == []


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
        upgrade = asyncio.create_task(migrate(Settings(database_url=old.dsn), reports.append))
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
            await migrate(Settings(database_url=empty_database), print, with_host_schema=True)
        assert await missing_host_tables(db) == HOST_TABLES


async def test_the_required_tables_are_those_of_the_reference_schema(world):
    tables = await world.db.fetchval("SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'public'")
    assert sorted(tables) == sorted(HOST_TABLES)


async def test_whatever_was_altered_by_hand_is_found_and_restored(world):
    fresh = await definitions(world.db)
    worker = await world.connect(await world.login("worker"))
    await world.db.execute(ALTERATIONS)
    await worker.execute("SET default_transaction_read_only = on")
    assert await faults(worker) == await faults(world.db) == ALTERED
    counts = {check.name: check.found for check in await verify(world.db, 60) if check.found}
    assert counts == {"broken_guards": 5, "broken_indexes": 3, "broken_functions": 5}
    await migrate(Settings(database_url=world.dsn), print)
    assert await faults(worker) == set()
    assert await definitions(world.db) == fresh


async def test_an_index_is_rebuilt_after_its_function_was_altered(world, monkeypatch):
    class Extended(HostSchema):
        def indexes(self):
            call = "(knowledge_lifecycle.row_has(meta_info, 'a', 'b'))"
            return [*super().indexes(), Index("ix_reconciler_extra", "public.documents", call)]

    monkeypatch.setattr(nodease, "NODEASE", Extended(**vars(NODEASE)))
    reports = []
    await migrate(Settings(database_url=world.dsn), print)
    await world.db.execute(
        """CREATE OR REPLACE FUNCTION knowledge_lifecycle.row_has(p_row jsonb, p_column text, p_value text)
           RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT true'"""
    )
    for _ in range(2):
        await migrate(Settings(database_url=world.dsn), reports.append)
    assert [report for report in reports if "index" in report] == ["Building index ix_reconciler_extra"]
    assert (await catalog.installed(world.db)).ready_version == catalog.SCHEMA_VERSION
    await uninstall(world.dsn, print, 60)
    assert await world.count("pg_class", "relname LIKE 'ix_reconciler%'") == 0


async def test_a_routine_that_an_earlier_release_defined_otherwise_is_replaced_or_dropped(world):
    fresh = await definitions(world.db)
    await world.db.execute(
        """SET search_path = knowledge_lifecycle, public;
           CREATE FUNCTION gone() RETURNS integer RETURN 1;
           CREATE FUNCTION calls_gone() RETURNS integer RETURN gone();
           -- Other parameters, for a step and for a function that is granted by its name alone.
           CREATE FUNCTION wake(p_old text) RETURNS integer RETURN 1;
           CREATE FUNCTION locator_key(text, text) RETURNS text IMMUTABLE RETURN $1;
           CREATE INDEX ix_reconciler_old ON public.documents (locator_key(file_path, ''));
           -- Another result, and another kind.
           DROP ROUTINE run_retain_as_owner, host_name, run_release;
           CREATE FUNCTION host_name() RETURNS integer RETURN 1;
           CREATE FUNCTION run_retain_as_owner(integer, text[], integer, integer) RETURNS text RETURN '';
           CREATE FUNCTION run_release(integer, text, json) RETURNS text RETURN '';
           DELETE FROM installed_definitions WHERE kind = 'routine';
           RESET search_path"""
    )
    await migrate(Settings(database_url=world.dsn), print)
    assert await definitions(world.db) == fresh and await faults(world.db) == set()


async def test_a_retired_routine_stays_while_something_of_the_applications_uses_it(world):
    await world.db.execute(
        """CREATE FUNCTION knowledge_lifecycle.gone() RETURNS integer RETURN 1;
           CREATE VIEW theirs AS SELECT knowledge_lifecycle.gone()"""
    )
    done = await world.cli("migrate")
    assert done.code == 0 and "gone() is no longer part of reconciler" in done.out
    assert await world.db.fetchval("TABLE theirs") == 1 and await faults(world.db) == set()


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
        assert await broken(world.db, "index") == await broken(world.db, "trigger") == []
