"""The operator's commands in an installation with a model."""

import asyncio

import pytest

from reconciler.doctor.preflight import examine
from reconciler.schema.verify import verify
from tests.support import s3_proxy
from tests.support.bucket import Bucket
from tests.support.process import until

TABLES = """
    CREATE TABLE file (id int PRIMARY KEY, owner text, path varchar(200));
    CREATE TABLE chunk (id serial PRIMARY KEY, meta json);
    CREATE TABLE link (file_id int, part int) PARTITION BY LIST (part);
    CREATE TABLE link_1 PARTITION OF link FOR VALUES IN (1);
    CREATE TABLE link_2 PARTITION OF link FOR VALUES IN (2);
    CREATE TABLE note (body text)"""
MODEL = """
[tables.file]
tenant = "owner"
files = [{ at = "{path}", store = "local", keep = ["default.png"] }]
rows = [{ table = "chunk", where = { "meta.file" = "{id}" } }]

[[tables.link.rows]]
table = "file"
where = { id = "{file_id}" }
unless = ["link.file_id"]
unless_mentioned = ["note.body"]
"""
HOSTILE = "o'brien\x1b[2J"


async def add_files(application, *rows):
    await application.app.executemany("INSERT INTO file VALUES ($1, $2, $3)", rows)
    application.put(*(path for _, _, path in rows if ".." not in path))


async def findings(application, **settings):
    found = await examine(application.load(**settings), 200)
    return {each.check: each for each in sorted(found, key=lambda each: each.level == "problem") if each.level != "ok"}


@pytest.mark.slow
async def test_an_operator_reads_and_redrives_events(application):
    await application.install(MODEL, TABLES)
    await add_files(application, (1, HOSTILE, "../secret.pdf"), (2, "bob", "secret-2.pdf"), (3, "bob", "kept.pdf"))
    await application.app.execute(
        """INSERT INTO chunk (meta) VALUES ('{"file": 2}'); INSERT INTO link VALUES (3, 1);
           INSERT INTO note VALUES ('see 3'); DELETE FROM link; DELETE FROM file WHERE id < 3"""
    )
    await application.drain()
    operator = await application.login("operator")
    app = await application.app.fetchval("SELECT current_user")

    async def cli(*arguments, code=0):
        done = await application.cli(*arguments, database_url=operator)
        assert done.code == code, done.err
        assert "secret" not in done.out + done.err and "\x1b" not in done.out + done.err
        return done

    status = (await cli("status", "--json")).json
    assert (list(status["events"]), status["remembered_rows"], len(status["dead"])) == (["rows.purge"], 1, 1)
    listed = (await cli("events", "list", "--since", "1h", "--actor", app)).out
    assert "Tenant o'brien\\x1b[2J" in listed and "No tenant" in listed and "1 row of public.link" in listed
    assert (await cli("events", "list", "--actor", "nobody", "--ids")).out == ""
    (event,) = (await cli("events", "list", "--organization", "bob", "--json")).json["events"]
    assert [event[key] for key in ("table", "rows", "cause", "actor")] == ["public.file", 1, "statement", app]
    assert {name: n for name, n in event["receipt"].items() if n} == {"rows_deleted": 1, "objects_deleted": 1}

    (dead,) = await application.values(
        "SELECT id FROM knowledge_lifecycle.cleanup_events WHERE status = 'dead_lettered'"
    )
    assert "does not apply" in (await cli("redrive", "--event", dead, "--actor", dead, code=2)).err
    assert "another tenant" in (await cli("redrive", "--event", dead, "--organization", "bob", code=1)).err
    await cli("redrive", "--event", dead, "--abandon-unreachable", "--request-id", "T-1")
    await application.clean()
    assert (await cli("events", "list", "--request-id", "T-1", "--ids")).out.split() == [str(dead)]
    shown = (await cli("events", "show", dead)).out
    assert "request 'T-1', abandoning" in shown and "1 object left in place" in shown


@pytest.mark.slow
async def test_holds_stop_cleanup_until_the_last_is_released(application):
    await application.install(MODEL, TABLES)
    long = "t" * 500
    await add_files(application, (1, long, "a"), (2, "bob", "b"), (3, "bob", "a"))
    await application.app.execute("DELETE FROM file WHERE id = 1")
    await application.take_in()
    (event,) = await application.values("SELECT id FROM knowledge_lifecycle.cleanup_events")
    operator = await application.login("operator")

    async def hold(*arguments):
        return await application.cli("hold", *arguments, database_url=operator)

    await application.db.execute(
        "UPDATE knowledge_lifecycle.cleanup_events SET status = 'leased', lease_expires_at = now() + interval '1 h'"
    )
    placing = asyncio.create_task(hold("place", "--organization", long, "--name", "case 1"))
    await until(lambda: application.count("knowledge_lifecycle.cleanup_holds"))
    assert not (await asyncio.wait([placing], timeout=2))[0]
    await application.db.execute(
        "UPDATE knowledge_lifecycle.cleanup_events SET status = 'pending', lease_expires_at = NULL"
    )
    placed = await placing
    assert placed.code == 0 and "public.link." in placed.err and "public.file" not in placed.err

    # The held delete was captured before the hold, and still keeps its object from another tenant's delete.
    await application.app.execute("DELETE FROM file")
    await application.drain()
    assert application.files() == {"a"}
    assert (await hold("place", "--stop-cleanup", "--json")).json == {"changed": True, "uncovered_tables": []}
    assert "case 1" in (await hold("list", "--organization", long)).out
    assert (await hold("release", "--organization", long)).code == 1
    assert (await hold("release", "--organization", "")).code == 2
    assert "Still in force: 1" in (await hold("release")).out
    await application.drain()
    assert application.files() == {"a"}
    assert (await hold("release", "--organization", long, "--name", "case 1")).code == 0
    await application.clean()
    assert application.files() == set()
    history = (await application.cli("events", "show", event, "--json")).json["history"]
    assert [(each["action"], each["name"]) for each in history] == [
        ("hold.place", "case 1"),
        ("hold.place", None),
        ("hold.release", None),
        ("hold.release", "case 1"),
    ]

    await application.install(MODEL.replace('tenant = "owner"', ""))
    refused = await hold("place", "--organization", "bob")
    assert (refused.code, await application.count("knowledge_lifecycle.cleanup_holds")) == (
        1,
        0,
    ) and "tenant" in refused.err


@pytest.mark.slow
async def test_doctor_and_verify_name_what_no_longer_matches(application):
    await application.install(MODEL, TABLES)
    await add_files(application, (1, "bob", "a"), (2, "bob", "b"))
    worker = await application.login("worker")
    await application.app.execute(
        """INSERT INTO file VALUES (3, 'bob', 'default.png'); DROP TABLE link_2;
           ALTER TABLE file ALTER path TYPE text; ALTER TABLE link ALTER file_id TYPE bigint"""
    )

    async def found():
        checks = await verify(application.db, 60)
        return {check.name: check.found for check in checks if check.found and not check.only_warns}

    counts = {each.check: each.counts for each in await examine(application.load(), 200)}
    assert counts["objects_local"] == {"sampled": 2, "found": 2}
    assert (set(await findings(application)), await found()) == ({"login"}, {})
    assert set(await findings(application, database_url=worker)) == {"locators"}
    assert (await findings(application, database_url=await application.login()))["privileges"].level == "problem"

    for change, cause, undo in (
        ("ALTER TABLE file RENAME path TO url", "public.file.path", "ALTER TABLE file RENAME url TO path"),
        ("ALTER TABLE note RENAME TO notes", "public.note is missing", "ALTER TABLE notes RENAME TO note"),
        ("ALTER TABLE chunk ALTER meta TYPE jsonb", "column meta", None),
        ("ALTER TABLE file DISABLE TRIGGER reconciler_capture_delete", "reconciler_capture_delete", None),
    ):
        await application.app.execute(change)
        for url in (application.dsn, worker):
            problem = (await findings(application, database_url=url))["model"]
            assert problem.level == "problem" and cause in problem.detail
        done = await application.cli("verify")
        assert done.code == 1 and cause in done.out
        await (application.app.execute(undo) if undo else application.install(None))
        assert await found() == ({"capture_gaps": 1} if "DISABLE" in change else {})
    await application.db.execute("DELETE FROM knowledge_lifecycle.capture_gaps")

    await application.app.execute("INSERT INTO link VALUES (1, 1); INSERT INTO note VALUES (''); DELETE FROM link")
    repair = await application.add_trigger("knowledge_lifecycle.mention_questions", "true", on="UPDATE")
    running = application.start()
    await until(lambda: application.count("knowledge_lifecycle.declared_model", "scan_failure IS NOT NULL"))
    running.kill()
    await application.db.execute(f"{repair}; TRUNCATE note")
    seen = await findings(application, database_url=worker)
    assert "P0001" in seen["mentions"].detail and "public.note" in seen["truncates"].detail

    for damage, expected in (
        ("UPDATE {} SET status = 'leased', lease_expires_at = now() - interval '1 h'", "expired_leases"),
        ("UPDATE {} SET status = 'succeeded'", "succeeded_with_items"),
        ("DELETE FROM {}", "items_without_event"),
    ):
        await application.db.execute(damage.format("knowledge_lifecycle.cleanup_events"))
        assert list(await found()) == [expected]


async def test_doctor_warns_if_min_age_cannot_look_keys_up(application, s3):
    await application.install('min_age = "5m"\n' + MODEL, TABLES)
    bucket = Bucket(s3)

    async def deny_look_ups(request):
        return s3_proxy.error(403, "AccessDenied") if request.operation == "head_object" else None

    async with s3_proxy.s3_proxy(bucket.endpoint) as proxy:
        application.use_bucket(bucket, proxy)
        application.settings["s3_prefix"] = "/"
        assert (await application.cli("adopt-volume")).code == 0
        assert set(await findings(application)) == {"login"}
        proxy.rule = deny_look_ups
        assert set(await findings(application)) == {"login", "min_age"}


async def test_uninstall_waits_for_the_events_and_lets_the_application_write(application):
    await application.install(MODEL, TABLES)
    await add_files(application, (1, "bob", "a"), (2, "bob", "b"))
    assert "does not apply" in (await application.cli("grant", "gateway", "anyone")).err

    # This delete commits after the first check.
    slow = await application.connect(application.app_dsn)
    await slow.execute("BEGIN; DELETE FROM file WHERE id = 1")
    uninstalling = asyncio.create_task(application.cli("uninstall", "--yes"))
    await until(lambda: application.count("pg_locks", "NOT granted AND relation = 'file'::regclass"))
    await application.app.execute("INSERT INTO file VALUES (3, 'bob', NULL)", timeout=30)
    await slow.execute("COMMIT")
    refused = await uninstalling
    assert refused.code == 1 and "unfinished or dead events: 1" in refused.err

    await application.clean()
    assert (await application.cli("uninstall", "--yes")).code == 0
    assert not await application.count("pg_trigger", "tgname LIKE 'reconciler%'")
    assert not await application.count("pg_class", "relname LIKE '%reconciler%'")
    assert not await application.count("pg_namespace", "nspname = 'knowledge_lifecycle'")
    await application.app.execute("DELETE FROM file")
    assert application.files() == {"b"}


async def test_nodease_keeps_its_options_and_gains_the_filters(world):
    old, event = await world.deleted(), await world.deleted()
    await world.db.execute(f"UPDATE {world.events_table} SET created_at = now() - interval '2 h' WHERE id = $1", old)
    await world.db.execute(
        """UPDATE audit_logs SET actor_id = NULL, audit_metadata = audit_metadata || '{"request_id": "T-1"}'
           WHERE audit_metadata ->> 'event_id' = $1""",
        str(old),
    )
    for option, value, expected in (
        ("--since", "1h", event),
        ("--actor", world.org.manager, event),
        ("--request-id", "T-1", old),
    ):
        assert (await world.cli("events", "list", option, value, "--ids")).out.split() == [str(expected)]
    for arguments in (
        ("redrive", "--event", event, "--organization", world.org.id),
        ("hold", "place", "--actor", world.org.manager),
        ("events", "list", "--organization", "bob"),
    ):
        done = await world.cli(*arguments)
        assert (done.code, done.out) == (2, "")
    assert "rows.purge" not in (await world.cli("status", "--json")).json["events"]
    assert (await world.cli("doctor", s3_prefix="/")).code == 2
