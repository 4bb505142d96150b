"""Plants a marker wherever something sensitive can be, makes everything fail, and looks for it everywhere."""

import re
import sys

import pytest
from aiohttp import web

from tests.support.process import until
from tests.support.s3_proxy import error

CANARY = "Canary7f3a"
AN_ID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{12}")


def assert_clean(text):
    assert CANARY.lower() not in text.lower()


async def test_no_failure_path_leaks(own_server, own_world, bucket, proxy):
    world = own_world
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
    (world.root / f"{CANARY}-link").symlink_to("/")
    locators = [
        *(bucket.url(f"uploads/{CANARY} {kind}.pdf") for kind in (*replies, "fine")),
        *(f"uploads/{CANARY}-{kind}.pdf" for kind in replies),
        *(f"../{CANARY}", f"/{CANARY}", f"s3://{CANARY}/x", f"https://{CANARY}.invalid/x", f"{CANARY}-link"),
        *(world.file(f"{CANARY}-{kind}") for kind in ("fine", "shared", "raises", "referenced")),
    ]
    documents = [await world.document(locator) for locator in locators]
    await world.document(f"{CANARY}-shared")
    await world.db.execute(
        f"""UPDATE documents SET filename = '{CANARY}'; UPDATE knowledge_bases SET name = '{CANARY}';
            UPDATE document_chunks SET content = '{CANARY}';
            CREATE UNIQUE INDEX ON documents (file_path);
            CREATE TABLE notes (path varchar REFERENCES documents (file_path));
            INSERT INTO notes SELECT file_path FROM documents WHERE file_path LIKE '%referenced'"""
    )
    await world.add_trigger("documents", "OLD.file_path LIKE '%raises'", "RAISE EXCEPTION '%', OLD.file_path")
    for document in documents:
        await world.org.delete_document(document)

    dsn = world.dsn.replace(f"postgres:{own_server.password}", f"worker:{CANARY}")
    daemon = world.start(database_url=dsn, log_level="debug", retry_base_seconds=0.01, retry_max_seconds=0.1)
    await until(lambda: world.all_events("status IN ('succeeded', 'dead_lettered')"))
    outage = True
    await world.deleted(f"uploads/{CANARY}.pdf")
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
    for table in ("knowledge_ingestion_outbox", "audit_logs"):
        assert_clean(await world.db.fetchval(f"SELECT string_agg(t::text, '') FROM {table} t"))
    server_log = own_server.log.read_text()
    assert "knowledge_lifecycle.run_complete" in server_log
    assert_clean(server_log)

    # What is left is enough to tell what failed.
    reasons = {reason for line in daemon.lines("batch") for reason in line.get("reasons", ())}
    assert reasons >= {"object_denied", "object_failed", "row_referenced", "statement_failed", "locator_traversal"}
    assert {"P0001", "23503"} & {line.get("sqlstate") for line in daemon.lines("batch")}
    (paused,) = daemon.lines("store_paused")
    assert (paused["reason"], paused["exception"]) == ("s3_unavailable", "ClientError")
    assert re.fullmatch(r"storage/s3/\w+\.py:\d+", paused["location"])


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
