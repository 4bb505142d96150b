"""Every delete is captured, and the application is not hurt."""

import os

import pytest

from reconciler.errors import ReconcilerError
from reconciler.hosts.model.install import host_for
from reconciler.hosts.model.resolve import resolve
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.support.databases import new_database
from tests.support.library import APPROVE

TABLES = """
CREATE TABLE owner (id int PRIMARY KEY);
CREATE TABLE file (id int PRIMARY KEY, owner int REFERENCES owner ON DELETE CASCADE, path text, note text);
CREATE TABLE chunk (file text, meta json);
CREATE VIEW files AS SELECT * FROM file;
INSERT INTO owner VALUES (1), (2);
INSERT INTO file SELECT n, CASE n WHEN 1 THEN 1 ELSE 2 END, n || '.pdf' FROM generate_series(1, 12) n;
INSERT INTO chunk SELECT 'file-' || n, json_build_object('id', n) FROM generate_series(1, 12) n, generate_series(1, 2);
"""
MODEL = """
[tables.file]
tenant = "owner"
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { file = "file-{id}" } }, { table = "chunk", where = { "meta.id" = "{id}" } }]
"""


def pdfs(*numbers):
    return {f"{n}.pdf" for n in numbers}


@pytest.fixture
async def app(application):
    await application.install(MODEL, TABLES)
    application.put(*pdfs(*range(1, 13)))
    return application


async def owners_of_chunks(app):
    return await app.values("SELECT substr(file, 6)::int FROM chunk")


async def test_every_kind_of_delete_is_captured_and_a_rollback_is_not(app):
    await app.app.execute(
        """DELETE FROM owner WHERE id = 1;
           DELETE FROM files WHERE id = 2;
           WITH gone AS (DELETE FROM file WHERE id = 3 RETURNING id) SELECT * FROM gone;
           UPDATE file SET path = NULL WHERE id = 4;
           INSERT INTO file VALUES (5, 2, 'new.pdf') ON CONFLICT (id) DO UPDATE SET path = excluded.path;
           UPDATE file SET path = (19 - id) || '.pdf' WHERE id IN (9, 10);
           UPDATE file SET note = 'unrelated', owner = 2"""
    )
    merges = app.app.get_server_version().major >= 15
    await app.app.execute(
        "MERGE INTO file USING (SELECT 6) s (id) ON file.id = s.id WHEN MATCHED THEN DELETE"
        if merges
        else "DELETE FROM file WHERE id = 6"
    )
    await app.db.execute("BEGIN; SET LOCAL session_replication_role = replica; DELETE FROM file WHERE id = 7; COMMIT")
    await app.app.execute("BEGIN; DELETE FROM file; ROLLBACK")
    assert await app.count("knowledge_lifecycle.cleanup_events") == 7

    await app.clean()
    assert app.files() == pdfs(8, 9, 10, 11, 12)
    assert await owners_of_chunks(app) == {4, 5, 8, 9, 10, 11, 12}
    assert await app.totals() == {"objects_deleted": 7, "rows_deleted": 10}


async def test_the_application_can_write_any_value_and_retype_any_column(app):
    huge = os.urandom(200_000).hex()
    await app.app.execute("INSERT INTO file VALUES (13, 2, $1)", huge)
    await app.app.execute("""INSERT INTO chunk VALUES ($1, '{"a": "\\u0000\\ud800", "id": 2}')""", huge)
    await app.app.execute("DELETE FROM file WHERE id = 1")
    await app.app.execute(
        """DROP VIEW files; ALTER TABLE file ALTER id TYPE text, ALTER path TYPE varchar(500000);
           ALTER TABLE chunk ALTER meta TYPE text; INSERT INTO chunk VALUES ('file-99', 'no JSON')"""
    )
    await app.app.execute("DELETE FROM file WHERE id = '2'")
    await app.install(None)

    await app.clean()
    assert app.files() == pdfs(*range(3, 13))
    assert await app.count("chunk") == 21


@pytest.mark.parametrize(
    ("change", "repair"),
    [
        ("ALTER TABLE file RENAME path TO place", "ALTER TABLE file RENAME place TO path"),
        ("ALTER TABLE chunk RENAME TO piece", "ALTER TABLE piece RENAME TO chunk"),
        ("ALTER TABLE file DISABLE TRIGGER reconciler_capture_update", None),
        ("ALTER TABLE chunk RENAME meta TO old; ALTER TABLE chunk ADD meta json", None),
        ("CREATE TABLE more_files () INHERITS (file)", None),
    ],
)
async def test_a_model_that_no_longer_matches_stops_the_cleanup_but_not_the_capture(app, change, repair):
    await app.app.execute("DELETE FROM file WHERE id = 1")
    await app.app.execute(change)
    await app.app.execute("DELETE FROM file WHERE id = 2; UPDATE file SET id = 33 WHERE id = 3")
    with pytest.raises(ReconcilerError, match="not fit for cleanup"):
        await app.drain()
    assert len(app.files()) == 12

    if repair:
        with pytest.raises(ReconcilerError, match="no longer matches"):
            await app.install(None)
        await app.app.execute(repair)
    await app.install(None)
    await app.clean()
    assert app.files() == pdfs(*range(3, 13))
    assert await app.count("knowledge_lifecycle.cleanup_events", "attempt_count > 1") == 0


async def test_a_dropped_column_breaks_no_write_and_its_rule_leaves_with_it(app):
    await app.app.execute("DELETE FROM file WHERE id = 1")
    await app.app.execute("DROP VIEW files; ALTER TABLE file DROP path")
    await app.app.execute("DELETE FROM file WHERE id = 2; UPDATE file SET note = 'x'")
    await app.install(MODEL.replace("files =", "# files ="))

    await app.clean()
    assert len(app.files()) == 12
    assert await owners_of_chunks(app) == set(range(3, 13))
    assert await app.totals() == {"items_skipped": 1, "rows_deleted": 4}


async def test_a_truncate_waits_for_approval_and_a_reload_keeps_what_it_owns(app):
    await app.app.execute("CREATE TEMP TABLE saved AS SELECT * FROM file WHERE id > 2; TRUNCATE owner CASCADE")
    await app.app.execute("INSERT INTO file VALUES (50, NULL, '5.pdf'); DELETE FROM file")
    await app.drain()
    assert len(app.files()) == 12
    assert set(await app.states()) == {("retry_scheduled", "awaiting_approval")}

    await app.app.execute("INSERT INTO owner VALUES (2); INSERT INTO file SELECT * FROM saved")
    await app.db.execute(APPROVE)
    await app.clean()
    assert app.files() == pdfs(*range(3, 13))
    assert await owners_of_chunks(app) == set(range(3, 13))


async def test_partitions_are_captured_whichever_table_the_statement_names(application):
    app = application
    await app.install(
        MODEL.replace('tenant = "owner"', ""),
        """CREATE TABLE file (id int PRIMARY KEY, path text) PARTITION BY RANGE (id);
           CREATE TABLE low PARTITION OF file FOR VALUES FROM (0) TO (3);
           CREATE TABLE high (path text, id int NOT NULL);
           ALTER TABLE file ATTACH PARTITION high FOR VALUES FROM (3) TO (9);
           CREATE TABLE old PARTITION OF file FOR VALUES FROM (9) TO (10);
           CREATE TABLE chunk (file text, meta jsonb) PARTITION BY HASH (file);
           CREATE TABLE even PARTITION OF chunk FOR VALUES WITH (MODULUS 2, REMAINDER 0);
           CREATE TABLE odd PARTITION OF chunk FOR VALUES WITH (MODULUS 2, REMAINDER 1);
           INSERT INTO file SELECT n, n || '.pdf' FROM generate_series(1, 6) n;
           INSERT INTO chunk SELECT 'file-' || n FROM generate_series(1, 6) n""",
    )
    app.put(*pdfs(*range(1, 7)))
    await app.app.execute(
        """DELETE FROM file WHERE id = 1; DELETE FROM high WHERE id = 3; UPDATE file SET id = 0 WHERE id = 4;
           DROP TABLE old"""
    )
    await app.clean()
    assert (app.files(), await owners_of_chunks(app)) == (pdfs(2, 4, 5, 6), {2, 5, 6})

    await app.app.execute("TRUNCATE file")
    await app.db.execute(APPROVE)
    await app.clean()
    assert (app.files(), await app.count("chunk"), (await app.totals())["objects_deleted"]) == (set(), 0, 6)


async def test_names_and_values_stay_text_and_private(application):
    app = application
    other = await app.connect(await app.login())
    login = await other.fetchval("SELECT current_user")
    await app.db.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {login}")
    await app.install(
        r"""[tables.'My $$ "s".a.b%s']
            tenant = "new"
            files = [{ at = "%1$s'\\{it's $1}", store = "local" }]
            rows = [{ table = 'My $$ "s".t', where = { found = "{it's $1}-{new}", t = "');--" } }]""",
        """CREATE SCHEMA "My $$ ""s\"\"";
           CREATE TABLE "My $$ ""s\"\""."a.b%s" ("it's $1" text, new text, row text, v_releases text);
           CREATE TABLE "My $$ ""s\"\"".t (found text, t text, i text)""",
    )
    value = '\'); DROP TABLE t; -- %s {a,"b"}'
    app.put(f"%1$s'\\{value}", "other")
    await app.app.execute('INSERT INTO "My $$ ""s"""."a.b%s" VALUES ($1, $2)', value, "x" * 9000)
    await app.app.execute(
        '''INSERT INTO "My $$ ""s""".t VALUES ($1, $2), ($1, 'other')''', f"{value}-{'x' * 9000}", "');--"
    )
    await app.app.execute('DELETE FROM "My $$ ""s"""."a.b%s"')
    await app.clean()
    assert (app.files(), await app.values('SELECT t FROM "My $$ ""s""".t')) == ({"other"}, {"other"})
    assert await other.fetchval(
        "SELECT count(*) = 0 FROM information_schema.tables WHERE table_schema = 'knowledge_lifecycle'"
    )


async def test_a_renamed_column_is_not_taken_for_the_function_of_its_old_name(application):
    app, names = application, ("count", "rank", "concat", "found")
    await app.install(
        "".join(f'[tables.{name}]\nfiles = [{{ at = "{{{name}}}", store = "local" }}]\n' for name in names),
        "".join(
            f"CREATE TABLE {name} AS SELECT n, '{name}' || n AS {name} FROM generate_series(1, 2) n;" for name in names
        ),
    )
    for name in names:
        app.put(f"{name}1", f"{name}2")
        await app.app.execute(
            f"""ALTER TABLE {name} RENAME {name} TO path; DELETE FROM {name} WHERE n = 1; UPDATE {name} SET path = NULL;
                ALTER TABLE {name} RENAME path TO {name}"""
        )
    await app.clean()
    assert app.files() == set()


async def test_a_database_in_another_encoding_is_refused(server_url):
    async with new_database(server_url, "template0 ENCODING 'SQL_ASCII'") as dsn:
        with pytest.raises(ReconcilerError, match="UTF8"):
            await migrate(Settings(database_url=dsn), print, MODEL)


async def test_migrate_builds_only_missing_indexes_and_removes_what_left_the_model(app):
    ours = "SELECT indexname FROM pg_indexes WHERE indexname ^@ 'ix_reconciler_' AND schemaname = 'public'"
    host = await host_for(app.db, await resolve(app.db, MODEL))
    assert await app.values(ours) == {index.name for index in host.model_indexes}
    assert sorted(index.table for index in host.model_indexes) == ["public.chunk", "public.chunk", "public.file"]

    await app.install('[tables.owner]\nrows = [{ table = "file", where = { id = "{id}" } }]')
    assert await app.values(ours) == set()
    assert await app.values("SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgname ^@ 'reconciler_'") == {"owner"}
    assert await app.count("pg_proc", "proname ~ '^capture_[0-9a-f]{16}$'") == 1
