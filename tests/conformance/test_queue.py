"""Claims, fairness and retention."""

import asyncio
from collections import Counter

import pytest

from tests.support.process import until
from tests.support.steps import claim


async def test_concurrent_claims_are_disjoint_and_within_their_limit(world, host):
    await host.add_events(count=200)
    async with world.queue() as queue:
        claims = await asyncio.gather(*(claim(queue, 30) for _ in range(4)))
    assert [len(each.events) for each in claims] == [30] * 4
    assert await world.events("status = 'leased' AND attempt_count = 1") == 120


async def test_a_backlog_starves_no_other_organization_or_event_type(world, host):
    await host.add_events(count=3000, created_at="now() - interval '1 day'")
    others = [await host.add_events(event_type=other) for other in host.event_types[1:]]
    for _ in range(3):
        others.append(await host.add_events(tenant=await host.add_tenant()))
    async with world.queue() as queue:
        claimed = await claim(queue, 12, lane="8")
    assert len(claimed.events) == 12
    assert set(map(str, others)) <= set(claimed.events)


@pytest.mark.parametrize("size", [1, 3])
async def test_more_lanes_than_fit_in_a_batch_take_turns(world, host, size):
    for _ in range(6):
        await host.add_events(count=20, tenant=await host.add_tenant())
    lane = "8"
    async with world.queue() as queue:
        for _ in range(12 // size):
            lane = (await claim(queue, size, lane)).lane
    rows = await world.db.fetch(f"SELECT organization_id FROM {host.events_table} WHERE status = 'leased'")
    assert list(Counter(row[0] for row in rows).values()) == [2] * 6


async def test_recovered_events_and_fresh_ones_do_not_wait_for_each_other(world, host):
    stale = await host.add_events(status="'leased'", lease_expires_at="now()", created_at="now() - interval '1 h'")
    await host.add_events(count=50)
    await host.add_events(count=50, safe_metadata="""'{"claim_alone": true}'""", created_at="now() - interval '1 day'")
    async with world.queue() as queue:
        await queue.recover(10)
        first = await claim(queue, 5)
    assert str(stale) in first.events and len(first.events) == 5 and first.suspects


async def test_a_single_run_takes_no_retry_that_it_scheduled(world, deleted):
    event = await deleted(world.root / "missing.pdf", dependents=0)
    await world.drain(retry_base_seconds=1e-6, retry_max_seconds=1e-6)
    assert (await world.event(event))["safe_metadata"] == {"waits": 1}


async def test_receipts_stay_30_days_then_go_in_pages_and_dead_letters_never(world, host):
    def aged(status, hours, count=1):
        since = f"now() - interval '{hours} hours'"
        return host.add_events(status=f"'{status}'", count=count, updated_at=since, created_at="'2000-01-01'")

    kept = [await aged("succeeded", 719), await aged("cancelled", 719), await aged("dead_lettered", 99_999)]
    await aged("succeeded", 721, 1500)
    await aged("cancelled", 721, 1500)
    async with world.queue() as queue:
        assert await queue.retain(100) == 100
    assert await world.events() == 2903
    await world.drain()
    assert await world.events() == await world.events("id = ANY ($1)", kept) == 3


@pytest.mark.slow
async def test_batches_in_flight_are_bounded(world, deleted, bucket, proxy):
    for n in range(30):
        bucket.put(f"uploads/{n}.pdf")
        await deleted(bucket.url(f"uploads/{n}.pdf"), dependents=0)
    _, release = proxy.hold_deletes()
    drain = asyncio.create_task(world.drain(batch_size=4, concurrency=3, lease_seconds=3))
    renewed = "status = 'leased' AND lease_expires_at > updated_at + interval '3.5 s'"
    await until(lambda: proxy.count("delete_objects") >= 2)
    await until(lambda: world.events(renewed))
    assert (await world.events("status = 'leased'"), proxy.count("delete_objects")) == (12, 2)
    release.set()
    await drain
    assert await world.events("status = 'succeeded'") == 30
