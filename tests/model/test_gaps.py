"""A gap in capture is recorded, and stays open until a sweep or a person closes it."""

from urllib.parse import urlsplit

import pytest

from reconciler.hosts.model import commands, gaps
from reconciler.sandbox.postgres import Postgres
from tests.support import backups
from tests.support.application import Application

TABLES = """
CREATE TABLE doc (id int PRIMARY KEY, owner text, path text) PARTITION BY RANGE (id);
CREATE TABLE doc_0 PARTITION OF doc FOR VALUES FROM (0) TO (10);
CREATE TABLE doc_1 PARTITION OF doc FOR VALUES FROM (10) TO (20);
CREATE TABLE chunk (doc int);
INSERT INTO doc VALUES (1, 'ann', '1.pdf'), (2, 'bob', '2.pdf'), (11, 'ann', '11.pdf');
INSERT INTO chunk SELECT id FROM doc;
"""
MODEL = """
[tables.doc]
tenant = "owner"
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { doc = "{id}" }, sweep = true }]
"""
NEW = "CREATE TABLE doc_2 PARTITION OF doc DEFAULT; INSERT INTO doc VALUES (21, 'ann', '21.pdf')"
UNSEEN = "ALTER TABLE doc_1 DISABLE TRIGGER USER; DELETE FROM doc_1"
ENABLE = ", ".join(f"ENABLE ALWAYS TRIGGER reconciler_capture_{name}" for name in ("delete", "update", "truncate"))
ANY_AGE = ("--older-than", "0s")


@pytest.fixture
async def app(application):
    """One of Ann's two rows has been erased."""
    application.put("1.pdf", "2.pdf", "11.pdf")
    await application.install(MODEL, TABLES)
    await application.app.execute("DELETE FROM doc WHERE id = 1")
    await application.clean()
    return application


async def open_gaps(app):
    return {gap.kind for gap in await gaps.read(app.db) if not gap.accepted_at}


async def reasons(app):
    return set((await commands.prove(app.db, "organization", "ann", None))["reasons"])


@pytest.mark.parametrize(
    ("statements", "kind"),
    [
        (["DROP TABLE doc_1"], "partition_dropped"),
        pytest.param(["ALTER TABLE doc DETACH PARTITION doc_1"], "partition_dropped", marks=pytest.mark.slow),
        pytest.param(
            ["DROP TABLE doc_1; CREATE TABLE doc_1 PARTITION OF doc DEFAULT"],
            "partition_dropped",
            marks=pytest.mark.slow,
        ),
        ([UNSEEN], "trigger_disabled"),
        pytest.param([f"{UNSEEN}; ALTER TABLE doc_1 {ENABLE}"], "trigger_disabled", marks=pytest.mark.slow),
        ([NEW, "TRUNCATE doc_2; DELETE FROM doc WHERE id = 11"], "truncate_missed"),
        pytest.param(
            ["DROP TABLE doc; CREATE TABLE doc (id int PRIMARY KEY, owner text, path text)"],
            "table_replaced",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            ["ALTER TABLE doc RENAME TO old; CREATE TABLE doc (LIKE old INCLUDING INDEXES)"],
            "table_replaced",
            marks=pytest.mark.slow,
        ),
    ],
)
async def test_a_tenant_has_no_proof_after_rows_went_unseen(app, statements, kind):
    for statement in statements:
        await app.app.execute(statement)
    assert await reasons(app) & {"capture_gap", "database_fault"}
    await app.install(None)
    await app.clean()
    assert kind in await open_gaps(app) and await reasons(app) == {"capture_gap"}


async def test_a_truncate_under_an_old_snapshot_is_a_gap(app):
    old = await app.connect(app.app_dsn)
    await old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TRUNCATE doc_1; ROLLBACK")
    assert await open_gaps(app) == set()
    await old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    await app.app.execute("INSERT INTO doc VALUES (12, 'ann', '12.pdf')")
    await old.execute("TRUNCATE doc_1; COMMIT")
    assert await open_gaps(app) == {"truncate_missed"}


async def test_the_daemon_keeps_track_of_partitions_that_come_and_go(app):
    await app.app.execute(NEW)
    await app.clean(database_url=await app.login("worker"))
    await app.app.execute("DROP TABLE doc_2")
    assert await open_gaps(app) == {"partition_dropped"}


@pytest.mark.slow
async def test_what_loses_no_row_is_no_gap(app):
    for statement in (
        NEW,
        "TRUNCATE doc_2",
        "VACUUM FULL",
        "ALTER TABLE doc_1 RENAME TO doc_one; ALTER TABLE doc ALTER path TYPE varchar",
        "CREATE TABLE doc_3 (LIKE doc)",
        "VACUUM FULL doc_3",
        "ALTER TABLE doc ATTACH PARTITION doc_3 FOR VALUES FROM (30) TO (40)",
    ):
        await app.db.execute(statement) if "VACUUM" in statement else await app.app.execute(statement)
        await app.drain()
    await app.app.execute("ALTER TABLE doc RENAME TO paper; CREATE TABLE doc (id int)")
    assert await open_gaps(app) == set()
    await app.install(MODEL.replace("tables.doc", "tables.paper"))
    await backups.restore(app.dsn, await backups.dump(app.dsn))
    app.db = await app.connect()
    assert await open_gaps(app) == set()
    await app.db.execute("DROP TABLE doc_one")
    await app.install(None)
    assert await open_gaps(app) == {"partition_dropped"}


@pytest.mark.slow
async def test_a_change_of_owner_is_no_gap_and_hides_none(app):
    first, second = (urlsplit(url).username for url in (app.app_dsn, await app.login()))
    await app.db.execute(f"GRANT CREATE ON SCHEMA public TO {second}; REASSIGN OWNED BY {first} TO {second}")
    await app.install(None)
    assert await open_gaps(app) == set()
    await app.db.execute(f"{UNSEEN}; ALTER TABLE doc_1 {ENABLE}; REASSIGN OWNED BY {second} TO {first}")
    await app.install(None)
    assert await open_gaps(app) == {"trigger_disabled"} and await reasons(app) == {"capture_gap"}


@pytest.mark.slow
async def test_a_look_that_was_stored_with_the_row_types_version_is_still_compared(app):
    await app.db.execute(
        """UPDATE knowledge_lifecycle.watched_relations SET epoch = concat_ws(' ', y.oid, y.xmin)
           FROM pg_type y WHERE y.oid = 'knowledge_lifecycle.watched_relations'::regtype"""
    )
    await app.app.execute(f"ALTER TABLE doc_0 RENAME TO doc_zero; {UNSEEN}; ALTER TABLE doc_1 {ENABLE}")
    await app.install(None)
    assert await open_gaps(app) == {"trigger_disabled"}


@pytest.mark.slow
async def test_a_restore_does_not_hide_a_partition_that_was_made_anew(app):
    await app.app.execute("DROP TABLE doc_1; CREATE TABLE doc_1 PARTITION OF doc FOR VALUES FROM (10) TO (20)")
    await backups.restore(app.dsn, await backups.dump(app.dsn))
    app.db = await app.connect()
    assert await open_gaps(app) == {"partition_dropped"}


@pytest.mark.slow
async def test_pg_upgrade_is_no_gap(tmp_path):
    with Postgres() as old:
        async with Application(old.url(), tmp_path / "uploads") as app:
            await app.install(MODEL, TABLES)
        with backups.upgraded(old) as new:
            async with Application(new.url(), tmp_path / "uploads") as app:
                await gaps.note(app.db)
                assert await open_gaps(app) == set()
                await app.db.execute(f"{UNSEEN}; ALTER TABLE doc_1 {ENABLE}")
                assert await open_gaps(app) == {"trigger_disabled"}


@pytest.mark.slow
async def test_verify_warns_of_a_dropped_partition_and_fails_for_another_gap(app):
    await app.app.execute("DROP TABLE doc_0")
    done = await app.cli("verify", "--json")
    assert (done.code, done.json["warnings"]) == (0, {"dropped_partitions": 1})
    await app.app.execute(UNSEEN)
    await app.install(None)
    done = await app.cli("verify")
    assert done.code == 1 and "capture_gaps: " in done.out and "public.doc" in done.out


@pytest.mark.slow
async def test_a_sweep_closes_a_gap_once_it_has_seen_all_and_what_it_found_is_gone(app, tmp_path):
    async def sweep(*options):
        done = await app.cli("sweep", "--json", *options)
        return [(gap["state"], gap["reason"]) for gap in done.json["gaps"]]

    await app.app.execute("DROP TABLE doc_1; DELETE FROM chunk WHERE doc = 11")
    assert await sweep() == [("open", "too_recent")]
    assert await sweep(*ANY_AGE) == [("open", "findings")]
    (tmp_path / "list").write_text((await app.cli("sweep", "--list", *ANY_AGE)).out)
    assert (await app.cli("sweep", "--delete", tmp_path / "list", *ANY_AGE)).code == 0
    assert await sweep(*ANY_AGE) == [("open", "still_queued")]
    await app.clean()
    assert await reasons(app) == {"capture_gap"}
    assert await sweep(*ANY_AGE) == [("closed", None)]
    assert (await reasons(app), app.files()) == (set(), {"2.pdf"})


@pytest.mark.slow
async def test_a_gap_that_no_sweep_can_cover_is_accepted_and_proofs_say_so(app):
    await app.install(MODEL.replace(", sweep = true", ""))
    await app.app.execute("DROP TABLE doc_1")
    (app.root / "11.pdf").unlink()
    assert "sweep = true" in (await app.cli("sweep", *ANY_AGE)).out
    operator = await app.login("operator")
    assert (await app.cli("proof", "--organization", "ann", database_url=operator)).code == 1
    assert (await app.cli("sweep", "--accept-gap")).code == 0
    done = await app.cli("proof", "--organization", "ann", database_url=operator)
    assert done.code == 0 and "accepted" in done.out and "public.doc" in done.out
    assert await app.count("knowledge_lifecycle.cleanup_history", "action = 'gap.accept'") == 1
    await app.app.execute("DROP TABLE doc_0")
    assert await reasons(app) == {"capture_gap"}


async def test_what_a_detached_row_has_kept_stays(app):
    await app.app.execute("DELETE FROM doc WHERE id = 11; INSERT INTO doc VALUES (11, 'ann', '11.pdf')")
    await app.clean()
    await app.app.execute("ALTER TABLE doc DETACH PARTITION doc_1")
    await app.clean()
    assert "11.pdf" in app.files() and await app.count("chunk", "doc = 11")


async def test_what_a_table_has_kept_stays_when_that_leaves_the_model(app):
    await app.app.execute("CREATE TABLE archive AS SELECT * FROM doc WHERE id = 2")
    await app.install(MODEL + MODEL.replace("tables.doc", "tables.archive"))
    await app.app.execute("DELETE FROM doc WHERE id = 2")
    await app.clean()
    await app.install(MODEL)
    await app.clean()
    assert "2.pdf" in app.files() and await app.count("chunk", "doc = 2")


async def test_a_row_has_no_proof_while_its_chain_has_a_gap(app):
    await app.app.execute("CREATE TABLE person (name text PRIMARY KEY); INSERT INTO person VALUES ('ann')")
    await app.install(MODEL + '[tables.person]\nrows = [{ table = "doc", where = { owner = "{name}" } }]')
    await app.app.execute("DELETE FROM person; DROP TABLE doc_1")
    await app.clean()
    assert set((await commands.prove(app.db, "row", "ann", "person"))["reasons"]) == {"capture_gap"}
