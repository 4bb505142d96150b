"""The model follows the schema: renames, edits, types and partitions."""

import pytest

from reconciler.errors import ReconcilerError
from tests.support import backups
from tests.support.library import EVENTS
from tests.support.process import until

TABLES = """
CREATE TYPE shelf AS ENUM ('a');
CREATE TABLE doc (gone int, id int PRIMARY KEY, shelf shelf DEFAULT 'a', path varchar(50));
ALTER TABLE doc DROP gone;
CREATE TABLE chunk (doc int, kind text DEFAULT 'x');
CREATE INDEX by_doc ON chunk (doc);
INSERT INTO doc (id, path) SELECT n, n || '.pdf' FROM generate_series(1, 4) n;
INSERT INTO chunk SELECT id FROM doc;
"""
MODEL = """
[tables.doc]
files = [{ at = "{shelf}/{path}", store = "local" }]
rows = [{ table = "chunk", where = { doc = "{id}", kind = "x" } }]
"""


def files(*numbers):
    return {f"a/{n}.pdf" for n in numbers}


@pytest.fixture
async def app(application):
    await application.install(MODEL, TABLES)
    application.put(*files(1, 2, 3, 4))
    return application


async def is_erased(app, table, key):
    return (await app.cli("proof", "--table", table, "--key", key)).code == 0


@pytest.mark.parametrize("restored", [False, True])
async def test_pending_deletes_and_proofs_survive_renames(app, restored):
    await app.app.execute("DELETE FROM doc WHERE id = 1")
    await app.clean()
    await app.app.execute("DELETE FROM doc WHERE id = 2")
    if restored:
        await backups.restore(app.dsn, await backups.dump(app.dsn))
        app.db = app.app = await app.connect()
    await app.app.execute(
        """ALTER TABLE doc RENAME TO paper; ALTER TABLE paper RENAME path TO place; ALTER TABLE chunk RENAME TO piece;
           ALTER TABLE piece RENAME doc TO paper"""
    )
    model = MODEL.replace("doc", "paper").replace("chunk", "piece").replace("path", "place")
    if not restored:
        await app.app.execute("DELETE FROM paper WHERE id = 3; CREATE TABLE doc (id int PRIMARY KEY, path text)")
        model += '[tables.doc]\nfiles = [{ at = "{path}", store = "local" }]'
    await app.install(model)
    if restored:
        assert (await app.cli("adopt-volume", "--take-over")).code == 0
        await app.app.execute("DELETE FROM paper WHERE id = 3")
    await app.clean()
    assert (app.files(), await app.values("SELECT paper FROM piece")) == (files(4), {4})
    assert [await is_erased(app, "paper", key) for key in "1234"] == [True, True, True, False]
    assert restored or not await is_erased(app, "doc", "1")


async def test_an_edited_rule_applies_to_pending_deletes_and_one_that_leaves_is_counted(app, tmp_path):
    await app.app.execute("DELETE FROM doc WHERE id < 3")
    app.put("media/1.pdf", "media/2.pdf", "media/3.pdf")
    edited = MODEL.replace("{shelf}/", "media/").replace("rows =", "# rows =")
    (tmp_path / "model.toml").write_text(f'min_age = "0s"\n{edited}')
    done = await app.cli("migrate", "--model", tmp_path / "model.toml")
    assert "follow an edited rule: 2." in done.out and "left the model: 2." in done.out, done.out + done.err
    await app.clean()
    assert (app.files(), await app.count("chunk")) == (files(1, 2, 3, 4) | {"media/3.pdf"}, 4)


@pytest.mark.parametrize("restored", [False, True])
async def test_pending_deletes_do_not_pass_to_a_rule_for_another_table(app, restored):
    await app.app.execute("CREATE TABLE invoice AS TABLE chunk; DELETE FROM doc WHERE id = 1")
    if restored:
        await backups.restore(app.dsn, await backups.dump(app.dsn))
        app.db = app.app = await app.connect()
    await app.install(MODEL.replace("chunk", "invoice"))
    await app.drain()
    assert await app.count("invoice") == 4 and not await is_erased(app, "doc", "1")


async def test_a_delete_that_commits_after_an_edit_follows_it_too(app):
    await app.app.execute("UPDATE chunk SET kind = 'y'")
    await app.app.execute("BEGIN; DELETE FROM doc WHERE id = 1")
    await app.install(MODEL.replace('"x"', '"y"'))
    await app.app.execute("COMMIT")
    await app.clean()
    assert await app.values("SELECT doc FROM chunk") == {2, 3, 4} and await is_erased(app, "doc", "1")


async def test_a_wider_type_or_an_added_label_changes_nothing(app):
    await app.app.execute(
        """ALTER TABLE doc ALTER id TYPE bigint, ALTER path TYPE text; ALTER TYPE shelf ADD VALUE 'b' BEFORE 'a';
           REINDEX TABLE chunk"""
    )
    await app.app.execute("DELETE FROM doc WHERE id = 1")
    await app.clean()
    assert app.files() == files(2, 3, 4)


@pytest.mark.parametrize(
    ("change", "fact"),
    [
        ("ALTER TABLE doc ALTER path TYPE varchar(9)", "column path"),
        ("ALTER TABLE chunk ALTER doc TYPE text", "column doc"),
        ('ALTER TABLE doc ALTER path TYPE text COLLATE "POSIX"', "collation"),
        ("ALTER TYPE shelf RENAME VALUE 'a' TO 'b'; ALTER TYPE shelf ADD VALUE 'c'", "label"),
        ("ALTER TABLE chunk OWNER TO CURRENT_USER", "owned by"),
        ("CREATE TABLE parent (doc int); ALTER TABLE chunk INHERIT parent", None),
        ("DROP INDEX by_doc; ALTER TABLE doc DROP CONSTRAINT doc_pkey", "an index on (doc)"),
    ],
)
async def test_any_other_change_stops_the_cleanup_until_migrate(app, change, fact):
    await app.db.execute(change)
    await app.app.execute("DELETE FROM doc WHERE id = 1")
    with pytest.raises(ReconcilerError, match="not fit for cleanup"):
        await app.drain()
    assert (fact or "part of another table") in (await app.cli("doctor")).out and await app.count("chunk") == 4
    if fact:
        await app.install(None)
        await app.clean()
        assert await app.count("chunk") == 3


@pytest.mark.slow
async def test_verify_names_a_dropped_index_that_a_rule_uses_and_migrate_builds_another(app):
    await app.app.execute("DROP INDEX by_doc")
    done = await app.cli("verify")
    assert done.code == 1 and "an index on (doc)" in done.out
    await app.install(None)
    assert await app.count("pg_indexes", "tablename = 'chunk'") == 1 and (await app.cli("verify")).code == 0


async def test_an_index_is_rebuilt_after_a_label_is_renamed(app):
    await app.app.execute("ALTER TYPE shelf RENAME VALUE 'a' TO 'b'")
    app.put("b/1.pdf")
    await app.install(None)
    await app.app.execute("INSERT INTO doc VALUES (9, 'b', '1.pdf'); DELETE FROM doc WHERE id = 9")
    await app.app.execute("INSERT INTO doc SELECT n, 'b', n || '/1.pdf' FROM generate_series(10, 40) n")
    await app.clean()
    assert "b/1.pdf" in app.files()


async def test_a_column_that_becomes_a_list_loses_nothing(application):
    app = application
    model = '[tables.doc]\nfiles = [{ at = "{path}", store = "local" }, { at = "{meta.at}", store = "local" }]'
    await app.install(model, "CREATE TABLE doc (id int, path text, meta jsonb)")
    app.put("a.pdf", "b.pdf", "c.pdf")
    await app.app.execute(
        """INSERT INTO doc VALUES (1, 'a.pdf', '{"at": "b.pdf"}'), (2, 'a.pdf', NULL), (3, NULL, '{"at": "c.pdf"}');
           UPDATE doc SET meta = '{"at": ["b.pdf"]}'"""
    )
    await app.clean()
    await app.app.execute("DELETE FROM doc WHERE id = 2; ALTER TABLE doc ALTER path TYPE text[] USING ARRAY[path]")
    with pytest.raises(ReconcilerError, match="not fit for cleanup"):
        await app.drain()
    with pytest.raises(ReconcilerError, match="is an array"):
        await app.install(model)
    await app.install(None)
    await app.drain()
    assert (app.files(), await app.states()) == ({"a.pdf", "b.pdf"}, [("retry_scheduled", "needs_review")])


UUID = "abcdef00-0000-0000-0000-000000000000"


async def add_types(app, wanted):
    await app.app.execute("CREATE EXTENSION citext")
    if "blind" in wanted:
        if not await app.count("pg_collation", "collprovider = 'i'"):
            pytest.skip("this PostgreSQL has no ICU; `make test-environments` runs one that has")
        await app.app.execute(
            "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )


@pytest.mark.parametrize(
    ("source", "target", "one", "same"),
    [
        ("citext", "text", "bob", "Bob"),
        ("text", "citext", "Bob", "BOB"),
        ("text", "uuid", UUID.upper(), UUID.replace("-", "")),
        ("text", "int", "7", "007"),
        ("numeric", "text", "1.50", "1.5"),
        ("text COLLATE blind", "text", "bob", "Bob"),
        ("text", "text COLLATE blind", "bob", "Bob"),
    ],
)
async def test_keys_are_compared_as_their_types_compare_them(application, source, target, one, same):
    app = application
    await add_types(app, source + target)
    await app.install(
        '[tables.doc]\nrows = [{ table = "chunk", where = { doc = "{id}" } }]',
        f"CREATE TABLE doc (id {source}); CREATE TABLE chunk (doc {target})",
    )
    await app.app.execute(f"INSERT INTO doc VALUES ('{one}'); INSERT INTO chunk VALUES ('{one}')")
    await app.app.execute(f"UPDATE doc SET id = '{same}'")
    await app.clean()
    assert await app.count(EVENTS) == (target == "text COLLATE blind")
    await app.app.execute(f"INSERT INTO doc VALUES ('{one}'); DELETE FROM doc WHERE id::text COLLATE \"C\" = '{one}'")
    await app.clean()
    assert await app.count("chunk") == 1
    await app.app.execute(f"INSERT INTO doc VALUES ('{one}'); DELETE FROM doc")
    await app.clean()
    assert await app.count("chunk") == 0


async def test_a_link_in_upper_case_keeps_a_key_that_became_a_uuid(application):
    app = application
    await app.install(
        '[tables.link]\nrows = [{ table = "file", where = { id = "{file}" }, unless = ["pin.file"] }]',
        "CREATE TABLE file (id text PRIMARY KEY); CREATE TABLE link (file text); CREATE TABLE pin (file text)",
    )
    await app.app.execute(
        f"""INSERT INTO file VALUES ('{UUID.upper()}'); INSERT INTO link TABLE file; INSERT INTO pin TABLE file;
            DELETE FROM link; ALTER TABLE file ALTER id TYPE uuid USING id::uuid"""
    )
    with pytest.raises(ReconcilerError, match="not fit for cleanup"):
        await app.drain()
    await app.install(None)
    await app.clean()
    assert await app.totals() == {"rows_linked": 1}


@pytest.mark.parametrize(
    ("kind", "stored", "typed"), [("uuid", UUID, UUID.upper()), ("citext", "Ann", "aNN"), ("int", "7", "007")]
)
@pytest.mark.parametrize("stop", [("hold", "place"), ("pause",)])
@pytest.mark.slow
async def test_a_tenant_binds_however_it_is_typed(application, kind, stored, typed, stop):
    app = application
    await app.install(
        '[tables.doc]\ntenant = "owner"\nfiles = [{ at = "{path}", store = "local" }]',
        f"CREATE EXTENSION citext; CREATE TABLE doc (owner {kind}, path text)",
    )
    app.put("a.pdf")
    assert (await app.cli(*stop, "--organization", typed)).code == 0
    await app.app.execute(f"INSERT INTO doc VALUES ('{stored}', 'a.pdf')")
    assert (await app.cli("proof", "--organization", typed, "--json")).json["live"] == 1
    await app.app.execute("DELETE FROM doc")
    await app.drain()
    assert app.files() == {"a.pdf"}


@pytest.mark.parametrize(
    ("columns", "words"), [("owner text COLLATE blind, at inet", "the tenant"), ("owner text, at text", "type inet")]
)
async def test_what_cannot_be_compared_is_refused_by_name(application, columns, words):
    await add_types(application, columns)
    with pytest.raises(ReconcilerError, match=words):
        await application.install(
            '[tables.doc]\ntenant = "owner"\nrows = [{ table = "visit", where = { at = "{at}" } }]',
            f"CREATE TABLE doc ({columns}); CREATE TABLE visit (at inet)",
        )


async def test_rows_stay_while_a_live_row_of_any_rule_owns_them(application):
    app = application
    rule = 'rows = [{{ table = "chunk", where = {{ doc = "{}{{id}}" }} }}]\n'
    await app.install(
        f"[tables.doc]\n{rule.format('d-')}[tables.archive]\n{rule.format('d-')}[tables.note]\n{rule.format('n-')}",
        """CREATE TABLE doc (id int); CREATE TABLE archive (id int); CREATE TABLE note (id int);
           CREATE TABLE chunk (doc text)""",
    )
    await app.app.execute(
        """INSERT INTO doc VALUES (1), (2); INSERT INTO note VALUES (2); INSERT INTO chunk VALUES ('d-1'), ('d-2');
           WITH moved AS (DELETE FROM doc RETURNING id) INSERT INTO archive SELECT id FROM moved WHERE id = 1"""
    )
    await app.clean()
    assert await app.values("SELECT doc FROM chunk") == {"d-1"}
    await app.app.execute("DELETE FROM archive")
    await app.clean()
    assert await app.count("chunk") == 0


PARTITIONED = """
CREATE TABLE doc (id int, path text, note text) PARTITION BY RANGE (id);
CREATE TABLE doc_0 PARTITION OF doc FOR VALUES FROM (0) TO (10);
"""
NEW = """
CREATE TABLE doc_1 PARTITION OF doc FOR VALUES FROM (10) TO (20);
CREATE TABLE doc_2 (note text, path text, id int) PARTITION BY RANGE (id);
CREATE TABLE doc_2a PARTITION OF doc_2 DEFAULT;
ALTER TABLE doc ATTACH PARTITION doc_2 FOR VALUES FROM (20) TO (30);
INSERT INTO doc SELECT n, n FROM generate_series(0, 29) n;
"""


@pytest.fixture
async def parted(application):
    await application.install('[tables.doc]\nfiles = [{ at = "{path}", store = "local" }]', PARTITIONED)
    application.put(*map(str, range(30)))
    await application.app.execute(NEW)
    return application


async def test_a_new_partition_is_captured_once_and_stops_nothing(parted):
    app = parted
    for offset in (0, 5):
        await app.app.execute(
            f"""DELETE FROM doc_1 WHERE id = {10 + offset}; DELETE FROM doc WHERE id IN ({11 + offset}, {1 + offset});
                UPDATE doc_2a SET path = NULL WHERE id = {20 + offset}; DELETE FROM doc_2 WHERE id = {21 + offset};
                UPDATE doc SET id = id + 10 WHERE id = {12 + offset}; UPDATE doc_1 SET note = 'unrelated'"""
        )
        assert (await app.cli("verify")).code == 0
        await app.clean(database_url=await app.login("worker"))
    assert app.files() == await app.values("SELECT path FROM doc WHERE path IS NOT NULL")
    assert await app.totals() == {"objects_deleted": 10}
    # The daemon has made what `migrate` would.
    assert "Building" not in (done := await app.cli("migrate")).out and "Creating" not in done.out
    await app.app.execute("TRUNCATE doc_1")
    assert await app.states() == [("retry_scheduled", "awaiting_approval")]


async def test_a_running_daemon_equips_a_new_partition(parted):
    parted.start()
    rows_fire = "tgname = 'reconciler_capture_row' AND tgenabled <> 'D' AND tgrelid::regclass::text ~ '(0|1|2a)$'"

    async def equipped():
        return not await parted.count("pg_trigger", rows_fire)

    await until(equipped)
    await parted.app.execute("DELETE FROM doc_2a WHERE id = 20")
    await until(lambda: "20" not in parted.files())


async def test_a_detached_partition_captures_nothing(parted):
    app = parted
    await app.clean()
    await app.app.execute("ALTER TABLE doc DETACH PARTITION doc_0; ALTER TABLE doc DETACH PARTITION doc_2")
    await app.app.execute("DELETE FROM doc_0 WHERE id = 1; TRUNCATE doc_0; UPDATE doc_2a SET path = NULL")
    assert await app.count(EVENTS) == 0
    await app.app.execute("ALTER TABLE doc ATTACH PARTITION doc_0 FOR VALUES FROM (0) TO (10)")
    await app.app.execute("INSERT INTO doc VALUES (2, '2'); DELETE FROM doc_0; DELETE FROM doc WHERE id = 10")
    await app.clean()
    assert await app.totals() == {"objects_deleted": 2}


@pytest.mark.parametrize(
    "change",
    [
        "DROP TABLE doc_0; CREATE TABLE doc_0 PARTITION OF doc FOR VALUES FROM (0) TO (10)",
        "ALTER TABLE doc DETACH PARTITION doc_0; ALTER TABLE doc_0 DROP path",
        "CREATE TABLE item_1 PARTITION OF item DEFAULT",
    ],
)
async def test_no_change_of_partitions_stops_the_cleanup(application, change):
    app = application
    await app.install(
        '[tables.doc]\nfiles = [{ at = "{path}", store = "local" }]\n[tables.item]\ntenant = "owner"',
        PARTITIONED + "CREATE TABLE item (owner text) PARTITION BY LIST (owner)",
    )
    app.put("11", "12")
    await app.app.execute(f"{change}; {NEW.replace('(0, 29)', '(11, 12)')} DELETE FROM doc WHERE id = 11")
    await app.clean()
    assert app.files() == {"12"}


async def test_a_table_can_become_the_first_partition_of_its_successor(app):
    await app.app.execute(
        """ALTER TABLE doc RENAME TO doc_0; CREATE TABLE doc (LIKE doc_0 INCLUDING ALL) PARTITION BY RANGE (id);
           ALTER TABLE doc ATTACH PARTITION doc_0 FOR VALUES FROM (0) TO (10)"""
    )
    await app.install(None)
    await app.app.execute("DELETE FROM doc WHERE id = 1")
    await app.clean()
    assert app.files() == files(2, 3, 4)


async def test_the_row_trigger_records_nothing_on_a_table_of_another_login(parted):
    other = await parted.connect(await parted.login())
    await other.execute(
        """CREATE TEMP TABLE doc (id int, path text) PARTITION BY RANGE (id);
           CREATE TEMP TABLE part PARTITION OF doc DEFAULT;
           CREATE TRIGGER forged AFTER DELETE ON doc FOR EACH ROW
           EXECUTE FUNCTION knowledge_lifecycle.capture_row('public.doc');
           INSERT INTO doc VALUES (1, 'x'); DELETE FROM doc"""
    )
    assert await parted.count(EVENTS) == 0
