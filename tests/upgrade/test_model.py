"""A model's data, as schema 6 stored it."""

import pytest

from tests.support.application import Application
from tests.support.databases import new_database
from tests.upgrade.schemas import schema_of

HELD = "abcdef00-0000-0000-0000-000000000000"
TABLES = f"""
CREATE TABLE file (id text PRIMARY KEY, tenant uuid, path text);
CREATE TABLE chunk (file text, embedding vector(1));
CREATE TABLE link (file text);
CREATE TABLE note (body text);
INSERT INTO file SELECT id, CASE id WHEN 'held' THEN uuid '{HELD}' END, id || '.pdf'
FROM unnest(ARRAY['erased', 'pending', 'held', 'mentioned', 'live']) id;
INSERT INTO chunk SELECT id FROM file;
INSERT INTO link VALUES ('mentioned');
INSERT INTO note VALUES ('see mentioned');
"""
MODEL = """
min_age = "0s"
[tables.file]
tenant = "tenant"
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { file = "{id}" }, sweep = true }]
[tables.link]
rows = [{ table = "file", where = { id = "{file}" }, unless_mentioned = ["note.body"] }]
"""


@pytest.fixture
async def app(application, releases, tmp_path):
    """With a proof, a remembered row, a pending delete, and one under a hold that was typed in upper case."""
    app = application

    def old(*arguments, code=0):
        return releases[6].cli(app.dsn, *arguments, code=code, **app.settings)

    await app.db.execute("CREATE EXTENSION vector")
    await app.app.execute(TABLES)
    app.put(*await app.values("SELECT path FROM file"))
    app.old, app.model = old, tmp_path / "model.toml"
    app.model.write_text(MODEL)
    await old("migrate", "--model", app.model)
    await app.app.execute("DELETE FROM file WHERE id = 'erased'; DELETE FROM link")
    await old("run", "--once")
    await old("hold", "place", "--organization", HELD.upper())
    await app.app.execute("DELETE FROM file WHERE id IN ('pending', 'held')")
    return app


async def succeeds(app, *arguments):
    done = await app.cli(*arguments)
    assert done.code == 0, done.out + done.err
    return done


async def finish(app, table="file"):
    await succeeds(app, "policy", "set", "--grace", "0s")
    await app.drain()
    assert await app.states() == [("retry_scheduled", "on_hold")]
    assert await app.values("SELECT file FROM chunk") == {"held", "mentioned", "live"}
    assert (await succeeds(app, "status", "--json")).json["remembered_rows"] == 1
    await succeeds(app, "hold", "release", "--organization", HELD)
    await app.app.execute("DELETE FROM note")
    await app.clean()
    assert await app.values("SELECT file FROM chunk") == {"live"}
    for key in ("erased", "pending", "held", "mentioned"):
        await succeeds(app, "proof", "--table", table, "--key", key)
    await succeeds(app, "verify")


@pytest.mark.slow
async def test_a_pending_name_that_ends_in_a_dot_gets_its_new_key(app):
    await app.app.execute("INSERT INTO file VALUES ('dotted', NULL, 'Inc./a.'); DELETE FROM file WHERE id = 'dotted'")
    await succeeds(app, "migrate")
    keys = "SELECT key = knowledge_lifecycle.locator_key('Inc/a') FROM knowledge_lifecycle.captured_items"
    assert await app.values(f"{keys} WHERE rendered[1] = 'Inc./a.'") == {True}


async def test_pending_items_proofs_holds_and_remembered_rows_are_carried_over(app, server_url, tmp_path):
    await succeeds(app, "migrate")
    policy = (await succeeds(app, "policy", "show", "--json")).json
    assert (policy["grace_seconds"], policy["derived_seconds"]) == (86_400, 300)
    await app.pass_time("6 minutes")
    assert len(app.files()) == 4 and await app.values("SELECT file FROM chunk") == {"held", "mentioned", "live"}
    await finish(app)
    assert app.files() == {"live.pdf"}
    async with new_database(server_url, "template0") as dsn, Application(dsn, tmp_path / "fresh") as fresh:
        await fresh.db.execute("CREATE EXTENSION vector")
        await fresh.install(MODEL, TABLES)
        assert await schema_of(app.db) == await schema_of(fresh.db)


@pytest.mark.slow
async def test_the_releases_proofs_show_their_erasures_as_soon_as_it_is_upgraded(app):
    await app.old("hold", "release", "--organization", HELD.upper())
    (app.root / "pending.pdf").unlink()
    await app.old("run", "--once")
    subjects = [
        ("--table", "file", "--key", "erased"),
        ("--table", "file", "--key", "pending"),
        ("--organization", HELD),
    ]
    before = [(await app.old("proof", "--json", *subject)).json for subject in subjects]
    await succeeds(app, "migrate")
    for subject, was in zip(subjects, before, strict=True):
        proof = (await succeeds(app, "proof", "--json", *subject)).json
        for field in ("erased_rows", "dependent_rows", "outcomes", "finished_at"):
            assert proof[field] == was[field]


@pytest.mark.slow
async def test_a_rename_and_an_edit_can_come_with_the_upgrade(app):
    await app.app.execute("ALTER TABLE file RENAME TO upload; ALTER TABLE upload RENAME path TO name")
    (app.root / "media").mkdir()
    for name in app.files():
        (app.root / name).rename(app.root / "media" / name)
    renamed = MODEL.replace("tables.file", "tables.upload").replace('"file"', '"upload"')
    app.model.write_text(renamed.replace("{path}", "media/{name}"))
    await succeeds(app, "migrate", "--model", app.model)
    await finish(app, "upload")
    assert app.files() == {"media/live.pdf"}


@pytest.mark.slow
async def test_what_an_upgrade_finds_is_a_warning_and_a_rule_that_is_refused_now_waits(app):
    await app.app.execute(
        """CREATE TABLE history AS SELECT path FROM file; CREATE TABLE album (paths text[]);
           ALTER TABLE file ALTER path SET DEFAULT 'live.pdf'"""
    )
    app.model.write_text(MODEL + '[tables.album]\nfiles = [{ at = "{paths}", store = "local" }]')
    await app.old("migrate", "--model", app.model)
    await app.old("policy", "set", "--grace", "0s")
    await app.app.execute("INSERT INTO album VALUES ('{a.png}'); DELETE FROM album")
    for _ in range(2):
        printed = (await succeeds(app, "migrate")).out
        assert all(words in printed for words in ("history.path -> file", "default_locator", "is an array"))
    await app.pass_time("2 days")
    assert await app.states() == [("retry_scheduled", "needs_review"), ("retry_scheduled", "on_hold")]
    findings = (await app.cli("doctor", "--json")).json["findings"]
    assert sorted(each["level"] for each in findings if each["check"] == "evidence") == [
        "problem",
        "warning",
        "warning",
    ]


@pytest.mark.slow
async def test_a_list_of_the_releases_sweep_is_carried_out(app, tmp_path):
    await app.old("hold", "release", "--organization", HELD.upper())
    await app.app.execute("INSERT INTO chunk VALUES ('stray')")
    app.put("stray.pdf")
    (listed := tmp_path / "list").write_text((await app.old("sweep", "--list", "--older-than", "0s", code=1)).out)
    await succeeds(app, "migrate")
    await succeeds(app, "policy", "set", "--grace", "0s")
    await succeeds(app, "sweep", "--older-than", "0s", "--delete", listed)
    await app.clean()
    assert app.files() == {"mentioned.pdf", "live.pdf"} and await app.count("chunk") == 2
