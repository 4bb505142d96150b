"""Plants a marker wherever something sensitive can be, makes everything fail, and looks for it everywhere."""

import re
import sys

import pytest
from aiohttp import web

from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.support import library
from tests.support.process import until
from tests.support.s3_proxy import error

CANARY = "Canary7f3a"
AN_ID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{12}")


def assert_clean(text):
    assert CANARY.lower() not in text.lower()


async def fail_in_every_way(own_server, world, bucket, proxy, delete_rows, key_prefix=""):
    """`delete_rows` adds a row for each locator and deletes it."""
    world.use_bucket(bucket, proxy)
    await world.db.execute(f"CREATE ROLE worker LOGIN SUPERUSER PASSWORD '{CANARY}'")
    await world.db.execute(
        "ALTER ROLE worker SET log_statement = 'all'; ALTER ROLE worker SET log_parameter_max_length_on_error = -1"
    )
    replies = {
        "denied": lambda: error(403, "AccessDenied", CANARY),
        "failed": lambda: error(500, CANARY, CANARY),
        "garbled": lambda: web.Response(text=f"<{CANARY}", headers={"x-amz-request-id": CANARY}),
    }
    outage = False

    async def rule(request):
        kind = next((kind for kind in replies for key in request.keys if kind in key), "failed" if outage else None)
        return replies[kind]() if kind else None

    proxy.rule = rule
    bucket.put(f"uploads/{CANARY}-denied.pdf")
    (world.root / f"{CANARY}-link").symlink_to("/")
    locators = [
        *(bucket.url(f"uploads/{CANARY} {kind}.pdf") for kind in (*replies, "fine")),
        *(f"{key_prefix}uploads/{CANARY}-{kind}.pdf" for kind in replies),
        *(f"../{CANARY}", f"/{CANARY}", f"s3://{CANARY}/x", f"https://{CANARY}.invalid/x", f"{CANARY}-link"),
        *(world.file(f"{CANARY}-{kind}") for kind in ("fine", "shared", "raises", "referenced")),
    ]
    await delete_rows(locators)

    dsn = world.dsn.replace(f"postgres:{own_server.password}", f"worker:{CANARY}")
    daemon = world.start(database_url=dsn, log_level="debug", retry_base_seconds=0.01, retry_max_seconds=0.1)
    await until(lambda: world.all_events("status IN ('succeeded', 'dead_lettered')"))
    outage = True
    await delete_rows([f"{key_prefix}uploads/{CANARY}.pdf"])
    await until(lambda: daemon.lines("store_paused"))
    own_server.stop("immediate")
    await until(lambda: daemon.lines("loop_failed"))
    own_server.start()
    world.db = await world.connect()
    await until(lambda: daemon.metric("reconciler_waiting_events", reason="s3_unavailable"))
    pages = [(await daemon.get(path))[1] for path in ("/metrics", "/healthz", "/readyz")]
    assert await daemon.stop() == 0

    for text in (daemon.output, *pages):
        assert_clean(text)
        assert not AN_ID.search(text) and "SELECT" not in text and "Traceback" not in text
    server_log = own_server.log.read_text()
    assert "knowledge_lifecycle.run_complete" in server_log
    assert_clean(server_log)

    # What is left is enough to tell what failed.
    reasons = {reason for line in daemon.lines("batch") for reason in line.get("reasons", ())}
    assert reasons >= {"object_denied", "object_failed", "row_referenced", "statement_failed", "locator_traversal"}
    assert {"P0001", "23503"} & {line.get("sqlstate") for line in daemon.lines("batch")}
    (paused,) = daemon.lines("store_paused")
    assert (paused["reason"], paused["exception"]) == ("s3_unavailable", "ClientError")
    assert re.fullmatch(r"stores/s3/\w+\.py:\d+", paused["location"])


async def tables_with_the_canary(db, *others):
    """Among all of ours and the others."""
    ours = await db.fetch(
        "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname = 'knowledge_lifecycle'"
    )
    tables = (*(row[0] for row in ours), *others)
    return {name for name in tables if await db.fetch(f"SELECT FROM {name} t WHERE t::text ILIKE '%{CANARY}%'")}


async def test_no_failure_path_leaks(own_server, own_world, bucket, proxy):
    world = own_world
    await world.document(f"{CANARY}-shared")
    await world.db.execute(
        """CREATE UNIQUE INDEX ON documents (file_path);
           CREATE TABLE notes (path varchar REFERENCES documents (file_path))"""
    )
    await world.add_trigger("documents", "OLD.file_path LIKE '%raises'", "RAISE EXCEPTION '%', OLD.file_path")

    async def delete_rows(locators):
        documents = [await world.document(locator) for locator in locators]
        await world.db.execute(
            f"""UPDATE documents SET filename = '{CANARY}' WHERE id = ANY ('{{{",".join(map(str, documents))}}}');
                UPDATE knowledge_bases SET name = '{CANARY}'; UPDATE document_chunks SET content = '{CANARY}';
                INSERT INTO notes SELECT file_path FROM documents WHERE file_path LIKE '%referenced'"""
        )
        for document in documents:
            await world.org.delete_document(document)

    await fail_in_every_way(own_server, world, bucket, proxy, delete_rows)
    assert await tables_with_the_canary(world.db, world.events_table, "audit_logs") == {
        "knowledge_lifecycle.remembered"
    }


async def test_a_models_values_stay_in_their_tables_and_go_when_cleanup_ends(own_server, own_library, bucket, proxy):
    world = own_library
    await library.add_file(world.db, "live", "tenant", f"{CANARY}-shared", 1)
    await world.db.execute(
        """ALTER TABLE chunk ADD UNIQUE (content); CREATE TABLE quote (content text REFERENCES chunk (content))"""
    )
    await migrate(Settings(database_url=world.dsn), print, f'ignore = ["quote.content -> file"]{library.MODEL}')
    repairs = [
        await world.add_trigger("chunk", "OLD.content LIKE '%raises'", "RAISE EXCEPTION '%', OLD.content"),
        await world.add_trigger("file", "OLD.id LIKE '%stuck'", "RAISE EXCEPTION '%', OLD.id"),
    ]

    async def delete_rows(locators):
        """A file's id and its chunk's text are its locator."""
        for locator in map(str, locators):
            await library.add_file(world.db, locator, "tenant", locator, 1)
            await world.db.execute("INSERT INTO quote SELECT $1 WHERE $1 LIKE '%referenced'", locator)
            await world.db.execute("DELETE FROM file WHERE id = $1", locator)
        await library.take_in(world.db)

    for kind in ("free", "mentioned", "stuck"):
        await library.add_file(world.db, f"{CANARY}-{kind}", "tenant", world.file(f"{CANARY}-{kind}"), 1)
        await world.db.execute(f"INSERT INTO link VALUES ('{CANARY}-{kind}')")
    await world.db.execute(f"""INSERT INTO note VALUES ('"{CANARY}-mentioned"'); DELETE FROM link""")
    await fail_in_every_way(own_server, world, bucket, proxy, delete_rows, f"s3://{bucket.name}/")
    assert await tables_with_the_canary(world.db) == set(library.VALUE_TABLES[1:4])

    proxy.rule = None
    await world.db.execute(f"DELETE FROM quote; DELETE FROM note; {';'.join(repairs)}")
    for (event,) in await world.db.fetch(f"SELECT id FROM {library.EVENTS} WHERE status = 'dead_lettered'"):
        done = await world.cli("redrive", "--event", event, "--abandon-unreachable")
        assert done.code == 0
        assert_clean(done.out + done.err)
    await world.make_due()
    await world.drain()
    assert await world.all_events("status = 'succeeded'")
    assert await tables_with_the_canary(world.db) == {"knowledge_lifecycle.remembered"}
    await world.db.execute("DELETE FROM file")
    await world.drain()
    assert await tables_with_the_canary(world.db) == set()


@pytest.mark.parametrize(
    "settings",
    [
        {"database_url": f"postgresql://{CANARY}:{CANARY}@127.0.0.1:1/{CANARY}"},
        {"database_url": f"postgresql://{CANARY}:{CANARY}@{{place}}"},
        {"database_url": f"postgresql://u:{CANARY}@127.0.0.1:1/d?sslmode={CANARY}"},
        {"database_url": f"postgresql://u:p@127.0.0.1:1/d?sslmode=verify-ca&sslrootcert=/{CANARY}"},
        {"database_url": f"{CANARY}://{CANARY}"},
        {"lease_seconds": CANARY, "s3_endpoint_url": f"http://u:{CANARY}@127.0.0.1:1", "event_types": CANARY},
    ],
)
async def test_no_failure_at_start_up_leaks(world, settings):
    place = world.dsn.rpartition("@")[2]
    settings = {name: value.format(place=place) for name, value in settings.items()}
    for command in (["run", "--once"], ["migrate"]):
        done = await world.cli(*command, log_level="debug", **settings)
        assert done.code in (1, 2) and "RECONCILER_" in done.err and "Traceback" not in done.err
        assert_clean(done.out + done.err)


@pytest.mark.parametrize("variable", ["AWS_PROFILE", "AWS_DEFAULT_REGION", "AWS_SECRET_ACCESS_KEY"])
@pytest.mark.slow
async def test_no_failure_of_the_sdk_leaks(world, bucket, variable):
    event = await world.deleted("uploads/a.pdf")
    done = await world.cli("run", "--once", log_level="debug", **{variable: f"{CANARY}/!"})
    assert (await world.state(event))[0] == "retry_scheduled" and "store_paused" in done.out
    assert_clean(done.out + done.err)


CRASHES = f"""
import asyncio, gc, logging, sys, threading, warnings
from reconciler import daemon
from reconciler.cli import main

def fail(*_):
    raise RuntimeError("{CANARY[:3]}" "{CANARY[3:]}")

class Unraisable:
    __del__ = fail

async def run(*_, **__):
    async def forgotten():
        fail()
    asyncio.create_task(forgotten())
    asyncio.get_running_loop().call_soon(fail)
    await asyncio.sleep(0.01)
    (thread := threading.Thread(target=fail)).start()
    thread.join()
    Unraisable()
    gc.collect()
    warnings.warn("{CANARY}")
    logging.getLogger("botocore").error("{CANARY}")
    fail()

daemon.run = run
sys.argv[1:] = ["run"]
main()
"""


async def test_no_crash_leaks(world):
    crashing = world.start((sys.executable, "-c", CRASHES), log_level="debug")
    assert await crashing.exit_code() == 1
    assert_clean(crashing.output)
    assert (len(crashing.lines("library_message")), len(crashing.lines("uncaught_exception"))) == (4, 2)
    assert "unexpected failure (exception RuntimeError, location cli/run.py:" in crashing.output
