"""Capture only appends, and the daemon takes that in."""

import pytest

from reconciler.engine.queue import Removal
from reconciler.stores.keys import name_prefixes
from tests.support.library import EVENTS
from tests.support.steps import claim

CAPTURES = "knowledge_lifecycle.captures"
TABLES = """
CREATE TABLE doc (id int PRIMARY KEY, owner text, path text, batch int, tag int);
CREATE TABLE page (batch int);
CREATE TABLE tag (id int PRIMARY KEY);
CREATE TABLE pin (tag int);
"""
MODEL = """
[tables.doc]
tenant = "owner"
files = [{ at = "{path}", store = "local" }]
rows = [
    { table = "page", where = { batch = "{batch}" } },
    { table = "tag", where = { id = "{tag}" }, unless = ["pin.tag"] },
]
"""


@pytest.fixture
async def app(application):
    await application.install(MODEL, TABLES, at_once=False)
    return application


async def test_a_statement_becomes_one_event_for_each_tenant_however_many_pages_it_has(app):
    await app.app.execute("INSERT INTO doc SELECT n, n % 2, n FROM generate_series(1, 9000) n; DELETE FROM doc")
    assert await app.count(CAPTURES) == 9 and not await app.db.fetchval(f"SELECT count(*) FROM {EVENTS}")
    assert "unfinished" in (await app.cli("uninstall", "--yes")).err
    await app.drain()
    assert await app.count(CAPTURES) == 0 and await app.count(EVENTS, "rows = 4500") == 2
    assert await app.states() == [("retry_scheduled", "grace_period")] * 2


async def test_many_small_deletes_share_events_and_each_has_its_proof(app):
    app.put(*map(str, range(100)))
    await app.app.execute("INSERT INTO doc SELECT n, n % 2, n FROM generate_series(0, 99) n")
    await app.app.executemany("DELETE FROM doc WHERE id = $1", [(n,) for n in range(99)])
    await app.pass_time("1 day")
    assert app.files() == {"99"} and 2 <= await app.count(EVENTS) < 50
    assert [(await app.cli("proof", "--table", "doc", "--key", key)).code for key in ("7", "99")] == [0, 1]
    assert (await app.cli("proof", "--organization", "0")).code == 0


async def test_a_row_keeps_what_it_names_before_it_is_taken_in(app):
    await app.app.execute(
        """INSERT INTO doc VALUES (1, 'ann', 'a.pdf', 1, 1), (2, 'bob', 'a.pdf', 1, NULL);
           INSERT INTO page VALUES (1); INSERT INTO tag VALUES (1); INSERT INTO pin VALUES (1);
           DELETE FROM doc WHERE id = 1"""
    )
    await app.db.execute(f"UPDATE {CAPTURES} SET at = at - interval '1 day'")
    async with app.queue() as queue:
        claimed = await claim(queue)
        await app.app.execute("DELETE FROM doc; DELETE FROM pin")
        (page,) = await queue.prepare(claimed.fence, claimed.events, 10)
        items, prefixes = [item.id for item in page.items], list(name_prefixes("a.pdf"))
        live = await queue.check_sharing(claimed.fence, claimed.events, items, prefixes, 10, 1000)
        columns = [page.event] * 3, items, [None] * 3, ["shared", "none", "none"]
        await queue.complete(Removal(claimed.fence, claimed.events, [], *columns, 1000))
    assert await app.count(CAPTURES) == 2
    assert (live.locators, await app.count("page"), await app.count("tag")) == (["a.pdf"], 1, 1)


async def test_a_new_rule_does_not_read_what_was_captured_before_it(app):
    await app.app.execute(
        """CREATE TABLE invoice AS SELECT 1 AS batch; INSERT INTO doc VALUES (1, 'ann', NULL, 1, NULL);
           DELETE FROM doc"""
    )
    await app.install(MODEL.replace('"page"', '"invoice"'))
    await app.clean()
    assert await app.count("invoice") == 1


async def test_an_update_is_judged_across_its_pages(app):
    await app.app.execute(
        """INSERT INTO doc SELECT n, 'ann', n FROM generate_series(1, 5000) n;
           UPDATE doc SET path = CASE id WHEN 1 THEN 'new' ELSE (5001 - id)::text END"""
    )
    assert await app.count(EVENTS, "rows = 1") == 1
    await app.app.execute("UPDATE doc SET path = 'new/' || id")
    assert await app.count(EVENTS, "rows = 5000") == 1


async def test_a_captured_row_keeps_its_tenant_when_the_model_names_another_column(app):
    await app.app.execute("INSERT INTO doc VALUES (1, 'ann', 'a.pdf'); DELETE FROM doc")
    await app.install(MODEL.replace('"owner"', '"path"'), at_once=False)
    assert await app.count(EVENTS, "organization_id = 'ann'") == 1


async def test_events_are_listed_under_any_default_isolation(app):
    await app.app.execute("INSERT INTO doc VALUES (1, 'ann', 'a.pdf'); DELETE FROM doc")
    name = await app.db.fetchval("SELECT current_database()")
    await app.db.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    assert len((await app.cli("events", "list", "--ids")).out.split()) == 1
