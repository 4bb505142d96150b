"""Whenever a daemon dies or is stopped, its work is finished and counted once."""

import asyncio
import signal

import pytest

from tests.support.process import COMMAND, until


@pytest.mark.parametrize(
    "after",
    [
        "storage",
        *(pytest.param(step, marks=pytest.mark.slow) for step in ("claim", "prepare", "check_sharing", "complete")),
    ],
)
async def test_a_kill_between_any_two_steps_converges(world, host, bucket, proxy, link, after):
    bucket.put("uploads/a.pdf", "uploads/live.pdf")
    await host.add_row(bucket.url("uploads/live.pdf"))
    event = await host.delete(row := await host.add_row(bucket.url("uploads/a.pdf")))

    async def after_storage(request):
        if request.operation == "delete_objects":
            reply = await request.forward()
            daemon.kill()
            return reply

    if after == "storage":
        proxy.rule = after_storage
    else:
        link.before_reply_to(after, lambda: daemon.kill())
    daemon = world.start()
    assert await daemon.exit_code(60) == -signal.SIGKILL

    await world.expire_leases()
    await world.drain()
    # A host that looks a key up first finds that the earlier try has removed it.
    names = ["objects_deleted", *["objects_missing"] * (after == "storage")]
    assert await world.receipt(event) in [host.row_counts() | {name: 1} for name in names]
    assert (bucket.keys(), await host.rows_left(row)) == ({"uploads/live.pdf"}, 0)


@pytest.mark.parametrize("store_answers", [True, False])
@pytest.mark.slow
async def test_sigterm_finishes_or_releases_what_is_in_flight(world, deleted, bucket, proxy, store_answers):
    bucket.put("uploads/a.pdf")
    event = await deleted(bucket.url("uploads/a.pdf"))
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


async def test_recovery_leaves_an_event_that_finishes_under_it(world, host):
    event = await host.add_events(status="'leased'", lease_expires_at="now()")
    finishing = await world.connect()
    await finishing.execute(f"BEGIN; UPDATE {host.events_table} SET status = 'succeeded'")
    daemon = world.start(lease_seconds=1)
    await world.reaches(await host.add_events(status="'leased'", lease_expires_at="now()"), "succeeded")
    await finishing.execute("COMMIT")
    await world.reaches(await host.add_events(status="'leased'", lease_expires_at="now()"), "succeeded")
    assert await world.state(event) == ("succeeded", None)
    assert await daemon.metric("reconciler_recoveries_total") == 2


async def test_a_crash_costs_an_attempt_only_for_an_event_that_ran_alone(world, host):
    last_try = {"status": "'leased'", "attempt_count": 5, "lease_expires_at": "now()"}
    mate = await host.add_events(**last_try)
    culprit = await host.add_events(**last_try, safe_metadata="""'{"claim_alone": true}'""")
    await world.drain()
    assert [(await world.state(each))[0] for each in (mate, culprit)] == ["succeeded", "dead_lettered"]


@pytest.mark.slow
async def test_an_event_that_kills_its_worker_makes_one_dead_letter(world, deleted, bucket, proxy):
    poison = await deleted(bucket.url("uploads/poison.pdf"))
    for n in range(10):
        await deleted(bucket.url(f"uploads/{n}.pdf"))

    async def kill(request):
        if "uploads/poison.pdf" in request.keys:
            daemon.process.kill()
        await asyncio.sleep(0.05)

    proxy.rule = kill
    deaths = 0
    while deaths <= 5 and await world.events("status NOT IN ('succeeded', 'dead_lettered')"):
        daemon = world.start((*COMMAND, "run", "--once"))
        deaths += await daemon.exit_code() != 0
        await world.expire_leases()
    assert (await world.state(poison), deaths) == (("dead_lettered", "lease_expired"), 5)
    assert await world.events("status = 'succeeded' AND attempt_count = 1") == 10
