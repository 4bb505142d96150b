"""The host's own migrations, replication, triggers and row security, with reconciler installed."""

from urllib.parse import urlsplit

import pytest

from reconciler.doctor.preflight import examine
from reconciler.errors import ReconcilerError
from reconciler.hosts.nodease.schema import HOST_TABLES, NODEASE
from reconciler.hosts.nodease.verify import broken
from reconciler.schema.migrate import migrate
from reconciler.schema.uninstall import uninstall
from reconciler.schema.verify import verify
from reconciler.settings import Settings

HISTORY = """
    CREATE TABLE {schema}.history (operation text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO history VALUES (TG_OP); RETURN NULL; END';
    CREATE TRIGGER note AFTER UPDATE OR DELETE ON documents FOR EACH ROW EXECUTE FUNCTION note()
"""


async def warnings(world, check, **settings):
    return [finding.detail for finding in await examine(world.load(**settings), 10) if finding.check == check]


async def test_every_column_can_be_retyped_and_nothing_of_ours_counts_as_altered(world):
    async def use():
        await world.org.ingest(document := await world.document(world.file()))
        await world.org.add_document(kb := await world.org.add_kb())
        return [await world.org.delete_document(document), await world.org.delete_kb(kb)]

    events = await use()
    statements = await world.db.fetch(
        """SELECT format('ALTER TABLE %s %s', attrelid::regclass, string_agg(format('ALTER %I TYPE %s', attname,
               CASE atttypid WHEN 'varchar'::regtype THEN 'text' ELSE format_type(atttypid, atttypmod) END), ', '))
           FROM pg_attribute WHERE attrelid::regclass::text = ANY ($1) AND attnum > 0 GROUP BY attrelid""",
        HOST_TABLES,
    )
    assert len(statements) == len(HOST_TABLES)
    for (statement,) in statements:
        await world.db.execute(statement)
    await world.db.reload_schema_state()
    events += await use()
    await world.drain()
    assert [(await world.receipt(event))["documents_deleted"] for event in events] == [1] * 4
    assert [check for check in await verify(world.db, 60) if check.found] == []


async def test_indexes_that_are_made_again_as_a_dump_prints_them_do_not_count_as_altered(world):
    dumped = await world.db.fetch("SELECT indexname, indexdef FROM pg_indexes WHERE indexname LIKE 'ix_reconciler%'")
    assert len(dumped) == len(NODEASE.indexes())
    for name, definition in dumped:
        await world.db.execute(f"DROP INDEX {name}; {definition}")
    assert await broken(world.db, "index") == []


async def test_every_table_of_ours_can_be_changed_under_a_publication_of_all_tables(world):
    await world.db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    tables = await world.db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'knowledge_lifecycle'")
    assert "legal_holds" in [table for (table,) in tables]
    for (table,) in tables:
        await world.db.execute(f"DELETE FROM knowledge_lifecycle.{table}")


@pytest.mark.parametrize("schema", ["public", '"Audit, old"'])
async def test_a_host_trigger_finds_a_table_that_it_names_without_a_schema(world, schema):
    await world.db.execute(
        f"""REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE SCHEMA "Audit, old"; {HISTORY.format(schema=schema)};
            ALTER DATABASE {urlsplit(world.dsn).path[1:]} SET search_path = public, "Audit, old" """
    )
    await migrate(Settings(database_url=world.dsn), print)
    event = await world.deleted(world.file())
    await world.drain()
    assert (await world.receipt(event))["documents_deleted"] == 1
    assert await world.count(f"{schema}.history", "operation = 'DELETE'") == 1
    assert await warnings(world, "search_path") == []


@pytest.mark.parametrize("grantee", ["PUBLIC", "{login}"])
async def test_a_schema_that_others_can_write_to_is_left_out_and_doctor_says_so(world, grantee):
    grantee = grantee.format(login=urlsplit(await world.login()).username)
    await world.db.execute(f"GRANT CREATE ON SCHEMA public TO {grantee}; {HISTORY.format(schema='public')}")
    assert await warnings(world, "search_path")
    await migrate(Settings(database_url=world.dsn), print)
    ours = "pronamespace = 'knowledge_lifecycle'::regnamespace"
    assert await world.count("pg_proc", f"{ours} AND proconfig::text LIKE '%public%'") == 0
    (warning,) = await warnings(world, "search_path")
    assert "['note']" in warning and "search_path, which lacks ['public']" in warning
    await world.db.execute("ALTER FUNCTION note SET search_path = public")
    assert await warnings(world, "search_path") == []


async def test_doctor_names_a_table_of_the_hosts_that_one_of_ours_would_stand_in_for(world):
    await world.db.execute(
        f"REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE TABLE logins (); {HISTORY.format(schema='public')}"
    )
    await migrate(Settings(database_url=world.dsn), print)
    (warning,) = await warnings(world, "search_path")
    assert "['logins']" in warning


async def test_rows_behind_row_security_do_not_pass_for_gone(world):
    await world.deleted()
    url = await world.login("worker")
    login = urlsplit(url).username
    await world.db.execute(
        f"""GRANT SELECT ON ALL TABLES IN SCHEMA public, knowledge_lifecycle TO {login};
            ALTER TABLE documents OWNER TO {login}; ALTER TABLE knowledge_ingestion_outbox OWNER TO {login};
            ALTER TABLE documents ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
            ALTER TABLE knowledge_ingestion_outbox ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"""
    )
    with pytest.raises(ReconcilerError, match=r"row security .* documents"):
        await verify(await world.connect(url), 60)
    with pytest.raises(ReconcilerError, match=r"row security .* knowledge_ingestion_outbox"):
        await uninstall(url, print, 60)
    assert "Row security" in (await warnings(world, "row_security", database_url=url))[0]
