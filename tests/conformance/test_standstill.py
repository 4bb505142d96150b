"""A step that read the barriers before a new one was there ends before the barrier's command returns."""

import asyncio
from contextlib import suppress

import pytest

from reconciler.engine import policy
from reconciler.engine.queue import Removal
from reconciler.postgres.pool import StatementFailed
from tests.conformance.hosts import Model
from tests.support.process import until
from tests.support.steps import claim

pytestmark = pytest.mark.slow

WAIT = "SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(1)"


def sessions_in(world, wait_event):
    return world.count("pg_stat_activity", "datname = current_database() AND wait_event = $1", wait_event)


async def stall(world, step):
    """Starts a step, and returns its task once a trigger holds it up."""
    await world.db.execute("SELECT pg_advisory_lock(1)")
    task = asyncio.create_task(step)
    await until(lambda: sessions_in(world, "advisory"))
    return task


async def removal_of(queue, claimed):
    pages = await queue.prepare(claimed.fence, claimed.events, 10)
    columns = zip(*((page.event, item.id, item.stamp, "none") for page in pages for item in page.items), strict=True)
    return Removal(claimed.fence, claimed.events, claimed.events, *map(list, columns), 1000)


async def seen_at_standstill(world, scope, stalled, look):
    """What `look` shows when the pause takes effect. The stalled step goes on once the pause returns or waits."""

    async def stand_still():
        await policy.await_standstill(operator, scope)
        return await look(operator)

    async def returns_or_waits():
        return pause.done() or await sessions_in(world, "PgSleep")

    operator = await world.connect()
    pause = asyncio.create_task(stand_still())
    await until(returns_or_waits)
    await world.db.execute("SELECT pg_advisory_unlock(1)")
    with suppress(StatementFailed):
        await stalled
    return await pause


async def lease_runs_out(world):
    await until(lambda: world.all_events("lease_expires_at < now()"))


@pytest.mark.parametrize("deferred", [False, True], ids=["before its last write", "after its last write"])
async def test_a_completion_that_outlasts_its_lease_removes_nothing_after_a_pause(world, host, driver, deferred):
    event = await host.delete(row := await host.add_row())
    before = await host.rows_left(row)
    await world.add_trigger(host.dependents_table, "true", WAIT, deferred=deferred)
    async with world.queue(lease_seconds=3) as queue:
        completion = await stall(world, queue.complete(await removal_of(queue, await claim(queue))))
        await policy.pause(world.db, None)
        await lease_runs_out(world)
        # Either recovery gets the event and the completion fails, or the completion has it locked and commits.
        await queue.recover(10)
        assert (await world.state(event))[0] == ("leased" if deferred else "retry_scheduled")
        seen = await seen_at_standstill(world, None, completion, lambda db: driver(db).rows_left(row))
    assert seen == await host.rows_left(row) == (0 if deferred else before)


async def test_a_slow_renewal_revives_no_lease_after_a_pause(world, host, deleted):
    await deleted()
    await world.add_trigger(host.events_table, "NEW.lease_expires_at > OLD.lease_expires_at", WAIT, on="UPDATE")
    held = f"SELECT count(*) FROM {host.events_table} WHERE lease_expires_at > now()"
    async with world.queue(lease_seconds=3) as queue:
        claimed = await claim(queue)
        # Only the renewed lease is long enough to be seen afterwards.
        await world.db.execute(f"UPDATE {host.events_table} SET lease_expires_at = now() + '1.5 s'")
        renewal = await stall(world, queue.renew(claimed.fence, claimed.events))
        await policy.pause(world.db, None)
        await lease_runs_out(world)
        seen = await seen_at_standstill(world, None, renewal, lambda db: db.fetchval(held))
        assert renewal.result() == (claimed.events, [])
        assert seen == await world.db.fetchval(held) == 0


@pytest.mark.parametrize("driver", [Model])
async def test_a_tenants_pause_waits_for_another_tenants_completion_that_deletes_its_rows(world, host, driver):
    row = await host.add_row(dependents=0, tenant="paused")
    await world.db.execute("INSERT INTO link VALUES ($1, 'other')", row)
    await world.db.execute("DELETE FROM link")
    await world.add_trigger("file", "true", WAIT, deferred=True)
    drain = await stall(world, world.drain())
    await policy.pause(world.db, "paused")
    seen = await seen_at_standstill(world, "paused", drain, lambda db: driver(db).rows_left(row))
    assert seen == await host.rows_left(row)
