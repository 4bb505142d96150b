"""Only the holder of a lease acts, and it holds nothing else while it waits for a store."""

import asyncio
import signal

import pytest

from reconciler.engine.queue import Removal, Verdict
from reconciler.postgres.pool import StatementFailed
from reconciler.reasons import Action, Reason
from reconciler.stores.keys import name_prefixes
from tests.support.process import until
from tests.support.steps import claim


async def complete(queue, claimed, pages):
    columns = zip(*((page.event, item.id, item.stamp, "deleted") for page in pages for item in page.items), strict=True)
    return await queue.complete(Removal(claimed.fence, claimed.events, [], *map(list, columns), 1000))


@pytest.mark.parametrize("stale_by", ["expiry", "another owner", "its own later claim"])
async def test_a_stale_owner_changes_no_row_and_learns_no_locator(world, host, deleted, everything, stale_by):
    await deleted(file := world.file())
    await host.add_row(file)
    async with world.queue() as stale, world.queue() as other:
        old = await claim(stale)
        prepared = await stale.prepare(old.fence, old.events, 10)
        prefixes = list(name_prefixes(str(file)))
        assert [item.locator for page in prepared for item in page.items if item.locator] == [str(file)]
        assert (await stale.check_sharing(old.fence, old.events, [], prefixes, 10, 1000)).locators == [str(file)]
        await world.expire_leases()
        if stale_by != "expiry":
            await other.recover(10)
            assert (await claim(other if stale_by == "another owner" else stale)).events == old.events
        before = await everything()

        assert await stale.prepare(old.fence, old.events, 10) == []
        assert not any(await stale.check_sharing(old.fence, old.events, [], prefixes, 10, 1000))
        assert await stale.renew(old.fence, old.events) == ([], old.events)
        assert (await complete(stale, old, prepared)).succeeded == []
        assert await stale.settle(old.fence, {old.events[0]: Verdict(Action.RETRY, Reason.OTHER, None)}) == []
        if stale_by != "its own later claim":
            assert await stale.release() == (0, False)
        assert await everything() == before


async def test_a_lease_lost_during_the_completion_rolls_it_back(world, host):
    await host.delete(row := await host.add_row())
    before = await host.rows_left(row)
    await world.add_trigger(
        host.dependents_table, "true", "SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(1)"
    )
    await world.db.execute("SELECT pg_advisory_lock(1)")
    async with world.queue() as queue:
        claimed = await claim(queue)
        prepared = await queue.prepare(claimed.fence, claimed.events, 10)
        completion = asyncio.create_task(complete(queue, claimed, prepared))
        await until(lambda: world.count("pg_stat_activity", "wait_event = 'advisory'"))
        await world.expire_leases()
        await queue.recover(10)
        await world.db.execute("SELECT pg_advisory_unlock(1)")
        with pytest.raises(StatementFailed):
            await completion
    assert await host.rows_left(row) == before >= 3


async def test_an_owner_that_lost_its_lease_starts_no_further_storage_call(world, host, deleted, bucket, proxy):
    bucket.put("uploads/a b.pdf")
    await deleted(bucket.url("uploads/a b.pdf"))

    async def steal_during_the_look_up(request):
        if request.operation == "head_object":
            await world.db.execute(f"UPDATE {host.events_table} SET fencing_token = 'another claim'")

    proxy.rule = steal_during_the_look_up
    await world.drain()
    assert (proxy.count("head_object"), proxy.count("delete_objects")) == (1, 0)


@pytest.mark.parametrize("frozen_after", ["prepare", "check_sharing"])
@pytest.mark.slow
async def test_a_frozen_owner_that_wakes_changes_nothing_and_calls_no_store(
    world, deleted, bucket, proxy, link, frozen_after
):
    event = await deleted(bucket.url("uploads/a.pdf"))
    link.before_reply_to(frozen_after, lambda: frozen.signal(signal.SIGSTOP))
    frozen = world.start(lease_seconds=2)
    await world.reaches(event, "leased")
    world.start(database_url=world.dsn, s3_endpoint_url=bucket.endpoint, lease_seconds=2)
    finished = await world.reaches(event, "succeeded")
    bucket.put("uploads/a.pdf")
    calls = len(proxy.requests)

    frozen.signal(signal.SIGCONT)
    await until(lambda: frozen.metric("reconciler_lost_fences_total"))
    assert await world.event(event) == finished
    assert (len(proxy.requests), bucket.keys()) == (calls, {"uploads/a.pdf"})


@pytest.mark.slow
async def test_an_owner_that_is_frozen_between_two_calls_to_a_store_makes_no_further_one(world, deleted, bucket, proxy):
    async def rule(request):
        if request.operation == "list_versions" and request.keys == ["uploads/a.pdf"]:
            proxy.rule = None
            frozen.signal(signal.SIGSTOP)

    bucket.set_versioning()
    bucket.put("uploads/a.pdf")
    event = await deleted(bucket.url("uploads/a.pdf"))
    proxy.rule = rule
    frozen = world.start(lease_seconds=2)
    await until(lambda: proxy.rule is None)
    await until(lambda: world.events("id = $1 AND lease_expires_at < now()", event))
    await world.cli("pause")
    frozen.signal(signal.SIGCONT)
    await until(lambda: frozen.lines("batch"))
    assert bucket.keys() == {"uploads/a.pdf"}


async def test_no_transaction_or_lock_is_held_during_a_storage_call(world, host, bucket, proxy):
    bucket.put("uploads/a.pdf")
    event = await host.delete(row := await host.add_row(bucket.url("uploads/a.pdf")))
    before = await host.rows_left(row)
    arrived, release = proxy.hold_deletes()
    drain = asyncio.create_task(world.drain(lease_seconds=600, storage_timeout_seconds=600))
    await arrived.wait()

    # A poll's transaction passes. One that waits for the store does not, even if it has only read.
    at_rest = """
        SELECT bool_and(a.xact_start IS NULL AND NOT EXISTS (SELECT FROM pg_locks l WHERE l.pid = a.pid))
        FROM pg_stat_activity a WHERE datname = current_database() AND application_name = 'reconciler'"""
    await until(lambda: world.db.fetchval(at_rest), 20)
    assert (await world.state(event), await host.rows_left(row)) == (("leased", None), before)
    release.set()
    await drain
    assert (await world.receipt(event))["objects_deleted"] == 1
