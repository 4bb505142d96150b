"""A pause, a grace period and the brake stop every replica, and cost no attempt."""

import asyncio
import json

from reconciler.engine import policy
from reconciler.engine.queue import Removal
from tests.support.process import until


async def reasons(world, *events):
    return [(await world.event(event))["safe_reason_code"] for event in events]


async def organization_of(world, event):
    return (await world.event(event))["organization_id"]


async def age(world, host, interval):
    """As if the deletes so far had been made that much earlier."""
    await world.db.execute(
        f"""UPDATE {host.events_table}
            SET created_at = created_at - interval '{interval}',
                next_retry_at = next_retry_at - interval '{interval}'"""
    )
    if await world.db.fetchval("SELECT to_regclass('knowledge_lifecycle.cleanup_deletes')"):
        await world.db.execute(f"UPDATE knowledge_lifecycle.cleanup_deletes SET at = at - interval '{interval}'")


async def test_a_pause_covers_its_own_scope_and_keeps_what_it_shares(world, host, deleted):
    own, shared, free = world.file(), world.file(), world.file()
    other = await host.add_tenant()
    paused = [await deleted(own), await deleted(shared)]
    going = [await host.delete(await host.add_row(each, tenant=other)) for each in (shared, free)]
    scope = await organization_of(world, paused[0])
    for each in (scope, None):
        assert await policy.pause(world.db, each)
        await policy.await_standstill(world.db, each)
    await world.drain()
    assert await reasons(world, *paused, *going) == ["paused"] * 4
    # They were parked without a claim, which would have ended their undo.
    assert await world.all_events("next_retry_at = 'infinity'")

    assert (await policy.resume(world.db, None, False))["was_paused"]
    await world.drain()
    assert await reasons(world, *paused, *going) == ["paused", "paused", None, None]
    assert [each.exists() for each in (own, shared, free)] == [True, True, False]
    assert await world.events("attempt_count = 0 AND next_retry_at = 'infinity'") == 2

    await policy.resume(world.db, scope, False)
    await world.drain()
    assert not own.exists() and not shared.exists() and await world.all_events("status = 'succeeded'")


async def test_pause_returns_only_after_the_calls_in_flight(world, host, bucket, proxy):
    bucket.put("uploads/a")
    row = await host.add_row(bucket.url("uploads/a"))
    event = await host.delete(row)
    arrived, release = proxy.hold_deletes()
    drain = asyncio.create_task(world.drain())
    await arrived.wait()
    pause = asyncio.create_task(world.cli("pause"))
    await until(lambda: world.count("knowledge_lifecycle.cleanup_pauses"))
    assert not (await asyncio.wait([pause], timeout=0.7))[0]
    left = await host.rows_left(row)

    release.set()
    assert (await pause).code == 0
    await drain
    assert (await host.rows_left(row), await reasons(world, event)) == (left, ["paused"])
    assert (await world.event(event))["attempt_count"] == 0


async def test_a_grace_period_ends_only_by_time_or_policy(world, host, deleted):
    await policy.set_policy(world.db, {"grace_seconds": 7200})
    shared = world.file()
    first = await deleted(shared)
    await age(world, host, "1 h")
    second = await deleted(shared)
    # It is shown as waiting before any daemon has seen it.
    status = json.loads((await world.cli("status", "--json")).out)
    assert [(each["reason"], each["events"]) for each in status["waiting"]] == [("grace_period", 2)]
    assert status["waiting"][0]["first_due_at"] < status["waiting"][0]["last_due_at"]
    assert status["oldest_due_age_seconds"] == 0

    await world.drain()
    await policy.resume(world.db, None, True)
    await world.drain()
    assert await world.events("next_retry_at = created_at + '2 h' AND attempt_count = 0") == 2

    await age(world, host, "61 min")
    await world.drain()
    assert (await world.receipt(first))["objects_shared"] == 1 and shared.exists()
    await policy.set_policy(world.db, {"grace_seconds": 0})
    await world.drain()
    assert (await world.receipt(second))["objects_deleted"] == 1


async def test_the_brake_counts_by_the_time_of_the_request_and_stays_until_approved(world, host, deleted):
    await policy.set_policy(world.db, {"brake": 2})
    for _ in range(2):
        await deleted(), await deleted()
        await age(world, host, "61 min")
    await world.drain()
    assert await world.all_events("status = 'succeeded'")

    await deleted(), await deleted()
    await world.drain()
    stopped = [await deleted(file := world.file())]
    await age(world, host, "5 h")
    bystander = await host.delete(await host.add_row(tenant=await host.add_tenant()))
    await world.drain()
    await policy.resume(world.db, None, False)
    await policy.set_policy(world.db, {"brake": 2, "grace_seconds": 0})
    stopped.append(await deleted())
    await world.drain()
    assert await reasons(world, *stopped, bystander) == ["brake_tripped", "brake_tripped", None] and file.exists()

    done = await world.cli("resume", "--approve", "--organization", await organization_of(world, stopped[0]))
    assert "Approved: 2 events, with 2 " in done.out
    await deleted(), await deleted()
    await world.drain()
    assert await world.all_events("status = 'succeeded'") and not file.exists()


async def test_nothing_is_kept_for_a_stopped_delete_whose_worker_may_already_have_left_it_to_others(
    world, host, deleted
):
    first = await deleted(shared := world.file())
    row = await host.add_row(shared, tenant=await host.add_tenant())
    scope = await organization_of(world, first)
    async with world.queue() as queue:
        # Its worker has found the object shared, and is slow to say so.
        claim = await queue.claim(1, "", alone=False, retries_before=None)
        (page,) = await queue.prepare(claim.fence, claim.events, 10)
        await policy.pause(world.db, scope)
        await host.delete(row)
        await world.drain()
        await policy.resume(world.db, scope, False)
        columns = zip(*((page.event, item.id, item.stamp, "shared") for item in page.items), strict=True)
        await queue.complete(
            Removal(claim.fence, claim.events, claim.events, *map(list, columns), 100, [None] * len(page.items))
        )
    assert await world.all_events("status = 'succeeded'") and not shared.exists()
