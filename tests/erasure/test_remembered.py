"""Whatever was kept is remembered, and goes when its keeper does, however that happens."""

import pytest

from tests.support.library import EVENTS
from tests.support.process import until
from tests.support.proofs import reasons, row_reasons

REMEMBERED = "knowledge_lifecycle.remembered"
TABLES = """
CREATE TABLE post (id int PRIMARY KEY, owner text, image int, path text);
CREATE TABLE image (id int PRIMARY KEY, path text);
CREATE TABLE profile (image int);
CREATE TABLE usage (post int, image int);
INSERT INTO image VALUES (1, 'a.png');
"""
MODEL = """
[tables.post]
tenant = "owner"
files = [{ at = "{path}", store = "local" }]
rows = [
    { table = "image", where = { id = "{image}" }, unless = ["profile.image", "usage.image"] },
    { table = "usage", where = { post = "{id}" } },
]
[tables.image]
files = [{ at = "{path}", store = "local" }]
"""


@pytest.fixture
async def app(application):
    application.put("a.png")
    await application.install(MODEL, TABLES)
    return application


async def test_a_row_goes_when_the_link_that_kept_it_does(app):
    await app.app.execute("INSERT INTO post VALUES (1, 'ann', 1); INSERT INTO profile VALUES (1); DELETE FROM post")
    for _ in range(2):
        await app.clean()
    assert (app.files(), await app.count(EVENTS), await row_reasons(app, "post", 1)) == ({"a.png"}, 1, [{"linked"}])
    await app.app.execute("DELETE FROM profile")
    await app.clean()
    assert (app.files(), await app.count(REMEMBERED), await row_reasons(app, "post", 1)) == (set(), 0, [set()])


async def test_a_row_goes_although_a_later_rule_of_its_owner_deletes_its_link(app):
    await app.app.execute("INSERT INTO post VALUES (1, 'ann', 1); INSERT INTO usage VALUES (1, 1); DELETE FROM post")
    await app.clean()
    assert (app.files(), await row_reasons(app, "post", 1)) == (set(), [set()])


async def test_what_is_freed_gets_a_grace_period_and_the_daemon_looks_daily(app):
    await app.app.execute("INSERT INTO post VALUES (1, 'ann', 1); INSERT INTO profile VALUES (1); DELETE FROM post")
    await app.clean()
    await app.app.execute("DELETE FROM profile")
    await app.cli("policy", "set", "--grace", "1d")
    await app.db.execute(f"UPDATE {REMEMBERED} SET checked_at = now() - interval '25 hours'")
    daemon = app.start(database_url=await app.login("worker"))
    await until(lambda: app.count(EVENTS, "cause = 'recheck' AND safe_reason_code = 'grace_period'"))
    await daemon.stop()
    await app.app.execute("INSERT INTO profile VALUES (1)")
    await app.pass_time("1 day")
    assert (app.files(), await app.count(REMEMBERED), await app.states()) == ({"a.png"}, 1, [])


async def test_an_object_goes_when_the_locator_that_kept_it_in_doubt_does(app):
    app.put("b.png")
    await app.app.execute(
        """INSERT INTO post VALUES (1, 'ann', NULL, 'b.png'), (2, 'bob', NULL, 'old/b.png');
           DELETE FROM post WHERE id = 1"""
    )
    for _ in range(2):
        await app.clean()
    assert (await app.count(EVENTS), await row_reasons(app, "post", 1)) == (1, [{"shared"}])
    app.put("old/b.png")
    await app.app.execute("DELETE FROM post")
    await app.clean()
    assert (app.files(), await app.count(REMEMBERED), await row_reasons(app, "post", 1)) == ({"a.png"}, 0, [set()])


async def test_a_file_goes_when_the_document_that_kept_it_gets_another(world):
    file = world.file("a.pdf")
    deleted, live = await world.document(file), await world.document("./a.pdf")
    await world.org.delete_document(deleted)
    for _ in range(2):
        await world.drain()
    assert file.exists() and await world.events() == 1

    await world.db.execute(f"UPDATE {REMEMBERED} SET since = since - interval '31 days'")
    await world.drain()
    assert file.exists() and await world.events() == 2 and await reasons(world.db, "document", deleted) == [{"shared"}]

    await world.db.execute("UPDATE documents SET file_path = $1 WHERE id = $2", str(world.file("b.pdf")), live)
    await world.drain()
    assert not file.exists() and await reasons(world.db, "document", deleted) == [set()]
    assert await world.all_events("status = 'succeeded'") and not await world.count(REMEMBERED)
    assert (await world.cli("verify")).code == 0 and (await world.cli("events", "list")).code == 0


async def test_a_proof_looks_for_rows_that_came_after_the_cleanup(app):
    await app.app.execute("INSERT INTO post VALUES (1, 'ann'); DELETE FROM post")
    await app.clean()
    assert await row_reasons(app, "post", 1) == [set()]
    await app.app.execute("INSERT INTO usage VALUES (1, NULL)")
    assert await row_reasons(app, "post", "01") == [{"rows_found"}]
    await app.app.execute("ALTER TABLE usage RENAME TO old; CREATE TABLE usage AS TABLE old")
    await app.install(None)
    assert await row_reasons(app, "post", 1) == [{"rows_found"}]


async def test_neither_of_two_owners_has_a_proof_while_their_rows_object_is_shared(application):
    app = application
    app.put("a.png")
    await app.install(
        """[tables.a]\nrows = [{ table = "photo", where = { a = "{id}" } }]
           [tables.b]\nrows = [{ table = "photo", where = { b = "{id}" } }]
           [tables.photo]\nfiles = [{ at = "{path}", store = "local" }]""",
        """CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1);
           INSERT INTO b VALUES (1); CREATE TABLE photo (id int PRIMARY KEY, a int, b int, path text);
           INSERT INTO photo VALUES (1, 1, 1, 'a.png'), (2, NULL, NULL, 'a.png')""",
    )
    await app.app.execute("DELETE FROM a; DELETE FROM b")
    for expected in ({"shared"}, set()):
        await app.clean()
        assert await row_reasons(app, "a", 1) == await row_reasons(app, "b", 1) == [expected]
        await app.app.execute("DELETE FROM photo")


async def test_nothing_holds_an_erased_tenant_once_its_receipts_have_expired(app):
    app.put(*(f"secret{n}" for n in range(50)))
    await app.app.execute(
        "INSERT INTO post SELECT n, 'secret@example.org', NULL, 'secret' || n FROM generate_series(0, 49) n"
    )
    for number in range(5):
        await app.app.execute(f"DELETE FROM post WHERE id % 5 = {number}")
    await app.take_in()
    await app.db.execute("ANALYZE")
    await app.clean()
    await app.db.execute(f"UPDATE {EVENTS} SET updated_at = updated_at - interval '100 days'")
    await app.clean()
    tables = await app.values("SELECT tablename FROM pg_tables WHERE schemaname = 'knowledge_lifecycle'")
    assert [name for name in tables if await app.count(f"knowledge_lifecycle.{name} t", "t::text ~ 'secret'")] == []
    assert not await app.count("pg_stats s", "schemaname = 'knowledge_lifecycle' AND s::text ~ 'secret'")
    codes = [
        (await app.cli("proof", "--organization", name)).code for name in ("secret@example.org", "Secret@example.org")
    ]
    assert codes == [0, 1]


SHARED_VALUE = """
CREATE TABLE post (id int PRIMARY KEY, owner text, album int, path text);
CREATE TABLE photo (id int PRIMARY KEY, album int, path text);
"""
ALBUMS = """
[tables.post]
tenant = "owner"
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "photo", where = { album = "{album}" } }]
[tables.photo]
files = [{ at = "{path}", store = "local" }]
"""


@pytest.mark.slow
async def test_rows_that_leave_the_same_rows_share_their_list(application):
    app = application
    await app.install(ALBUMS, SHARED_VALUE)
    app.put("a.png")
    await app.app.execute(
        """INSERT INTO post SELECT n, 'ann', 1 FROM generate_series(0, 300) n; DELETE FROM post WHERE id > 0;
           INSERT INTO photo SELECT n, 1, 'a.png' FROM generate_series(1, 300) n;
           INSERT INTO photo VALUES (0, 2, 'a.png')"""
    )
    await app.clean()
    assert await app.db.fetchval("SELECT sum(cardinality(children)) FROM knowledge_lifecycle.cleanup_proofs") < 1000
    await app.app.execute("DELETE FROM photo WHERE id > 0")
    for expected in ({"shared"}, set()):
        await app.clean()
        assert await row_reasons(app, "post", 7) == [expected]
        await app.app.execute("DELETE FROM photo")


@pytest.mark.slow
async def test_rows_that_share_a_value_are_not_compared_with_each_other_under_a_hold(application):
    app = application
    await app.install(ALBUMS, SHARED_VALUE)
    app.put("a.png")
    await app.cli("hold", "place", "--organization", "bob")
    await app.app.execute(
        "INSERT INTO post SELECT n, 'ann', 1, 'a.png' FROM generate_series(1, 600) n; DELETE FROM post"
    )
    await app.clean()
    assert app.files() == set() and await app.index_entries_read("captured_items_key_idx") < 600 * 60
