"""`deleted_when`: a row that stays in its table and counts as deleted."""

import json

import pytest

from reconciler.errors import ReconcilerError
from reconciler.hosts.model.commands import prove
from reconciler.schema.migrate import migrate
from tests.support.library import EVENTS
from tests.support.proofs import row_reasons

pytestmark = pytest.mark.slow

DOC = "CREATE TABLE doc (id int PRIMARY KEY, owner text, path text, image int, title text, deleted_at timestamptz)"
OTHERS = """
CREATE TABLE image (id int PRIMARY KEY);
CREATE TABLE pin (image int, gone boolean);
CREATE INDEX ON pin (image);
CREATE TABLE note (body text, state text);
"""
TABLES = f"{DOC}; {OTHERS}"
SOFT = "deleted_when = { deleted_at = { null = false } }"
MODEL = f"""
min_age = "0s"
[tables.doc]
{SOFT}
tenant = "owner"
files = [{{ at = "{{path}}", store = "local" }}]
[[tables.doc.rows]]
table = "image"
where = {{ id = "{{image}}" }}
unless = ["pin.image"]
unless_mentioned = ["note.body"]
sweep = true
[tables.pin]
deleted_when = {{ gone = true }}
[tables.note]
deleted_when = {{ state = ["deleted", "spam"] }}
"""
DELETE = "UPDATE doc SET deleted_at = now()"


async def load(app, count, tables=TABLES, **options):
    """Each doc has the file and the image of its number."""
    await app.install(MODEL, tables, **options)
    await app.app.execute(
        f"""INSERT INTO doc SELECT n, 'ann', n, n FROM generate_series(1, {count}) n;
            INSERT INTO image SELECT id FROM doc"""
    )
    app.put(*map(str, range(1, count + 1)))


async def left(app):
    return app.files(), await app.values("SELECT id FROM image")


async def test_the_update_is_the_delete_and_such_a_row_keeps_nothing(application):
    app = application
    await load(app, 6)
    await app.app.execute(
        """INSERT INTO doc VALUES (11, 'bob', '1', 1, NULL, now()), (12, 'bob', '2', 2, NULL, NULL);
           INSERT INTO pin VALUES (3, true), (4, NULL); INSERT INTO note VALUES ('see 5', 'spam'), ('see 6', 'new');
           UPDATE doc SET title = 'x'; UPDATE doc SET deleted_at = now() WHERE id = 11; UPDATE note SET body = body"""
    )
    assert await app.count(EVENTS) == 0
    # Row 12 is left in the state that row 2 had.
    await app.app.execute("UPDATE doc SET deleted_at = CASE id WHEN 2 THEN now() END WHERE id IN (2, 12)")
    await app.app.execute(f"{DELETE} WHERE owner = 'ann'")
    await app.clean()
    assert (await left(app), await app.count("doc")) == (({"2"}, {2, 4, 6}), 8)
    expected = [set(), {"shared", "still_owned"}, {"linked"}, {"unknown"}, {"live"}]
    assert await row_reasons(app, "doc", 1, 2, 4, 11, 12) == expected

    await app.app.execute(f"{DELETE} WHERE id = 12; UPDATE pin SET gone = true; UPDATE note SET state = 'deleted'")
    await app.clean()
    assert await left(app) == (set(), set())
    assert (await prove(app.db, "organization", "ann", None))["erased"]


async def test_within_the_grace_period_all_of_it_can_be_taken_back(application):
    app = application
    await load(app, 5, at_once=False)
    await app.app.execute(f"INSERT INTO pin VALUES (2), (5); INSERT INTO note VALUES ('see 3'); {DELETE}")
    await app.app.execute("UPDATE pin SET gone = true WHERE image = 5")
    await app.pass_time("23 hours")
    await app.app.execute(
        """DELETE FROM pin WHERE image = 5; UPDATE doc SET deleted_at = NULL WHERE id = 1;
           UPDATE pin SET gone = true; UPDATE note SET state = 'spam'"""
    )
    await app.pass_time("2 hours")
    assert await left(app) == ({"1"}, {1, 2, 3})
    await app.app.execute("UPDATE pin SET gone = false; UPDATE note SET state = NULL")
    await app.pass_time("2 days")
    await app.clean()
    assert await left(app) == ({"1"}, {1, 2, 3})


async def test_later_writes_to_a_deleted_row_lose_nothing_and_leak_nothing(application):
    app = application
    await load(app, 4)
    await app.db.execute("SELECT knowledge_lifecycle.place_hold('ann', NULL, NULL)")
    app.put("trash/1", "trash/2", "old", "older")
    await app.app.execute(
        f"""INSERT INTO doc (id, path, deleted_at) VALUES (8, 'old', now()), (9, 'older', now()), (10, '4', now());
            {DELETE}, path = 'trash/1', owner = NULL WHERE id = 1;
            {DELETE} WHERE id IN (2, 3); UPDATE doc SET path = 'trash/2' WHERE id = 2;
            UPDATE doc SET path = '4' WHERE id IN (3, 9); DELETE FROM doc WHERE id IN (8, 10)"""
    )
    await app.drain()
    assert app.files() == {"1", "2", "3", "4", "trash/1", "trash/2"}
    await app.db.execute("SELECT knowledge_lifecycle.release_hold('ann', NULL, NULL)")
    await app.clean()
    assert await left(app) == ({"4"}, {4})


@pytest.mark.parametrize("now", ["", 'deleted_when = { deleted_at = { null = false }, title = "purge" }'])
async def test_a_narrower_condition_stops_the_deletes_of_rows_that_are_live_again(application, now):
    app = application
    await load(app, 2, at_once=False)
    await app.app.execute(f"{DELETE}, title = CASE id WHEN 2 THEN 'purge' END")
    await migrate(app.load(), print, MODEL.replace(SOFT, now))
    await app.pass_time("2 days")
    await app.clean()
    assert await left(app) == (({"1"}, {1}) if now else ({"1", "2"}, {1, 2}))


async def test_migrate_queues_nothing_and_a_sweep_finds_what_deleted_rows_own(application, tmp_path):
    app = application
    app.put("a.pdf", "b.pdf")
    await app.app.execute(
        f"""{TABLES} INSERT INTO doc VALUES (1, 'ann', 'a.pdf', 1, NULL, NULL), (2, 'ann', 'b.pdf', 2, NULL, now());
            INSERT INTO image VALUES (1), (2); INSERT INTO pin VALUES (2, true);
            INSERT INTO note VALUES ('a.pdf', NULL), ('2', 'spam')"""
    )
    with pytest.raises(ReconcilerError, match=r"note\.body"):
        await migrate(app.load(), print, MODEL)
    await app.app.execute("UPDATE note SET state = 'spam'")
    await migrate(app.load(), print, MODEL)
    await app.install(None)
    assert await app.count(EVENTS) == 0
    (listed := tmp_path / "list").write_text((await app.cli("sweep", "--older-than", "0s", "--list")).out)
    done = await app.cli("sweep", "--older-than", "0s", "--delete", str(listed))
    assert done.code == 0, done.err
    await app.clean()
    assert await left(app) == ({"a.pdf"}, {1})


async def test_partitions_a_truncate_and_changed_columns(application):
    app = application
    parts = "PARTITION BY RANGE (id); CREATE TABLE first PARTITION OF doc FOR VALUES FROM (1) TO (5)"
    await load(app, 4, f"{DOC} {parts}; {OTHERS}")
    app.put("5", "6", "7", "8")
    await app.app.execute(
        f"""CREATE TABLE late PARTITION OF doc DEFAULT; INSERT INTO doc SELECT n, 'ann', n FROM generate_series(5, 8) n;
            UPDATE late SET deleted_at = now() WHERE id = 5; {DELETE} WHERE id = 6; UPDATE late SET title = 'x';
            {DELETE}, id = 11 WHERE id = 1; UPDATE first SET deleted_at = now() WHERE id = 2;
            ALTER TABLE doc RENAME deleted_at TO ended; UPDATE doc SET ended = now() WHERE id = 3"""
    )
    assert await app.count(EVENTS, "erases AND rows = 1") == await app.count(EVENTS) == 5
    assert "database_fault" in (await row_reasons(app, "doc", 3))[0]
    await app.app.execute(
        """ALTER TABLE doc RENAME ended TO deleted_at; ALTER TABLE doc ALTER deleted_at TYPE date;
           ALTER TABLE pin ALTER gone TYPE text; ALTER TABLE pin ALTER gone TYPE boolean USING gone::boolean"""
    )
    await app.install(None)
    await app.clean()
    assert await left(app) == ({"4", "7", "8"}, {4})
    await app.app.execute("TRUNCATE late")
    await app.db.execute("SELECT knowledge_lifecycle.approve_truncate(NULL, 'doc')")
    await app.clean()
    assert await left(app) == ({"4"}, {4})


async def test_many_deleted_rows_with_one_value_slow_no_look_up(application):
    app = application
    await load(app, 1, f"{TABLES} CREATE INDEX ON doc (image)")
    rule = await app.db.fetchrow("SELECT * FROM knowledge_lifecycle.model_rules WHERE target IS NOT NULL")
    queries = [
        "SELECT host_locators(ARRAY[k], ARRAY[k], 17, '{}') FROM locator_key('2') k",
        f"""SELECT {rule["owned"]}, {rule["linked"]}
            FROM (SELECT '{{2}}'::text[] OFFSET 0) i (rendered), (SELECT 2) t (id)""",
    ]

    async def pages(more):
        await app.db.execute(
            f"""INSERT INTO doc SELECT n + (SELECT max(id) FROM doc), 'ann', '2', 2, NULL, now()
                FROM generate_series(1, {more}) n; INSERT INTO pin SELECT 2, true FROM generate_series(1, {more});
                ANALYZE doc, pin; SET search_path = knowledge_lifecycle, public;
                SET enable_seqscan = off; SET jit = off"""
        )
        plans = [await app.db.fetchval(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {each}") for each in queries * 2]
        return [json.loads(each)[0]["Plan"]["Shared Hit Blocks"] for each in plans[len(queries) :]]

    few, many = await pages(10), await pages(30_000)
    assert all(after < before + 20 for before, after in zip(few, many, strict=True)), (few, many)


async def test_the_largest_condition_fits_in_an_index(application):
    values = [f"{number * 7919**9:031x}"[-31:] for number in range(1, 33)]
    terms = ", ".join(f"title.k{n} = {values[4 * n : 4 * n + 4]}" for n in range(8))
    await application.install(MODEL.replace(SOFT, f"deleted_when = {{ {terms} }}"), TABLES)
    await application.app.execute("INSERT INTO doc VALUES (1, 'ann', 'a'); DELETE FROM doc")
    await application.clean()


async def test_a_cascade_through_deleted_links_is_evidence(application):
    tables = f"""{TABLES}
        ALTER TABLE pin ADD id int PRIMARY KEY, ADD FOREIGN KEY (image) REFERENCES image ON DELETE CASCADE;
        CREATE TABLE invoice (pin int REFERENCES pin ON DELETE CASCADE)"""
    with pytest.raises(ReconcilerError, match=r"invoice\.pin -> pin") as error:
        await application.install(MODEL, tables)
    assert "pin.image -> image" not in str(error.value)
    with pytest.raises(ReconcilerError, match=r"pin\.image -> image"):
        await application.install(MODEL.replace('unless = ["pin.image"]', ""))


async def test_a_row_waits_for_the_deleted_rows_whose_foreign_keys_would_refuse_its_delete(application):
    app = application
    keys = "".join(
        f"ALTER TABLE {name} ADD FOREIGN KEY (image) REFERENCES image DEFERRABLE INITIALLY DEFERRED;"
        for name in ("doc", "pin")
    )
    await load(app, 3, TABLES + keys)
    await app.app.execute(f"INSERT INTO pin VALUES (2, true); {DELETE} WHERE id = 1; DELETE FROM doc WHERE id > 1")
    await app.clean()
    assert (await left(app), await row_reasons(app, "doc", 1, 2)) == ((set(), {1, 2}), [{"linked"}] * 2)
    await app.app.execute("DELETE FROM doc; DELETE FROM pin")
    await app.clean()
    assert (await left(app), await row_reasons(app, "doc", 1, 2)) == ((set(), set()), [set()] * 2)


async def test_conditions_reach_folders_lists_and_a_tables_grace(application):
    app = application
    await app.install(
        """[tables.run]
           deleted_when = { stage = "deleted" }
           files = [
               { under = "runs/{id|pad:2}/", store = "local", when = { local = true } },
               { at = "{logs.*}", store = "local" }]
           rows = [{ table = "tag", where = { name = "{tags.*}" }, when = { local = true } }]
           [tables.version]
           grace = "30d"
           deleted_when = { gone = true }
           files = [
               { under = "{location}/", store = "local", owns = false },
               { at = "{uses.*}", store = "local", owns = false }]""",
        """CREATE TABLE run (id int PRIMARY KEY, stage text, local boolean, logs text[], tags text[]);
           CREATE TABLE version (location text, uses text[], gone boolean); CREATE TABLE tag (name text)""",
    )
    stay = {"runs/02/a", "borrowed/a", "shared"}
    app.put("runs/01/a", "runs/01/model/b", "runs/03/a", "one", "used", *stay)
    await app.app.execute(
        """INSERT INTO run VALUES (1, NULL, true, '{one, used, shared}', '{a, b, c}'), (2, NULL, false, NULL, '{d}'),
               (3, NULL, true, NULL, NULL), (4, NULL, false, '{shared}', '{b}'), (5, 'deleted', true, '{one}', '{c}');
           INSERT INTO version VALUES ('runs/01/model', '{used}'), ('borrowed', NULL), ('runs', '{one}');
           INSERT INTO tag VALUES ('a'), ('b'), ('c'), ('d');
           UPDATE version SET gone = true WHERE location = 'runs'"""
    )
    await app.pass_time("31 days")
    await app.app.execute("UPDATE run SET stage = 'deleted' WHERE id < 4")
    await app.clean()
    kept = stay | {"runs/01/model/b", "used"}
    assert (app.files(), await app.values("TABLE tag")) == (kept, {"b", "d"})
    await app.app.execute("UPDATE version SET gone = true")
    for _ in range(2):
        await app.pass_time("14 days")
    assert app.files() == kept
    for _ in range(3):
        await app.pass_time("31 days")
    await app.clean()
    assert app.files() == stay
