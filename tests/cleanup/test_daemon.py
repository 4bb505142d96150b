import asyncio

import anyio
import pytest

from reconciler.engine.loops.runner import Runner
from reconciler.telemetry.health import Health
from reconciler.telemetry.http import serve
from reconciler.telemetry.metrics import Metrics
from tests.support.host_rows import everything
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


@pytest.mark.slow
async def test_an_idle_daemon_logs_nothing_and_reports_what_it_does_not_serve(world):
    await world.add_event(created_at="now() - interval '1 hour'")
    daemon = world.start(event_types="knowledge_base.purge", log_level="debug")
    first = await until(lambda: daemon.metric("reconciler_oldest_due_age_seconds"))

    async def another_snapshot():
        return await daemon.metric("reconciler_oldest_due_age_seconds") > first >= 3600

    await until(another_snapshot)
    assert [line["event"] for line in daemon.lines()] == ["started", "listening"]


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


async def test_other_peoples_events_are_never_claimed_recovered_or_removed(world):
    old = "now() - interval '1 year'"
    for status in ("pending", "leased", "succeeded"):
        await world.add_event("search.reindex", status=f"'{status}'", lease_expires_at=old, updated_at=old)
        await world.add_event("knowledge_base.purge", status=f"'{status}'", lease_expires_at=old, updated_at=old)
    before = await everything(world.db)
    await world.drain(event_types="document.purge")
    assert await everything(world.db) == before
    await world.drain()
    assert await world.events("event_type = 'search.reindex' AND updated_at < now() - interval '1 day'") == 3
