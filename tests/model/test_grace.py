"""Time to notice: under the default policy, what is put right within its grace period loses nothing."""

import pytest

from reconciler.reasons import Reason
from tests.support.library import EVENTS
from tests.support.steps import CLAIM, call_step, items_on

TABLES = """
CREATE TABLE doc (id int PRIMARY KEY, owner text, path text);
CREATE TABLE chunk (doc int, embedding vector(1));
CREATE TABLE comment (doc int);
"""
MODEL = """
[tables.doc]
tenant = "owner"
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { doc = "{id}" } }, { table = "comment", where = { doc = "{id}" } }]
"""
LOAD = "INSERT INTO doc SELECT n, 'ann', n || '.pdf' FROM generate_series(1, 3) n"
FILES = {"1.pdf", "2.pdf", "3.pdf"}


@pytest.fixture
async def app(application):
    await application.db.execute("CREATE EXTENSION vector")
    await application.install(MODEL, TABLES, at_once=False)
    await application.app.execute(
        f"{LOAD}; INSERT INTO chunk SELECT id, '[1]' FROM doc; INSERT INTO comment SELECT id FROM doc"
    )
    application.put(*FILES)
    return application


async def left(app):
    return app.files(), await app.values("SELECT doc FROM chunk"), await app.values("SELECT doc FROM comment")


async def test_by_default_a_reload_within_the_grace_period_loses_nothing(app):
    await app.app.execute("DELETE FROM doc")
    await app.pass_time("4 minutes")
    done = await app.cli("run", "--once")
    assert done.code == 0 and "grace_period" in done.out + done.err and "policy set" in done.out + done.err
    assert await left(app) == (FILES, {1, 2, 3}, {1, 2, 3})
    await app.app.execute(LOAD)
    await app.pass_time("1 day")
    await app.clean()
    assert await left(app) == (FILES, {1, 2, 3}, {1, 2, 3})


async def test_a_stale_save_and_a_late_reference_keep_their_files(app):
    await app.app.execute("UPDATE doc SET path = 'new.pdf' WHERE id = 1; DELETE FROM doc WHERE id = 2")
    app.put("new.pdf")
    await app.pass_time("23 hours")
    await app.app.execute("UPDATE doc SET path = '1.pdf' WHERE id = 1; INSERT INTO doc VALUES (9, 'bob', '2.pdf')")
    await app.pass_time("1 day")
    await app.clean()
    assert app.files() == FILES


async def test_derived_rows_go_after_the_short_period_and_again_after_the_long_one(app):
    await app.app.execute("DELETE FROM doc WHERE id < 3")
    await app.pass_time("6 minutes")
    assert await left(app) == (FILES, {3}, {1, 2, 3})
    assert await app.states() == [("retry_scheduled", "grace_period")]
    assert (await app.cli("proof", "--table", "doc", "--key", "1")).code == 1

    await app.app.execute("INSERT INTO chunk VALUES (1, '[1]'); INSERT INTO doc VALUES (2, 'ann', '2.pdf')")
    for _ in range(2):
        assert (await app.cli("status", "--json")).json["rows_without_derived_data"] == 1
        await app.pass_time("1 day")
    assert await left(app) == ({"2.pdf", "3.pdf"}, {3}, {2, 3})
    proof = await app.cli("proof", "--table", "doc", "--key", "1", "--json")
    assert (proof.code, proof.json["dependent_rows"]) == (0, 3)
    await app.app.execute("INSERT INTO chunk VALUES (2, '[1]')")
    assert (await app.cli("status", "--json")).json["rows_without_derived_data"] == 0


async def test_a_large_delete_gets_through_its_first_run_and_keeps_what_it_names_meanwhile(app):
    await app.app.execute("DELETE FROM doc WHERE id = 1")
    await app.pass_time("23 hours 59 minutes")
    await app.app.execute(
        """INSERT INTO doc SELECT n, 'bob', '1.pdf' FROM generate_series(10, 400) n;
           INSERT INTO chunk SELECT id, '[1]' FROM doc WHERE id >= 10; DELETE FROM doc WHERE id >= 10"""
    )
    await app.pass_time("6 minutes", batch_size=7)
    assert await left(app) == (FILES, {2, 3}, {2, 3})
    assert await app.count(EVENTS, "status = 'succeeded'") == 1
    await app.pass_time("1 day")
    assert app.files() == {"2.pdf", "3.pdf"} and await app.count("knowledge_lifecycle.derived_removals") == 0


async def test_policy_sets_both_periods_or_the_short_one_and_status_says_until_when(app):
    async def periods(*options):
        done = await app.cli("policy", *(("set", *options) if options else ("show",)), "--json")
        return (done.json["grace_seconds"], done.json["derived_seconds"]) if done.code == 0 else done.code

    await app.app.execute("DELETE FROM doc WHERE id = 1")
    assert await periods() == (86_400, 300)
    status = await app.cli("status")
    assert "grace_period" in status.out and "policy set --grace" in status.out
    assert await periods("--derived", "2d") == 2
    assert await periods("--grace", "1h") == (3600, 3600)
    await app.pass_time("10 minutes")
    assert await app.count("chunk") == 3
    assert await periods("--derived", "0s") == (3600, 0)
    await app.drain()
    assert await left(app) == (FILES, {2, 3}, {1, 2, 3})
    assert await periods("--grace", "2h", "--derived", "1m") == (7200, 60)
    (started,) = await app.start().wait_for("started")
    assert (started["grace"], started["waiting"], "policy set" in started["remedy"]) == (
        "2h",
        {"grace_period": 1},
        True,
    )
    assert started["until"]


@pytest.mark.parametrize(
    ("tables", "words", "derived"),
    [
        ("", "", True),
        ("", ", derived = false", False),
        ("ALTER TABLE chunk DROP embedding", "", False),
        ("ALTER TABLE chunk DROP embedding", ", derived = true", True),
        ("ALTER TABLE chunk ADD id serial PRIMARY KEY; ALTER TABLE comment ADD chunk int REFERENCES chunk", "", False),
    ],
)
async def test_model_check_says_which_rules_are_derived(app, tmp_path, tables, words, derived):
    await app.app.execute(tables or "SELECT")
    (file := tmp_path / "model.toml").write_text(MODEL.replace('"{id}" }', f'"{{id}}" }}{words}', 1))
    rules = (await app.cli("model", "check", file, "--json")).json["rules"]
    assert [rule["derived"] for rule in rules] == [False, derived, False]
    assert ("derived" in (await app.cli("model", "check", file)).out) == derived


GUARDED = """
CREATE TABLE file (id text PRIMARY KEY);
CREATE TABLE link (file text);
CREATE TABLE pin (file text, owner text);
CREATE TABLE note (body text, owner text);
"""
GUARDED_MODEL = """
[tables.link]
rows = [{ table = "file", where = { id = "{file}" }, unless = ["pin.file"], unless_mentioned = ["note.body"] }]
[tables.pin]
tenant = "owner"
[tables.note]
tenant = "owner"
"""
GUARDED_ROWS = """
INSERT INTO file VALUES ('pinned'), ('repinned'), ('noted'), ('free'); INSERT INTO link SELECT id FROM file;
INSERT INTO pin VALUES ('pinned', 'ann'), ('repinned', 'ann'); INSERT INTO note VALUES ('see noted', 'ann')
"""
LOSE = "DELETE FROM pin WHERE file = 'pinned'; UPDATE pin SET file = NULL; DELETE FROM note"


async def test_a_link_or_mention_that_was_just_deleted_still_keeps_its_row(application):
    app = application
    await app.install(GUARDED_MODEL, GUARDED, at_once=False)
    await app.app.execute(f"{GUARDED_ROWS}; DELETE FROM link")
    await app.pass_time("23 hours")
    await app.app.execute(LOSE)
    await app.pass_time("2 hours")
    assert await app.values("SELECT id FROM file") == {"pinned", "repinned", "noted"}
    for _ in range(2):
        await app.pass_time("1 day")
    assert await app.count("file") == await app.count("knowledge_lifecycle.lost_references") == 0


async def test_a_held_tenants_deleted_link_or_mention_keeps_its_row(application):
    app = application
    await app.install(GUARDED_MODEL, GUARDED)
    await app.app.execute(GUARDED_ROWS)
    assert (await app.cli("hold", "place", "--organization", "ann")).code == 0
    await app.app.execute(f"{LOSE}; DELETE FROM link")
    await app.pass_time("9 days")
    assert await app.values("SELECT id FROM file") == {"pinned", "repinned", "noted"}
    assert (await app.cli("hold", "release", "--organization", "ann")).code == 0
    await app.clean()
    assert await app.count("file") == 0


@pytest.mark.parametrize(("stop", "reason"), [(("hold", "place"), "on_hold"), (("pause",), "paused")])
@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
async def test_our_delete_does_not_cascade_into_a_held_tenants_rows(application, stop, reason, action):
    app = application
    await app.install(
        """ignore = ["page.folder -> folder"]
           [tables.account]
           tenant = "id"
           rows = [{ table = "folder", where = { owner = "{id}" } }]
           [tables.page]
           tenant = "owner"
        """,
        f"""CREATE TABLE account (id text); CREATE TABLE folder (id int PRIMARY KEY, owner text);
            CREATE TABLE page (folder int REFERENCES folder ON DELETE {action}, owner text);
            INSERT INTO account VALUES ('ann'), ('cy'); INSERT INTO folder VALUES (1, 'ann'), (2, 'cy');
            INSERT INTO page VALUES (1, 'bob'), (2, 'cy')""",
    )
    assert (await app.cli(*stop, "--organization", "bob")).code == 0
    await app.app.execute("DELETE FROM account")
    await app.drain()
    assert await app.values("SELECT id FROM folder") == await app.values("SELECT max(folder) FROM page") == {1}
    assert await app.states() == [("retry_scheduled", reason)]
    await app.cli(*(("hold", "release") if reason == "on_hold" else ("resume",)), "--organization", "bob")
    await app.clean()
    assert await app.count("folder") == 0


async def test_a_first_run_that_outlasts_the_long_period_does_not_pass_for_the_second(app):
    await app.app.execute("DELETE FROM doc WHERE id = 1")
    await app.take_in()
    earlier = f"UPDATE {EVENTS} SET created_at = created_at - interval '13 hours'"
    await app.db.execute(earlier)
    claimed = (await call_step(app.db, "claim", **CLAIM))["result"][0]
    held = {"owner": CLAIM["owner"], "fence": claimed["fence"], "events": claimed["events"]}
    (item,) = items_on((await call_step(app.db, "prepare", **held, size=9, cursors=None))["result"])
    await app.db.execute(earlier)
    removal = {"item_events": held["events"], "items": [item["id"]], "stamps": [None], "outcomes": ["none"]}
    await call_step(app.db, "complete", **held, closing=held["events"], **removal, objects=[], stores=[], budget=9)
    await app.app.execute("INSERT INTO chunk VALUES (1, '[1]')")
    await app.db.execute(f"UPDATE {EVENTS} SET lease_expires_at = now()")
    await app.drain()
    await app.clean()
    assert await left(app) == ({"2.pdf", "3.pdf"}, {2, 3}, {2, 3})


@pytest.mark.slow
async def test_a_pause_warns_of_a_tenant_without_deletes_and_the_log_names_its_remedy(app):
    await app.app.execute("DELETE FROM doc WHERE owner = 'ann'")
    mistyped, meant = [await app.cli("pause", "--organization", tenant) for tenant in ("anne", "ann")]
    assert (mistyped.code, "check its id" in mistyped.err, meant.code, meant.err) == (0, True, 0, "")
    (started,) = await app.start().wait_for("started")
    assert (started["waiting"], started["remedy"]) == ({"paused": 1}, Reason.PAUSED.remedy)
