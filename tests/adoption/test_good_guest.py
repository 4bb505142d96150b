"""The application's roles, writes, migrations and dumps work as they did without reconciler."""

import asyncio
from urllib.parse import urlsplit

import asyncpg
import psutil
import pytest

from reconciler.doctor.preflight import examine
from reconciler.errors import ReconcilerError
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.support import backups
from tests.support.databases import end_grace, new_database
from tests.support.process import until
from tests.support.shop import MODEL, TABLES

OWNERS = """
SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'knowledge_lifecycle'
UNION SELECT relowner::regrole::text FROM pg_class WHERE relnamespace = 'knowledge_lifecycle'::regnamespace
UNION SELECT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace
UNION SELECT typowner::regrole::text FROM pg_type WHERE typnamespace = 'knowledge_lifecycle'::regnamespace
"""


def name(url):
    return urlsplit(url).username


@pytest.fixture
async def app(application):
    application.put("one", "two")
    await application.install(MODEL, TABLES)
    return application


@pytest.mark.parametrize("where", ["", "IN SCHEMA public"])
async def test_a_role_that_reads_every_table_can_still_dump_the_database(application, where):
    app, backup, partial = application, await application.login(), await application.login()
    await app.app.execute(f"ALTER DEFAULT PRIVILEGES {where} GRANT SELECT ON TABLES TO {name(backup)}")
    await app.db.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {name(backup)}, {name(partial)}")
    await app.install(MODEL, f"{TABLES}; GRANT SELECT ON doc, chunk TO {name(partial)}")
    await backups.dump(backup)
    for url, statement in ((backup, "DELETE"), (partial, "SELECT")):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await (await app.connect(url)).execute(f"{statement} FROM knowledge_lifecycle.captures")

    await app.app.execute("ALTER TABLE doc ENABLE ROW LEVEL SECURITY")
    await app.install(None)
    assert not await app.db.fetchval(
        "SELECT has_table_privilege($1, 'knowledge_lifecycle.captures', 'SELECT')", name(backup)
    )


async def test_a_role_that_reads_all_of_nodease_can_still_dump_it(world):
    backup = await world.login()
    await world.db.execute(
        f"""GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name(backup)};
            GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO {name(backup)}"""
    )
    await migrate(Settings(database_url=world.dsn), print)
    await backups.dump(backup)


async def test_default_privileges_give_a_login_nothing_of_ours(application):
    app, url = application, await application.login()
    for kind in ("FUNCTIONS", "SCHEMAS", "SEQUENCES"):
        await app.db.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {name(url)} WITH GRANT OPTION")
    app.put("one", "two")
    await app.install(MODEL, TABLES)
    login = await app.connect(url)
    for statement in (
        "SELECT knowledge_lifecycle.release_hold('a', NULL, NULL)",
        "CREATE TABLE knowledge_lifecycle.mine ()",
        "SELECT nextval('knowledge_lifecycle.marker_tokens_number_seq')",
    ):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await login.execute(statement)


async def test_the_applications_triggers_run_as_its_owner_although_a_superuser_installed(app):
    await app.app.execute(
        """CREATE TABLE seen (role name);
           CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO public.seen VALUES (current_user); RETURN NULL; END';
           CREATE TRIGGER see AFTER DELETE ON chunk FOR EACH ROW EXECUTE FUNCTION see();
           DELETE FROM doc WHERE id = 1"""
    )
    await app.clean()
    assert await app.values("SELECT role FROM seen") == await app.values(OWNERS) == {name(app.app_dsn)}


async def test_a_table_that_has_another_owner_can_be_truncated_and_ours_follow_it(app):
    heir = await app.login()
    await app.db.execute("".join(f"ALTER TABLE {table} OWNER TO {name(heir)};" for table in ("doc", "note")))
    await (await app.connect(heir)).execute("DELETE FROM doc WHERE id = 1; TRUNCATE doc, note")
    with pytest.raises(ReconcilerError, match="no owner of the tables"):
        await app.install(None)

    await app.db.execute(f"ALTER TABLE chunk OWNER TO {name(heir)}")
    with pytest.raises(ReconcilerError, match=f"belongs to {name(app.app_dsn)}"):
        await migrate(Settings(database_url=heir), print)
    await app.install(None)
    assert await app.values(OWNERS) == {name(heir)}
    await app.take_in()
    await app.db.execute("SELECT knowledge_lifecycle.resume(approve => true)")
    await app.clean()
    assert "one" not in app.files()
    assert await app.count("knowledge_lifecycle.capture_gaps", "kind = 'truncate_missed'")


async def waits_for(app, condition):
    await until(lambda: app.count("pg_locks", f"NOT granted AND {condition}"))


@pytest.mark.slow
@pytest.mark.parametrize("command", [("sweep",), ("proof", "--organization", "a")])
async def test_a_command_gives_way_to_a_migration_of_two_tables(application, command):
    app = application
    app.put("one", "two")
    await app.install(
        f'{MODEL}\n[tables.photo]\ntenant = "tenant"\nfiles = [{{ at = "{{path}}", store = "local" }}]',
        f"{TABLES}; CREATE TABLE photo (tenant text, path text)",
    )
    await app.app.execute("BEGIN; ALTER TABLE photo ADD extra text")
    reader = asyncio.create_task(app.cli(*command))
    # Once the reader has made its own check for a deadlock, PostgreSQL would abort the migration.
    await waits_for(app, "waitstart < clock_timestamp() - interval '1.1 s'")
    await app.app.execute("ALTER TABLE doc ADD extra text; COMMIT")
    done = await reader
    assert "gave way" in done.err if command == ("sweep",) else "Rows that are live" in done.out


@pytest.mark.parametrize(
    "slow_down",
    [
        "UPDATE knowledge_lifecycle.model_rules SET mentions = 'SELECT NULL, {wait}::text FROM public.note'",
        """UPDATE knowledge_lifecycle.model_review SET stamp = NULL,
               plan = plan || jsonb_build_object('findings', 'SELECT to_jsonb({wait}::text) FROM public.note')""",
    ],
    ids=["scan for mentions", "look for references"],
)
async def test_a_long_read_of_the_daemon_gives_way_to_a_migration(app, slow_down):
    await app.db.execute(slow_down.format(wait="pg_sleep(600)"))
    await app.app.execute("DELETE FROM doc WHERE id = 1")
    daemon = asyncio.create_task(app.drain())
    try:
        await until(lambda: app.count("pg_stat_activity", "wait_event = 'PgSleep' AND datname = current_database()"))
        await app.app.execute("SET lock_timeout = '20s'; ALTER TABLE note ADD extra text")
        assert await app.count("chunk") == 2
    finally:
        daemon.cancel()
        await asyncio.gather(daemon, return_exceptions=True)


@pytest.mark.slow
async def test_a_large_update_of_another_column_needs_bounded_memory(app):
    await app.app.execute("INSERT INTO doc SELECT n, 'a', repeat('x', 80) || n FROM generate_series(3, 200000) n")
    await app.app.execute("UPDATE doc SET title = 'a' WHERE id < 3")
    backend = psutil.Process(app.app.get_server_pid())

    def private():
        memory = backend.memory_info()
        return memory.rss - memory.shared

    before = peak = private()
    update = asyncio.create_task(app.app.execute("UPDATE doc SET title = 'b'"))
    while not update.done():
        peak = max(peak, private())
        await asyncio.sleep(0.01)
    await update
    assert peak - before < 35 << 20
    assert await app.count("knowledge_lifecycle.captures") == 0


@pytest.mark.slow
@pytest.mark.parametrize("host", ["app", "world"])
async def test_migrate_mends_a_schema_only_dump_and_the_other_commands_say_so(app, world, server_url, host):
    source = {"app": app, "world": world}[host]
    async with new_database(server_url, "template0") as dsn:
        await backups.load(dsn, await backups.dump(source.dsn, "--schema-only"))
        for command in ("doctor", "status"):
            done = await source.cli(command, database_url=dsn)
            assert done.code == 1 and "schema-only dump" in done.out + done.err
        await migrate(Settings(database_url=dsn), print)
        await end_grace(dsn)
        assert (await source.cli("verify", database_url=dsn)).code == 0
        if source is app:
            await (await app.connect(dsn)).execute("INSERT INTO doc VALUES (1, 'a', 'one'); DELETE FROM doc")
            await app.drain(database_url=dsn)
            assert app.files() == {"two"}


async def test_an_installation_that_lacks_only_its_version_is_not_replaced(app):
    await app.db.execute("DELETE FROM knowledge_lifecycle.schema_version")
    with pytest.raises(ReconcilerError, match="others have rows"):
        await app.install(None)


@pytest.mark.slow
async def test_migrate_and_sweep_lift_the_limit_on_a_transaction(app, tmp_path):
    if app.db.get_server_version().major < 17:
        pytest.skip("transaction_timeout came with PostgreSQL 17")
    await app.db.execute(f"ALTER DATABASE {urlsplit(app.dsn).path[1:]} SET transaction_timeout = '1s'")
    (tmp_path / "list").touch()
    for table, command in (
        ("knowledge_lifecycle.declared_model", ["migrate"]),
        ("note", ["sweep"]),
        ("knowledge_lifecycle.cleanup_history", ["sweep", "--delete", tmp_path / "list"]),
    ):
        await app.app.execute(f"BEGIN; LOCK {table}")
        running = asyncio.create_task(app.cli(*command))
        waits = "NOT granted AND waitstart < clock_timestamp() - interval '1.2 s'"
        while not running.done() and not await app.count("pg_locks", waits):
            await asyncio.sleep(0.05)
        await app.app.execute("COMMIT")
        assert (done := await running).code == 0, done.err


async def test_doctor_warns_nodease_of_a_publication_of_all_tables(world):
    await world.db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    (finding,) = (each for each in await examine(world.load(), 10) if each.check == "publications")
    assert finding.level == "warning" and "everything" in finding.detail


async def test_a_foreign_partition_stops_the_cleanup_and_not_the_applications_writes(application):
    app, server = application, urlsplit(application.dsn)
    app.put("one", "two")
    await app.install(
        '[tables.doc]\nfiles = [{ at = "{path}", store = "local" }]',
        """CREATE TABLE doc (id int, path text, title text) PARTITION BY RANGE (id);
           CREATE TABLE near PARTITION OF doc FOR VALUES FROM (0) TO (10);
           INSERT INTO doc VALUES (1, 'one'), (2, 'two')""",
    )
    await app.drain()
    await app.db.execute(
        f"""CREATE EXTENSION postgres_fdw; CREATE TABLE remote AS SELECT 10 AS id, 'far' AS path, '' AS title;
            CREATE SERVER same FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{server.hostname}', port '{server.port}', dbname '{server.path[1:]}');
            CREATE USER MAPPING FOR CURRENT_USER SERVER same
                OPTIONS (user '{server.username}', password '{server.password}');
            CREATE FOREIGN TABLE far PARTITION OF doc FOR VALUES FROM (10) TO (20)
                SERVER same OPTIONS (table_name 'remote')"""
    )
    await app.drain()
    await app.db.execute("UPDATE doc SET title = 'new'; DELETE FROM doc WHERE id = 1")
    with pytest.raises(ReconcilerError, match="not fit for cleanup"):
        await app.drain()
    assert "far is a part of public.doc" in str(await app.values("SELECT knowledge_lifecycle.list_faults()::text"))

    await app.db.execute("DROP FOREIGN TABLE far; DROP TABLE remote")
    await app.install(None)
    await app.clean()
    assert app.files() == {"two"}
