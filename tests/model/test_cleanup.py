"""Only what nothing live claims goes."""

import asyncio

from tests.support.bucket import Bucket
from tests.support.process import until

PATHS = """
CREATE TABLE post (id int, image text, meta jsonb);
CREATE TABLE profile (id int, avatar text);
"""
LINKS = """
CREATE TABLE file (id uuid PRIMARY KEY, path text, owner text);
CREATE TABLE link (name text, file_id uuid REFERENCES file ON DELETE CASCADE);
CREATE TABLE other_link (file_id text);
CREATE TABLE chunk (file_id uuid);
INSERT INTO file SELECT md5(n::text)::uuid, n::text, 'u' || n FROM generate_series(1, 4) n;
INSERT INTO link SELECT path, id FROM file;
INSERT INTO chunk SELECT id FROM file, generate_series(1, 3);
"""
LINKS_MODEL = """
[tables.file]
tenant = "owner"
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { file_id = "{id}" } }]
[[tables.link.rows]]
table = "file"
where = { id = "{file_id}" }
unless = ["other_link.file_id"]
"""


async def test_an_object_stays_while_any_rule_of_any_table_names_it(application):
    app = application
    await app.install(
        """[tables.post]
           files = [{ at = "{image}", store = "local", keep = ["default.png", "/static/none.png"] },
                    { at = "thumbs/{meta.thumb.url|basename}", store = "local" }]
           [tables.profile]
           files = [{ at = "{avatar}" }]""",
        PATHS,
    )
    app.put("default.png", "shared.png", "own.png", "thumbs/t.png", "thumbs/live.png")
    await app.app.execute(
        f"""INSERT INTO post VALUES (1, './default.png'), (2, '/static/none.png'), (3, 'shared.png'), (4, '');
            INSERT INTO post VALUES (5, 'own.png', '{{"thumb": {{"url": "https://x/y/t.png"}}}}'),
                (6, 'thumbs/live.png', NULL), (7, NULL, '{{"thumb": {{"url": "live.png"}}}}');
            INSERT INTO profile VALUES (1, '{app.root}/shared.png');
            DELETE FROM post WHERE id < 7"""
    )
    await app.clean()
    assert app.files() == {"default.png", "shared.png", "thumbs/live.png"}
    assert await app.totals() == {"objects_deleted": 2, "objects_shared": 4}

    await app.app.execute("DELETE FROM profile")
    await app.clean()
    assert app.files() == {"default.png", "thumbs/live.png"}


async def test_a_single_run_finishes_a_chain_of_files_with_a_very_common_name(application):
    app = application
    await app.install(
        """[tables.post]
           files = [{ at = "{image}", store = "local" }]
           rows = [{ table = "profile", where = { id = "{id}" } }]
           [tables.profile]
           files = [{ at = "{avatar}", store = "local" }]""",
        PATHS,
    )
    app.put("0/scan.pdf", "child/scan.pdf", "1/scan.pdf")
    await app.app.execute(
        """INSERT INTO post SELECT n, n || '/scan.pdf' FROM generate_series(0, 10000) n;
           INSERT INTO profile VALUES (0, 'child/scan.pdf');
           DELETE FROM post WHERE id = 0"""
    )
    await app.drain()
    assert app.files() == {"1/scan.pdf"}


async def test_one_bad_locator_holds_up_only_itself_and_none_leads_out_of_its_store(application, tmp_path):
    app = application
    await app.install('[tables.post]\nfiles = [{ at = "{image}", store = "local" }, { at = "{meta.file}" }]', PATHS)
    (outside := tmp_path / "outside").touch()
    app.put(*map(str, range(30)), "relative")
    await app.app.execute(
        f"""INSERT INTO post SELECT n, n FROM generate_series(0, 29) n;
            INSERT INTO post VALUES (30, '../outside', NULL), (31, '{outside}', NULL),
                (32, NULL, '{{"file": "relative"}}');
            DELETE FROM post WHERE id < 31; DELETE FROM post WHERE id = 31; DELETE FROM post"""
    )
    await app.drain(batch_size=4)
    assert outside.exists() and app.files() == {"relative"}
    reasons = ("locator_outside_root", "locator_relative", "locator_traversal")
    assert await app.states() == [("dead_lettered", reason) for reason in reasons]
    assert await app.count("knowledge_lifecycle.captured_items") == 3


async def test_only_https_urls_are_decoded_and_each_store_has_its_own_names(application, s3):
    app, bucket = application, Bucket(s3)
    app.use_bucket(bucket)
    await app.install(
        """[tables.post]
           files = [{ at = "{image}", store = "s3" }]
           [tables.profile]
           files = [{ at = "{avatar}", store = "local" }]""",
        PATHS,
    )
    bucket.put("a b", "a%20b", "why?.pdf", "c d", "same", "in use")
    app.put("same")
    await app.app.execute(
        f"""INSERT INTO post VALUES (1, 's3://{bucket.name}/a%20b'), (2, 's3://{bucket.name}/why?.pdf'),
                (3, '{bucket.url("c d")}'), (4, 'same'), (5, 'in use'), (8, 'a b'), (9, '{bucket.url("in use")}');
            INSERT INTO profile VALUES (1, 'same');
            DELETE FROM post WHERE id < 8"""
    )
    await app.clean(s3_prefix="/")
    assert (set(bucket.keys()), app.files()) == ({"a b", "in use"}, {"same"})


async def test_a_young_object_waits_and_is_checked_again(application, s3):
    app, bucket = application, Bucket(s3)
    app.use_bucket(bucket)
    await app.install('min_age = "1h"\n[tables.post]\nfiles = [{ at = "{image}", store = "local" }]', PATHS)
    app.put("young", "reused")
    bucket.put("uploads/young")
    await app.app.execute(
        f"""INSERT INTO post (image) VALUES ('young'), ('reused'), ('absent'), ('s3://{bucket.name}/uploads/young');
            DELETE FROM post"""
    )
    await app.drain()
    assert (app.files(), len(bucket.keys())) == ({"young", "reused"}, 1)
    assert await app.states() == [("retry_scheduled", "object_too_young")]
    assert (
        await app.count("knowledge_lifecycle.cleanup_events", "next_retry_at - now() BETWEEN '55 min' AND '1 h'") == 1
    )

    await app.app.execute("INSERT INTO post (image) VALUES ('reused')")
    await app.install('[tables.post]\nfiles = [{ at = "{image}", store = "local" }]')
    await app.clean()
    assert (app.files(), len(bucket.keys())) == ({"reused"}, 0)


async def test_a_chain_finishes_and_spares_linked_rows_and_an_id_that_came_back(application):
    app = application
    await app.install(LINKS_MODEL, LINKS)
    app.put("1", "2", "3", "4")
    await app.app.execute(
        """INSERT INTO other_link SELECT upper(id::text) FROM file WHERE path = '2';
           DELETE FROM link WHERE name IN ('1', '2', '3');
           INSERT INTO link SELECT 'again', id FROM file WHERE path = '3';
           DELETE FROM file WHERE path = '4'; INSERT INTO file VALUES (md5('4')::uuid, '4');
           INSERT INTO link VALUES ('4', md5('4')::uuid)"""
    )
    await app.clean()
    assert app.files() == await app.values("SELECT path FROM file") == {"2", "3", "4"}
    assert await app.count("chunk") == 9
    assert await app.totals() == {
        "rows_deleted": 4,
        "rows_linked": 1,
        "still_owned": 3,
        "objects_deleted": 1,
        "objects_shared": 1,
    }


async def test_a_link_that_is_being_written_keeps_its_row(application):
    app = application
    await app.install(LINKS_MODEL, LINKS)
    await app.app.execute("DELETE FROM link WHERE name IN ('1', '2')")
    await app.app.execute("BEGIN; INSERT INTO link VALUES ('late', md5('1')::uuid)")
    await app.drain()
    assert await app.states() == [("retry_scheduled", "row_busy")]
    await app.app.execute("COMMIT")
    await app.clean()
    assert await app.values("SELECT path FROM file") == {"1", "3", "4"}


async def test_a_hold_stops_its_tenants_cleanup_and_keeps_what_that_claims(application):
    app = application
    await app.install(LINKS_MODEL, LINKS)
    app.put("1", "2", "3", "4")
    await app.db.execute("INSERT INTO knowledge_lifecycle.cleanup_holds VALUES ('u1'), ('u2')")
    await app.app.execute(
        """UPDATE file SET path = '1' WHERE path = '3';
           DELETE FROM link WHERE name = '2'; DELETE FROM file WHERE owner IN ('u1', 'u3')"""
    )
    await app.drain()
    assert (app.files(), await app.count("chunk")) == ({"1", "2", "4"}, 9)
    assert await app.states() == [("retry_scheduled", "on_hold")] * 2

    await app.db.execute(
        "SET search_path = public, knowledge_lifecycle; DELETE FROM cleanup_holds; SELECT unpark(NULL)"
    )
    await app.clean()
    assert (app.files(), await app.count("chunk")) == ({"4"}, 3)


async def test_cycles_end_and_large_items_go_in_bounded_transactions(application):
    app = application
    await app.install(
        """[tables.node]
           rows = [{ table = "node", where = { id = "{next}" } }, { table = "chunk", where = { node = "{id}" } }]""",
        """CREATE TABLE node (id int, next int); CREATE TABLE chunk (node int); CREATE TABLE seen (xid xid8);
           INSERT INTO node VALUES (1, 2), (2, 3), (3, 1), (4, 4);
           INSERT INTO chunk SELECT n FROM generate_series(1, 4) n, generate_series(1, 3000)""",
    )
    await app.add_trigger("chunk", "true", "INSERT INTO public.seen VALUES (pg_current_xact_id())")
    await app.app.execute("DELETE FROM node WHERE id = 1")
    await app.clean(max_rows_per_second=8000)
    assert await app.values("SELECT id FROM node") == await app.values("SELECT node FROM chunk") == {4}
    assert max(await app.values("SELECT count(*) FROM seen GROUP BY xid")) <= 2000


async def test_rows_that_refer_to_each_other_go_together(application):
    await application.install(
        '[tables.file]\nrows = [{ table = "chunk", where = { file = "{id}" } }]',
        """CREATE TABLE file (id int); INSERT INTO file VALUES (1);
           CREATE TABLE chunk (id int PRIMARY KEY, file int, parent int REFERENCES chunk);
           INSERT INTO chunk SELECT n, 1, nullif(n - 1, 0) FROM generate_series(1, 300) n""",
    )
    await application.app.execute("DELETE FROM file")
    await application.clean()
    assert await application.count("chunk") == 0


async def test_rows_that_a_trigger_keeps_end_as_a_dead_letter_that_spares_the_others(application):
    app = application
    await app.install(LINKS_MODEL, LINKS)
    await app.app.execute(
        """CREATE FUNCTION soft() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
           CREATE TRIGGER soft BEFORE DELETE ON chunk FOR EACH ROW WHEN (OLD.file_id = md5('1')::uuid)
           EXECUTE FUNCTION soft(); UPDATE file SET owner = NULL; DELETE FROM file"""
    )
    app.start(retry_base_seconds=0.01)

    async def dead():
        return await app.states() == [("dead_lettered", "statement_failed")]

    await until(dead)
    assert await app.count("chunk") == 3


async def test_a_link_keeps_its_row_whatever_its_type_with_or_without_an_index(application):
    app = application
    uuid = "abcdef00-0000-0000-0000-000000000000"
    # The key's type, the link's type, the key, the link, and a key without a link.
    cases = [
        ("text", "text UNIQUE", "a", "a", "A"),
        ("text", "varchar", "a", "a", "A"),
        ("citext", "citext", "a", "A", "b"),
        ("int", "numeric(9, 2)", "10", "10", "1"),
        ("numeric", "numeric", "1.50", "1.5", "15"),
        ("bytea", "bytea", r"\x61", "a", "b"),
        ("id", "text", uuid, uuid.upper(), uuid.replace("a", "b")),
    ]
    await app.app.execute("CREATE EXTENSION citext; CREATE DOMAIN id AS uuid; CREATE TABLE owner (n int, key text)")
    model = ""
    for n, (key_type, link_type, key, link, free) in enumerate(cases):
        await app.app.execute(
            f"""CREATE TABLE file{n} (id {key_type} PRIMARY KEY, n int DEFAULT {n});
                CREATE TABLE link{n} (file {link_type}); INSERT INTO link{n} VALUES ('{link}');
                INSERT INTO file{n} VALUES ('{key}'), ('{free}'); INSERT INTO owner SELECT n, id FROM file{n}"""
        )
        model += f"""[[tables.owner.rows]]
            table = "file{n}"
            where = {{ n = "{{n}}", id = "{{key}}" }}
            unless = ["link{n}.file"]
            """
    await app.install(model, accept=True)
    await app.app.execute("SET bytea_output = escape; REINDEX TABLE link5; DELETE FROM owner")
    await app.clean()
    assert [await app.values(f"SELECT id::text FROM file{n}") for n in range(len(cases))] == [{c[2]} for c in cases]


async def test_an_item_that_is_updated_while_it_is_finished_is_counted_once(application):
    app = application
    await app.install('[tables.post]\nfiles = [{ at = "{image}", store = "local" }]', PATHS)
    app.put("a.png")
    await app.app.execute("INSERT INTO post VALUES (1, 'a.png'); DELETE FROM post")
    await app.take_in()
    await app.db.execute("BEGIN; UPDATE knowledge_lifecycle.captured_items SET key = key")
    cleaning = asyncio.create_task(app.drain())
    await until(lambda: app.count("pg_locks", "NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"))
    await app.db.execute("COMMIT")
    await cleaning
    await app.clean()
    assert await app.totals() == {"objects_deleted": 1}
