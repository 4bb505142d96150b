"""Children go first: a row's own rules are carried out before it goes, if their rows refer to it."""

import pytest

from tests.support.library import EVENTS
from tests.support.steps import CLAIM, items_on, work

STORAGE = """
CREATE TABLE post (id int PRIMARY KEY, owner text);
CREATE TABLE blob (id int PRIMARY KEY, key text, owner text, variants int DEFAULT 0);
CREATE TABLE attachment (id serial PRIMARY KEY, record_type text, record_id int, blob_id int REFERENCES blob);
CREATE TABLE variant (id int PRIMARY KEY, blob_id int NOT NULL REFERENCES blob, owner text, name text);
CREATE TABLE pin (variant int);
CREATE TABLE note (body text);
CREATE TABLE draft (blob_id int);
"""
# Post n has the blob n, whose variants 10n and 10n + 1 have blobs of their own.
POSTS = """
INSERT INTO post SELECT n, 'ann' FROM generate_series(1, {count}) n;
INSERT INTO blob SELECT id, id, 'ann' FROM post;
INSERT INTO variant SELECT 10 * id + n, id, 'ann', 'v-' || 10 * id + n FROM post, generate_series(0, 1) n;
INSERT INTO blob SELECT id, id, 'ann' FROM variant;
INSERT INTO attachment (record_type, record_id, blob_id)
SELECT 'Post', id, id FROM post UNION ALL SELECT 'Variant', id, id FROM variant
"""
STORAGE_MODEL = """
[tables.post]
tenant = "owner"
rows = [{ table = "attachment", where = { record_type = "Post", record_id = "{id}" } }]
[tables.attachment]
rows = [{ table = "blob", where = { id = "{blob_id}" }, unless = ["attachment.blob_id"] }]
[tables.blob]
tenant = "owner"
files = [{ at = "{key}", store = "local" }]
rows = [{ table = "variant", where = { blob_id = "{id}" }GUARDS }]
[tables.variant]
tenant = "owner"
rows = [{ table = "attachment", where = { record_type = "Variant", record_id = "{id}" } }]
"""


def files_of(*posts):
    return {str(name) for n in posts for name in (n, 10 * n, 10 * n + 1)}


async def add_posts(app, count, guards="", more=""):
    await app.install(STORAGE_MODEL.replace("GUARDS", guards) + more, STORAGE)
    await app.app.execute(POSTS.format(count=count))
    app.put(*files_of(*range(1, count + 1)))


async def prove(app, table, key):
    proof = await app.cli("proof", "--table", table, "--key", key, "--json")
    return proof.code, proof.json["dependent_rows"], proof.json["outcomes"].get("deleted", 0)


@pytest.mark.slow
async def test_a_blobs_variants_go_before_it_and_only_if_it_goes(application, tmp_path):
    app = application
    await add_posts(app, 3)
    await app.app.execute(
        """CREATE FUNCTION count_down() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               UPDATE public.blob SET variants = variants - 1 WHERE id = OLD.blob_id; ASSERT FOUND; RETURN OLD; END $$;
           CREATE TRIGGER count_down AFTER DELETE ON variant FOR EACH ROW EXECUTE FUNCTION count_down();
           INSERT INTO attachment (record_type, record_id, blob_id) VALUES ('Post', 3, 2);
           DELETE FROM post WHERE id < 3"""
    )
    await app.clean()
    assert app.files() == files_of(2, 3)
    assert await app.values("SELECT id FROM variant") == {20, 21, 30, 31}
    assert await app.totals() == {"rows_deleted": 9, "objects_deleted": 3, "still_owned": 1}
    assert await prove(app, "post", "1") == (0, 8, 3)
    assert await prove(app, "blob", "1") == (0, 6, 3)

    (file := tmp_path / "model.toml").write_text(STORAGE_MODEL.replace("GUARDS", ""))
    warnings = (await app.cli("model", "check", file, "--json")).json["warnings"]
    assert [each for each in warnings if each["kind"] == "foreign_key"] == []


@pytest.mark.slow
async def test_a_child_that_must_stay_keeps_its_parent_and_its_siblings(application):
    app = application
    await add_posts(
        app,
        7,
        ', by = "name", unless = ["note.body"], unless_mentioned = ["note.body"]',
        '[tables.draft]\nrows = [{ table = "variant", where = { blob_id = "{blob_id}" } }]',
    )
    await app.app.execute(
        """INSERT INTO note VALUES ('v-10'), ('see v-21'); INSERT INTO draft VALUES (3);
           UPDATE variant SET owner = 'bob' WHERE id = 40; UPDATE blob SET owner = 'bob' WHERE id = 5"""
    )
    assert (await app.cli("hold", "place", "--organization", "bob")).code == 0
    other = await app.connect()
    await other.execute("BEGIN; SELECT FROM variant WHERE id = 60 FOR KEY SHARE")
    for n in range(1, 8):
        await app.app.execute("DELETE FROM post WHERE id = $1", n)
        await app.drain()
    assert app.files() == files_of(1, 2, 3, 4, 5, 6)
    assert await app.count("variant") == 12
    assert [reason for _, reason in await app.states()] == ["on_hold", "on_hold", "row_busy"]
    # Only a scan can say whether a child is still mentioned, so only that parent gets new events.
    assert await app.count(EVENTS, "safe_metadata ? 'rows_linked' AND cause = 'chain'") == 3
    assert await app.count(EVENTS, "cause = 'recheck' AND rows > 1") == 0
    proof = await app.cli("proof", "--table", "post", "--key", "1", "--json")
    assert (proof.code, proof.json["outcomes"]["linked"]) == (1, 1)

    await other.execute("COMMIT")
    await app.app.execute("DELETE FROM note; DELETE FROM draft")
    assert (await app.cli("hold", "release", "--organization", "bob")).code == 0
    await app.clean()
    assert app.files() == set() and await app.count("blob") == 0
    # As with any row that was linked, the blob itself is counted by the event that came back for it.
    assert await prove(app, "post", "1") == (0, 7, 3)


FOLDERS = """
CREATE TABLE account (id int PRIMARY KEY, home int);
CREATE TABLE folder (id int PRIMARY KEY, parent int REFERENCES folder ON DELETE RESTRICT, cover int);
CREATE TABLE page (id int PRIMARY KEY, folder int REFERENCES folder);
CREATE TABLE section (id int PRIMARY KEY, page int REFERENCES page ON DELETE CASCADE);
CREATE TABLE image (section int REFERENCES section ON DELETE SET NULL, path text);
CREATE TABLE word (folder int REFERENCES folder);
CREATE TABLE bookmark (page int REFERENCES page);
CREATE TABLE seen (xid xid8);
ALTER TABLE folder ADD FOREIGN KEY (cover) REFERENCES page;
"""
FOLDERS_MODEL = """
[tables.account]
rows = [{ table = "folder", where = { id = "{home}" } }]
[tables.folder]
rows = [{ table = "folder", where = { parent = "{id}" } },
        { table = "page", where = { folder = "{id}" }, unless = ["folder.cover"] },
        { table = "word", where = { folder = "{id}" } }]
[tables.section]
rows = [{ table = "image", where = { section = "{id}" } }]
[tables.image]
files = [{ at = "{path}", store = "local" }]
"""


async def test_children_go_at_any_depth_through_cycles_and_cascades(application):
    app = application
    await app.install(FOLDERS_MODEL, FOLDERS)
    app.put("1", "40", "50", "60")
    await app.app.execute(
        """INSERT INTO folder SELECT n, CASE WHEN n <= 40 THEN nullif(n - 1, 0) END FROM generate_series(1, 60) n;
           INSERT INTO page SELECT id, id FROM folder; UPDATE folder SET cover = id;
           UPDATE folder SET parent = 40 WHERE id = 1;
           INSERT INTO section SELECT id, id FROM page;
           INSERT INTO image SELECT n, n FROM unnest('{1,40,50,60}'::int[]) n;
           UPDATE folder SET cover = 50 WHERE id = 51; INSERT INTO bookmark VALUES (60);
           INSERT INTO account VALUES (1, 1), (2, 50), (3, 60); DELETE FROM account"""
    )
    await app.drain()
    assert app.files() == {"50", "60"}
    assert await app.values("SELECT id FROM folder") == await app.values("SELECT id FROM page") == set(range(41, 61))
    assert await app.states() == [("retry_scheduled", "row_referenced")]
    assert (await app.totals())["rows_linked"] == 1
    assert await prove(app, "account", "1") == (0, 82, 2)


@pytest.mark.slow
async def test_a_large_family_goes_in_bounded_transactions_or_not_at_all(application):
    app = application
    await app.install(FOLDERS_MODEL, FOLDERS)
    app.put("700")
    await app.app.execute(
        """INSERT INTO folder SELECT n, nullif(n - 1, 0) FROM generate_series(1, 700) n;
           INSERT INTO page SELECT id, id FROM folder; UPDATE folder SET cover = 700 WHERE id = 1;
           INSERT INTO section VALUES (700, 700); INSERT INTO image VALUES (700, '700');
           INSERT INTO word SELECT 2 FROM generate_series(1, 2500); INSERT INTO bookmark VALUES (3);
           UPDATE folder SET cover = 2 WHERE id = 1; INSERT INTO account VALUES (1, 1); DELETE FROM account"""
    )
    for table in ("folder", "page", "word"):
        await app.add_trigger(table, "true", "INSERT INTO public.seen VALUES (pg_current_xact_id())")
    await app.drain(max_rows_per_second=2000)
    assert await app.states() == [("retry_scheduled", "row_referenced")]
    assert await app.count("seen") == 0

    await app.app.execute("DELETE FROM bookmark")
    await app.clean(max_rows_per_second=2000)
    assert await app.count("folder") == 0 and app.files() == set()
    assert max(await app.values("SELECT count(*) FROM seen GROUP BY xid")) <= 500
    assert await prove(app, "account", "1") == (0, 3901, 1)


async def test_children_come_back_if_a_trigger_keeps_their_parent(application):
    app = application
    await add_posts(app, 2)
    await app.app.execute(
        """CREATE SEQUENCE tries; CREATE FUNCTION soft() RETURNS trigger LANGUAGE plpgsql
               AS $$ BEGIN RETURN CASE WHEN nextval('public.tries') > 20 THEN OLD END; END $$;
           CREATE TRIGGER soft BEFORE DELETE ON blob FOR EACH ROW WHEN (OLD.id = 1) EXECUTE FUNCTION soft();
           DELETE FROM post"""
    )
    await app.drain()
    assert app.files() == files_of(1)
    assert await app.states() == [("retry_scheduled", "statement_failed")]


async def test_a_child_stays_unless_its_rule_applies_and_no_other_list_has_it(application):
    app = application
    await app.install(
        """[tables.shelf]
           rows = [{ table = "album", where = { id = "{album}" } }]
           [tables.album]
           rows = [{ table = "photo", where = { id = "{photos.*}" }, when = { kind = "own" } }]""",
        """CREATE TABLE shelf (album int); CREATE TABLE album (id int PRIMARY KEY, kind text, photos int[]);
           CREATE TABLE photo (id int PRIMARY KEY, album int REFERENCES album);
           INSERT INTO album VALUES (1, 'own', '{1,11}'), (2, 'lent', '{2}'), (3, 'own', '{3}'), (4, 'own', '{3}');
           INSERT INTO photo VALUES (1, 1), (11, 1), (2, 2), (3, 3); INSERT INTO shelf VALUES (1), (2), (3)""",
    )
    await app.app.execute("DELETE FROM shelf")
    await app.drain()
    assert await app.values("SELECT id FROM album") == {2, 3, 4}
    assert await app.values("SELECT id FROM photo") == {2, 3}


@pytest.mark.slow
async def test_only_its_own_parents_mention_does_not_keep_a_child(application):
    app = application
    await app.install(
        """[tables.book]
           rows = [{ table = "note", where = { id = "{note}" } }]
           [tables.note]
           rows = [{ table = "image", where = { note = "{id}" }, unless_mentioned = ["note.body"] }]""",
        """CREATE TABLE book (note int); CREATE TABLE note (id int PRIMARY KEY, body text);
           CREATE TABLE image (id text PRIMARY KEY, note int REFERENCES note);
           INSERT INTO note VALUES (1, 'see i-1'), (2, 'see i-2'), (3, 'see i-2 and i-3');
           INSERT INTO image SELECT 'i-' || id, id FROM note; INSERT INTO book VALUES (1), (2)""",
    )
    await app.app.execute("DELETE FROM book")
    await app.clean()
    assert await app.values("SELECT note FROM image") == await app.values("SELECT id FROM note") == {2, 3}


async def test_the_order_of_the_rules_changes_nothing(application):
    app = application
    rules = [
        '{{ table = "file{n}", where = {{ owner = "{{id}}" }}, unless = ["link{n}.file"] }}',
        '{{ table = "part{n}", where = {{ owner = "{{id}}" }} }}',
        '{{ table = "link{n}", where = {{ owner = "{{id}}" }} }}',
    ]
    model = tables = ""
    for n, order in enumerate((rules, rules[::-1])):
        model += f"[tables.owner{n}]\nrows = [{', '.join(order).format(n=n)}]\n"
        tables += f"""CREATE TABLE owner{n} AS SELECT 1 AS id; CREATE TABLE link{n} AS SELECT 1 AS owner, 1 AS file;
            CREATE TABLE file{n} (id int PRIMARY KEY, owner int); INSERT INTO file{n} VALUES (1, 1);
            CREATE TABLE part{n} (owner int, file int REFERENCES file{n}); INSERT INTO part{n} VALUES (1, 1);"""
    await app.install(model, tables)
    await app.app.execute("DELETE FROM owner0; DELETE FROM owner1")
    await app.drain()
    assert await app.count(EVENTS, """status = 'succeeded' AND safe_metadata = '{"rows_deleted": 3}'""") == 2


PARTS = """
CREATE EXTENSION citext;
CREATE TABLE shelf (book citext);
CREATE TABLE "a ""book" (id citext, year int, PRIMARY KEY (year, id)) PARTITION BY LIST (year);
CREATE TABLE "100%s" (year int, book citext, FOREIGN KEY (year, book) REFERENCES "a ""book") PARTITION BY LIST (year);
CREATE TABLE book1 PARTITION OF "a ""book" FOR VALUES IN (1); CREATE TABLE book2 PARTITION OF "a ""book" DEFAULT;
CREATE TABLE page1 PARTITION OF "100%s" FOR VALUES IN (1); CREATE TABLE page2 PARTITION OF "100%s" DEFAULT;
INSERT INTO "a ""book" VALUES ('Ann', 1), ('Bob', 2); INSERT INTO "100%s" VALUES (1, 'ANN'), (2, 'BOB');
INSERT INTO shelf VALUES ('ann'), ('bob')
"""
PARTS_MODEL = """
[tables.shelf]
rows = [{ table = 'a "book', where = { id = "{book}" } }]
[tables.'a "book']
rows = [{ table = "100%s", where = { book = "{id}" } }]
"""


@pytest.mark.slow
async def test_children_go_first_in_partitions_and_by_a_key_of_two_columns(application, tmp_path):
    app = application
    await app.install(PARTS_MODEL, PARTS)
    (file := tmp_path / "model.toml").write_text(PARTS_MODEL)
    assert (await app.cli("model", "check", file, "--json")).json["warnings"] == []
    await app.app.execute("DELETE FROM shelf WHERE book = 'ann'")
    await app.clean()
    assert await app.values('SELECT year FROM "a ""book" UNION ALL SELECT year FROM "100%s"') == {2}


@pytest.mark.slow
async def test_a_family_costs_no_more_in_larger_tables(application):
    app = application
    await add_posts(app, 0, ', unless = ["pin.variant"]')
    await app.app.execute("CREATE INDEX ON variant (blob_id); CREATE INDEX ON attachment (blob_id)")

    async def pages(first, last):
        await app.app.execute(
            f"""INSERT INTO blob SELECT generate_series({first}, {last});
                INSERT INTO variant SELECT n, n FROM generate_series({first}, {last}) n;
                INSERT INTO pin SELECT -generate_series({first}, {last});
                INSERT INTO attachment (blob_id) SELECT generate_series({first}, {last});
                DELETE FROM attachment WHERE blob_id BETWEEN {first} AND {first} + 49"""
        )
        await app.db.execute("UPDATE knowledge_lifecycle.cleanup_events SET next_retry_at = 'infinity'")
        db = await app.connect()
        (claim,), _ = await work(db, "claim", **CLAIM)
        lease = {"owner": "o", "fence": claim["fence"], "events": claim["events"]}
        rows = items_on((await work(db, "prepare", **lease, size=1000, cursors=None))[0])
        events, items, stamps = ([row[column] for row in rows] for column in ("event", "id", "stamp"))
        removal = {"item_events": events, "items": items, "stamps": stamps, "outcomes": ["none"] * len(rows)}
        (done,), read = await work(
            db, "complete", **lease, closing=claim["events"], **removal, objects=[], stores=[], budget=5000
        )
        assert done["counts"]["rows_deleted"] == 100
        return read

    small, large = await pages(1, 1000), await pages(1001, 20_000)
    assert large < 1.25 * small + 50, (small, large)
