"""The recipes of the guide to migrations and backups. That for Alembic is in test_backing_out.py."""

import os
import subprocess

import pytest

from reconciler.errors import ReconcilerError
from reconciler.sandbox.postgres import Postgres, find_programs
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.apps.rig import installed, run
from tests.support import servers
from tests.support.application import Application
from tests.support.databases import new_database
from tests.support.docs import ROOT, snippets
from tests.support.process import environment, until
from tests.support.shop import MODEL, TABLES

GUIDE = "docs/guides/migrations-and-backups.md"
OUR_INDEXES = ("pg_indexes", "tablename = 'doc' AND indexname LIKE 'ix_reconciler%'")


@pytest.fixture
async def app(application):
    application.put("one", "two")
    await application.install(MODEL, TABLES)
    return application


@pytest.mark.parametrize("tool", ["sql", "django"])
@pytest.mark.slow
async def test_a_column_is_widened_without_building_an_index_under_its_lock(app, tmp_path, tool):
    assert await app.count(*OUR_INDEXES) == 1
    if tool == "sql":
        await app.app.execute(snippets(f"{GUIDE}#widen-a-column", "sql")[0])
    else:
        (recipe := tmp_path / "recipe.py").write_text(snippets(f"{GUIDE}#django", "python")[0])
        script = ROOT / "tests/apps/programs/django_migration_app.py"
        run(installed("django"), script, recipe, env=environment({"DATABASE": app.app_dsn}))
    assert await app.count(*OUR_INDEXES) == 0
    await app.app.execute("UPDATE doc SET path = repeat('x/', 200) WHERE id = 1")
    await app.install(None)
    await app.clean()
    assert (app.files(), await app.count(*OUR_INDEXES)) == ({"two"}, 1)


@pytest.mark.apps
async def test_rails_dumps_a_schema_that_a_test_database_can_load(app, server_url, tmp_path):
    def dump_and_load(initializer, target):
        script = f"""
            require "active_record"
            {initializer}
            ActiveRecord::Base.establish_connection({app.dsn!r})
            File.open("schema.rb", "w") {{ |out| ActiveRecord::SchemaDumper.dump(ActiveRecord::Base.connection, out) }}
            ActiveRecord::Base.establish_connection({target!r})
            load "schema.rb"
        """
        command = [servers.program("ruby", "ruby"), "-e", script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    async with new_database(server_url, "template0") as target:
        assert "knowledge_lifecycle" in dump_and_load("", target).stderr
        done = dump_and_load(snippets(f"{GUIDE}#rails", "ruby")[0], target)
        assert done.returncode == 0, done.stderr
        assert await (await app.connect(target)).fetchval("SELECT count(*) FROM doc") == 0


@pytest.mark.parametrize(("number", "keeps_ours"), [(0, True), (1, False)])
async def test_a_partial_dump_loads_without_an_error(app, server_url, tmp_path, number, keeps_ours):
    async with new_database(server_url, "template0") as target:
        variables = {"SOURCE": app.dsn, "TARGET": target, "PATH": f"{find_programs()}:{os.defpath}"}
        run("sh", "-ec", snippets(f"{GUIDE}#partial-dumps", "sh")[number], cwd=tmp_path, env=environment(variables))
        copy = await app.connect(target)
        assert await copy.execute("DELETE FROM doc") == "DELETE 2"
        assert await copy.fetchval("SELECT count(*) > 0 FROM pg_trigger WHERE tgname ^@ 'reconciler_'") == keeps_ours


@pytest.mark.slow
async def test_a_subscriber_follows_the_cleanup_and_is_refused_as_a_host(tmp_path):
    publish, move = snippets(f"{GUIDE}#logical-replication", "sql")
    with Postgres({"wal_level": "logical", "wal_retrieve_retry_interval": 100}) as postgres:
        async with Application(postgres.url(), tmp_path / "uploads") as app:
            app.put("one", "two")
            await app.app.execute(TABLES)
            await app.db.execute("CREATE DATABASE subscriber")
            subscriber = await app.connect(url := postgres.url("subscriber"))
            await subscriber.execute(TABLES)
            await migrate(Settings(database_url=url), print, MODEL)
            await app.db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
            # Within one server, CREATE SUBSCRIPTION would wait for itself while it made the slot.
            await app.db.execute("SELECT pg_create_logical_replication_slot('app', 'pgoutput')")
            await subscriber.execute(
                f"""CREATE SUBSCRIPTION app CONNECTION '{app.dsn}' PUBLICATION everything
                    WITH (create_slot = false, copy_data = false)"""
            )
            assert "subscriber for public.doc" in str(
                await subscriber.fetchval("SELECT knowledge_lifecycle.list_faults()")
            )
            assert (await app.cli("uninstall", "--yes", database_url=url)).code == 0
            with pytest.raises(ReconcilerError, match="logical replication subscriber"):
                await migrate(Settings(database_url=url), print, MODEL)
            with pytest.raises(ReconcilerError, match="publication: everything"):
                await app.install(MODEL)

            await app.db.execute(publish)
            await app.app.execute("UPDATE doc SET title = 'caught up'")
            await until(lambda: subscriber.fetchval("SELECT count(title) FROM doc"))
            await subscriber.execute(move)
            await until(lambda: app.count("pg_stat_activity", "query LIKE 'START_REPLICATION%''\"app\"''%'"))
            await app.db.execute("DROP PUBLICATION everything")
            await app.install(MODEL)
            await app.app.execute("DELETE FROM doc WHERE id = 1")
            await app.clean()
            await until(lambda: subscriber.fetchval("SELECT array_agg(id) = '{second}' FROM chunk"))
