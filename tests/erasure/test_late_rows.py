"""Rows that an ingestion commits after their owner's cleanup."""

import pytest

from reconciler.hosts.model.commands import prove

TABLES = """
CREATE TABLE note (id int PRIMARY KEY, owner text, topic text);
CREATE TABLE file (id int PRIMARY KEY, note int, path text);
CREATE TABLE chunk (file int);
CREATE TABLE summary (topic text);
"""
MODEL = """
[tables.note]
tenant = "owner"
rows = [{ table = "file", where = { note = "{id}" } }, { table = "summary", where = { topic = "t-{topic}" } }]
[tables.file]
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { file = "{id}" }, derived = true }]
"""
SECOND_RUNS = "knowledge_lifecycle.second_runs"


@pytest.fixture
async def app(application):
    await application.install(MODEL, TABLES, at_once=False)
    application.put("1", "2")
    await application.app.execute(
        """INSERT INTO note VALUES (1, 'ann', 'a'), (2, 'bob', 'b'); INSERT INTO file VALUES (1, 1, '1'), (2, 2, '2');
           INSERT INTO chunk VALUES (1), (2); DELETE FROM note"""
    )
    await application.pass_time("25 hours")
    return application


async def reasons(app):
    """Of the note 1 and its tenant, and of the note 2 and its tenant."""
    asked = [("row", "1", "note"), ("organization", "ann", None), ("row", "2", "note"), ("organization", "bob", None)]
    return [set((await prove(app.db, *each))["reasons"]) for each in asked]


async def test_late_rows_show_in_the_proofs_of_the_whole_chain_and_of_the_tenant(app):
    for late in ("chunk VALUES (1)", "summary VALUES ('t-a')"):
        await app.app.execute(f"TRUNCATE chunk, summary; INSERT INTO chunk VALUES (7); INSERT INTO {late}")
        assert await reasons(app) == [{"rows_found"}] * 2 + [set()] * 2
    await app.app.execute("INSERT INTO note VALUES (3, 'cy', 'a')")
    assert await reasons(app) == [set()] * 4


async def test_a_chain_ends_at_once_and_its_derived_rules_run_again_a_grace_period_later(app):
    assert (app.files(), await app.count("chunk"), await app.states()) == (set(), 0, [])
    await app.app.execute("INSERT INTO chunk VALUES (1), (2); INSERT INTO file VALUES (2, NULL, NULL)")
    await app.pass_time("23 hours")
    assert await app.count("chunk") == 2
    await app.pass_time("2 hours")
    assert (await app.values("SELECT file FROM chunk"), await reasons(app)) == ({2}, [set()] * 4)
    assert (await prove(app.db, "row", "1", "note"))["dependent_rows"] == 3
    await app.pass_time("25 hours")
    assert (await app.count(SECOND_RUNS), await app.states()) == (0, [])


async def test_a_second_run_follows_an_edited_rule_and_waits_for_a_hold(app):
    await app.app.execute("ALTER TABLE chunk ADD source text; INSERT INTO chunk VALUES (NULL, 'file-1')")
    await app.install(MODEL.replace('file = "{id}"', 'source = "file-{id}"'), at_once=False)
    await app.db.execute("INSERT INTO knowledge_lifecycle.cleanup_holds (tenant) VALUES ('')")
    await app.pass_time("25 hours")
    assert (await app.count("chunk"), await app.states()) == (1, [("retry_scheduled", "on_hold")])
    await app.db.execute(
        """SET LOCAL search_path = knowledge_lifecycle; DELETE FROM cleanup_holds; SELECT unpark(NULL)"""
    )
    await app.clean()
    assert await app.count("chunk") == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "lift", "reason"), [("hold place", "hold release", "on_hold"), ("pause", "resume", "paused")]
)
async def test_a_tenants_stop_covers_its_second_runs_in_a_table_without_a_tenant(app, stop, lift, reason):
    app.put("3")
    await app.app.execute(
        "INSERT INTO note VALUES (3, 'cy', 'c'); INSERT INTO file VALUES (3, 3, '3'); DELETE FROM note"
    )
    await app.pass_time("23 hours")
    await app.app.execute("DELETE FROM chunk")
    await app.db.execute("UPDATE knowledge_lifecycle.second_runs SET since = now()")
    await app.pass_time("2 hours")
    # The receipts of the first runs have expired.
    await app.db.execute("UPDATE knowledge_lifecycle.cleanup_events SET updated_at = now() - interval '1000 days'")
    await app.cli("run", "--once")
    assert await app.count("knowledge_lifecycle.cleanup_events") == 0

    await app.app.execute("INSERT INTO chunk VALUES (1), (3)")
    assert (await app.cli(*stop.split(), "--organization", "cy")).code == 0
    await app.pass_time("25 hours")
    assert (await app.values("SELECT file FROM chunk"), await app.states()) == ({3}, [("retry_scheduled", reason)])
    assert (await app.cli(*lift.split(), "--organization", "cy")).code == 0
    await app.drain()
    assert await app.count("chunk") == 0

    await app.db.execute("UPDATE knowledge_lifecycle.cleanup_events SET updated_at = now() - interval '1000 days'")
    await app.cli("run", "--once")
    await app.pass_time("25 hours")
    assert await app.count("knowledge_lifecycle.chain_tenants") == 0


@pytest.mark.slow
@pytest.mark.parametrize("unseen", ["detached", "undeclared"])
async def test_a_second_run_spares_the_rows_of_an_owner_that_has_only_left_the_models_sight(application, unseen):
    app = application
    tables = TABLES.replace("path text);", "path text) PARTITION BY RANGE (id);")
    tables += "CREATE TABLE early PARTITION OF file FOR VALUES FROM (0) TO (9); CREATE TABLE page (id int PRIMARY KEY)"
    pages = '[tables.page]\nrows = [{ table = "chunk", where = { file = "{id}" }, derived = true }]'
    await app.install(MODEL + pages, tables, at_once=False)
    await app.app.execute("INSERT INTO note VALUES (1, 'ann'); INSERT INTO file VALUES (1, 1); DELETE FROM note")
    await app.pass_time("25 hours")
    assert await app.count(SECOND_RUNS) == 1
    if unseen == "detached":
        await app.app.execute("INSERT INTO file VALUES (1); ALTER TABLE file DETACH PARTITION early")
    else:
        await app.app.execute("INSERT INTO page VALUES (1)")
        await app.install(MODEL, at_once=False, accept=True)
    await app.app.execute("INSERT INTO chunk VALUES (1)")
    await app.pass_time("25 hours")
    assert (await app.count("chunk"), await app.count(SECOND_RUNS)) == (1, 0)
