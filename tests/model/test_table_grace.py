"""A table's own grace period, of which and the policy's the longer applies."""

from datetime import UTC, datetime

import pytest

TABLES = """
CREATE TABLE account (id int PRIMARY KEY);
CREATE TABLE run (id int PRIMARY KEY, account int, path text);
CREATE TABLE chunk (run int);
CREATE TABLE upload (path text, run int, file text);
CREATE TABLE file (id text PRIMARY KEY);
CREATE TABLE pin (file text, account int);
CREATE TABLE note (body text);
"""
MODEL = """
[tables.account]
rows = [{ table = "run", where = { account = "{id}" } }, { table = "pin", where = { account = "{id}" } }]
[tables.run]
grace = "30d"
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { run = "{id}" }, derived = true }]
[tables.upload]
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { run = "{run}" } },
        { table = "file", where = { id = "{file}" }, unless = ["pin.file"], unless_mentioned = ["note.body"] }]
[tables.pin]
grace = "10d"
[tables.note]
grace = "10d"
"""
RUN = "INSERT INTO account VALUES (1); INSERT INTO run VALUES (1, 1, 'a'); INSERT INTO chunk VALUES (1)"


async def days_to_wait(app):
    (waiting,) = (await app.cli("status", "--json")).json["waiting"]
    assert waiting["reason"] == "grace_period"
    return round((datetime.fromisoformat(waiting["last_due_at"]) - datetime.now(UTC)).total_seconds() / 86_400)


@pytest.mark.slow
@pytest.mark.parametrize(("at_once", "derived"), [(True, "false"), (True, "true"), (False, "true")])
async def test_a_tables_deletes_wait_for_its_grace_and_keep_what_they_name(application, at_once, derived):
    app = application
    await app.install(MODEL.replace("derived = true", f"derived = {derived}"), TABLES, at_once=at_once)
    app.put("a", "b")
    await app.app.execute(
        f"{RUN}; INSERT INTO upload VALUES ('a', 1), ('b', NULL); DELETE FROM run; DELETE FROM upload"
    )
    await app.pass_time("29 days")
    assert (app.files(), await app.count("chunk"), await days_to_wait(app)) == ({"a"}, 1, 1)
    await app.pass_time("25 hours")
    assert (app.files(), await app.count("chunk")) == (set(), 0)


@pytest.mark.slow
async def test_a_change_applies_to_waiting_deletes_and_the_commands_say_so(application, tmp_path):
    app = application
    await app.install(MODEL, TABLES)
    app.put("a")
    await app.app.execute(f"{RUN}; DELETE FROM run")
    done = await app.cli("run", "--once")
    assert "table's `grace`" in done.out + done.err
    status = await app.cli("status")
    assert "30d for public.run" in status.out
    (file := tmp_path / "model.toml").write_text(MODEL)
    assert "30d" in (await app.cli("model", "check", file)).out
    file.write_text(f'{MODEL}[tables.chunk]\ngrace = "1d"')
    assert "tables.chunk.grace" in (await app.cli("model", "check", file)).err

    await app.install(MODEL.replace("30d", "40d"))
    await app.pass_time("31 days")
    assert (app.files(), await days_to_wait(app)) == ({"a"}, 9)
    await app.install(MODEL)
    await app.drain()
    assert app.files() == set()


@pytest.mark.slow
async def test_a_chain_waits_for_the_rest_of_a_tables_grace(application):
    app = application
    await app.install(MODEL, TABLES, at_once=False)
    app.put("a")
    await app.app.execute(f"{RUN}; DELETE FROM account")
    await app.take_in()
    await app.db.execute("UPDATE knowledge_lifecycle.cleanup_events SET created_at = now() - interval '5 days'")
    await app.drain()
    assert (await app.count("run"), app.files(), await days_to_wait(app)) == (0, {"a"}, 25)
    await app.pass_time("25 days")
    assert (app.files(), await app.count("chunk")) == (set(), 0)


async def test_a_lost_link_or_mention_counts_for_its_tables_grace(application):
    app = application
    await app.install(MODEL, TABLES)
    await app.app.execute(
        """INSERT INTO file VALUES ('pinned'), ('noted'), ('chained'), ('free'); INSERT INTO account VALUES (1);
           INSERT INTO upload (file) SELECT id FROM file; INSERT INTO pin VALUES ('pinned', 2), ('chained', 1);
           INSERT INTO note VALUES ('see noted'); DELETE FROM pin WHERE account = 2; DELETE FROM note;
           DELETE FROM account"""
    )
    await app.pass_time("1 minute")
    await app.app.execute("DELETE FROM upload")
    await app.pass_time("8 days")
    assert await app.values("SELECT id FROM file") == {"pinned", "noted", "chained"}
    assert await days_to_wait(app) == 2
    await app.pass_time("2 days")
    assert await app.count("file") == await app.count("knowledge_lifecycle.lost_references") == 0
