import asyncio
import signal

import anyio
import pytest

from reconciler.loops.runner import Runner
from reconciler.telemetry.health import Health
from reconciler.telemetry.http import serve
from reconciler.telemetry.metrics import Metrics
from tests.support.process import until


async def test_the_daemon_cleans_up_reports_and_stops(world):
    dead = await world.deleted("../outside.pdf", chunks=0)
    waiting = await world.deleted("s3://bucket/uploads/a.pdf")
    done = await world.deleted(world.file())
    daemon = world.start()
    for event, status in ((done, "succeeded"), (dead, "dead_lettered"), (waiting, "retry_scheduled")):
        await world.reaches(event, status)

    await until(lambda: daemon.metric("reconciler_events", status="retry_scheduled", event_type="document.purge"))
    assert await daemon.answers("/healthz") and await daemon.answers("/readyz")
    for name, labels, value in (
        ("events", {"status": "succeeded"}, 1),
        ("dead_events", {"reason": "locator_traversal"}, 1),
        ("waiting_events", {"reason": "s3_not_configured"}, 1),
        ("outcomes_total", {"outcome": "succeeded"}, 1),
        ("objects_total", {"outcome": "deleted"}, 1),
        ("chunks_deleted_total", {}, 3),
        ("request_to_receipt_seconds_count", {}, 1),
    ):
        assert await daemon.metric(f"reconciler_{name}", **labels) == value, name
    finished = (await world.event(done))["updated_at"].timestamp()
    assert await daemon.metric("reconciler_last_success_timestamp_seconds") == pytest.approx(finished, abs=0.01)
    assert await daemon.stop() == 0
    assert len(daemon.lines()) == len(daemon.output.splitlines())
    assert daemon.lines("batch")[0]["succeeded"] == 1


async def test_an_idle_daemon_logs_nothing_and_reports_what_it_does_not_serve(world):
    await world.add_event(created_at="now() - interval '1 hour'")
    daemon = world.start(event_types="knowledge_base.purge", log_level="debug")
    first = await until(lambda: daemon.metric("reconciler_oldest_due_age_seconds"))

    async def another_snapshot():
        return await daemon.metric("reconciler_oldest_due_age_seconds") > first >= 3600

    await until(another_snapshot)
    assert [line["event"] for line in daemon.lines()] == ["listening", "started"]


async def test_no_transaction_or_lock_is_held_during_a_storage_call(world, bucket, proxy):
    bucket.put("uploads/a.pdf")
    event = await world.deleted("uploads/a.pdf")
    arrived, release = proxy.hold_deletes()
    drain = asyncio.create_task(world.drain(lease_seconds=600))
    await arrived.wait()

    ours = "datname = current_database() AND application_name = 'reconciler'"
    assert await world.count("pg_stat_activity", ours)
    assert not await world.count("pg_stat_activity", f"{ours} AND xact_start IS NOT NULL AND backend_xid IS NOT NULL")
    await world.db.execute(
        """SELECT FROM documents, document_chunks, knowledge_bases, knowledge_ingestion_outbox FOR UPDATE NOWAIT"""
    )
    assert await world.count("documents") == 1
    release.set()
    await drain
    assert (await world.receipt(event))["objects_deleted"] == 1


async def test_an_owner_that_lost_its_lease_starts_no_further_storage_call(world, bucket, proxy):
    bucket.put("uploads/a b.pdf")
    await world.deleted(bucket.url("uploads/a b.pdf"))

    async def steal_during_the_look_up(request):
        if request.operation == "head_object":
            await world.db.execute("UPDATE knowledge_ingestion_outbox SET fencing_token = 'another claim'")

    proxy.rule = steal_during_the_look_up
    await world.drain()
    assert (proxy.count("head_object"), proxy.count("delete_objects")) == (1, 0)


async def test_batches_in_flight_are_bounded(world, bucket, proxy):
    for n in range(30):
        await world.deleted(f"uploads/{n}.pdf", chunks=0)
    _, release = proxy.hold_deletes()
    drain = asyncio.create_task(world.drain(batch_size=4, concurrency=3, lease_seconds=3))
    renewed = "status = 'leased' AND lease_expires_at > updated_at + interval '3.5 s'"
    await until(lambda: world.events(renewed))
    assert (await world.events("status = 'leased'"), proxy.count("delete_objects")) == (12, 2)
    release.set()
    await drain
    assert await world.events("status = 'succeeded'") == 30


@pytest.mark.parametrize("store_answers", [True, False])
async def test_sigterm_finishes_or_releases_what_is_in_flight(world, bucket, proxy, store_answers):
    event = await world.deleted("uploads/a.pdf")
    arrived, release = proxy.hold_deletes()
    daemon = world.start(shutdown_seconds=20 if store_answers else 0.2)
    await arrived.wait()
    daemon.signal(signal.SIGTERM)
    if store_answers:
        await until(lambda: daemon.answers("/readyz", 503))
        release.set()
    assert await daemon.exit_code() == 0
    row = await world.event(event)
    expected = ("succeeded", 1, None) if store_answers else ("pending", 0, None)
    assert (row["status"], row["attempt_count"], row["owner_token"]) == expected


async def test_a_failing_loop_backs_off_and_the_others_go_on(world):
    await world.add_event(status="'leased'", lease_expires_at="now()")
    when = "NEW.status = 'retry_scheduled'"
    repair = await world.add_trigger("knowledge_ingestion_outbox", when, "RAISE internal_error", on="UPDATE")
    daemon = world.start()
    await until(lambda: daemon.metric("reconciler_loop_failures_total", loop="recovery"))
    await world.reaches(await world.deleted(), "succeeded")
    assert await daemon.answers("/healthz")
    await world.db.execute(repair)
    await until(lambda: daemon.metric("reconciler_recoveries_total"))
    assert daemon.lines("loop_failed")[0].items() >= {"sqlstate": "XX000", "step": "recover"}.items()


async def test_a_stuck_loop_fails_healthz(unused_tcp_port):
    runner = Runner(anyio.Event(), Health(stuck_seconds=0), Metrics())

    async def status_line():
        reader, writer = await asyncio.open_connection("127.0.0.1", unused_tcp_port)
        writer.write(b"GET /healthz HTTP/1.0\r\n\r\n")
        return (await reader.read()).split()[1]

    async with serve("127.0.0.1", unused_tcp_port, runner.metrics, runner.health):
        assert await status_line() == b"200"
        stuck = asyncio.create_task(runner.repeat("claim", anyio.sleep_forever))
        assert await status_line() == b"503"
        stuck.cancel()


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ("DROP SCHEMA knowledge_lifecycle CASCADE", "reconciler migrate"),
        ("UPDATE knowledge_lifecycle.schema_version SET ready_version = 0", "reconciler migrate"),
        ("UPDATE knowledge_lifecycle.schema_version SET oldest_served = 99", "upgrade reconciler"),
    ],
)
async def test_the_daemon_refuses_a_schema_it_cannot_work_with(world, change, advice):
    await world.db.execute(change)
    daemon = world.start()
    assert await daemon.exit_code() == 1
    assert advice in daemon.output
