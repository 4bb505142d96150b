import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from reconciler.database.pool import StatementFailed
from reconciler.database.queue import Removal, Verdict
from reconciler.reasons import Action, Reason
from reconciler.sandbox.host import Organization
from reconciler.storage.keys import name_prefixes
from tests.support.host_rows import everything
from tests.support.process import until


def claim(queue, size=10, lane=""):
    return queue.claim(size, lane, alone=False, retries_before=None)


async def complete(queue, claimed, rows):
    items = ([row.event for row in rows], [row.item for row in rows], [row.stamp for row in rows])
    return await queue.complete(Removal(claimed.fence, claimed.events, [], *items, ["deleted"] * len(rows), 1000))


@pytest.mark.parametrize("stale_by", ["expiry", "another owner", "its own later claim"])
async def test_a_stale_owner_changes_no_row_and_learns_no_locator(world, stale_by):
    await world.deleted("a.pdf")
    await world.document("a.pdf")
    async with world.queue() as stale, world.queue() as other:
        old = await claim(stale)
        prepared = await stale.prepare(old.fence, old.events, 10)
        await world.expire_leases()
        if stale_by != "expiry":
            await other.recover(10)
            assert (await claim(other if stale_by == "another owner" else stale)).events == old.events
        before = await everything(world.db)

        assert await stale.prepare(old.fence, old.events, 10) == []
        prefixes = list(name_prefixes("a.pdf"))
        assert await stale.check_sharing(old.fence, old.events, [], prefixes, 10, 1000, None) == (False, [], [], [])
        assert await stale.renew(old.fence, old.events) == ([], old.events)
        assert (await complete(stale, old, prepared)).succeeded == []
        assert await stale.settle(old.fence, {old.events[0]: Verdict(Action.RETRY, Reason.OTHER, None)}) == []
        if stale_by != "its own later claim":
            assert await stale.release() == (0, False)
        assert await everything(world.db) == before


async def test_a_lease_lost_during_the_completion_rolls_it_back(world):
    await world.deleted()
    await world.add_trigger("documents", "true", "SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(1)")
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
    assert (await world.count("documents"), await world.count("document_chunks")) == (1, 3)


async def test_concurrent_claims_are_disjoint_and_within_their_limit(world):
    await world.add_event(count=200)
    async with world.queue() as queue:
        claims = await asyncio.gather(*(claim(queue, 30) for _ in range(4)))
    assert [len(each.events) for each in claims] == [30] * 4
    assert await world.events("status = 'leased' AND attempt_count = 1") == 120


async def test_a_backlog_starves_no_other_organization_or_event_type(world):
    await world.add_event(count=3000, created_at="now() - interval '1 day'")
    others = [
        await world.add_event("knowledge_base.purge"),
        await world.add_event("document_version.cleanup_superseded"),
    ]
    for _ in range(3):
        others.append(await world.add_event(organization_id=f"'{(await Organization.create(world.db)).id}'"))
    async with world.queue() as queue:
        claimed = await claim(queue, 12, lane="8")
    assert len(claimed.events) == 12
    assert set(map(str, others)) <= set(claimed.events)


@pytest.mark.parametrize("size", [1, 3])
async def test_more_lanes_than_fit_in_a_batch_take_turns(world, size):
    for _ in range(6):
        await world.add_event(count=20, organization_id=f"'{(await Organization.create(world.db)).id}'")
    lane = "8"
    async with world.queue() as queue:
        for _ in range(12 // size):
            lane = (await claim(queue, size, lane)).lane
    rows = await world.db.fetch("SELECT organization_id FROM knowledge_ingestion_outbox WHERE status = 'leased'")
    assert list(Counter(row[0] for row in rows).values()) == [2] * 6


async def test_recovered_events_and_fresh_ones_do_not_wait_for_each_other(world):
    stale = await world.add_event(status="'leased'", lease_expires_at="now()", created_at="now() - interval '1 h'")
    await world.add_event(count=50)
    await world.add_event(count=50, safe_metadata="""'{"claim_alone": true}'""", created_at="now() - interval '1 day'")
    async with world.queue() as queue:
        await queue.recover(10)
        first = await claim(queue, 5)
    assert str(stale) in first.events and len(first.events) == 5 and first.suspects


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


async def test_failures_back_off_up_to_a_cap_and_end_in_a_dead_letter(world):
    event = await world.deleted()
    await world.add_trigger("documents", "true")
    for attempt, longest in enumerate((100, 200, 300, 300), 1):
        await world.drain(retry_base_seconds=100, retry_max_seconds=300)
        row = await world.event(event)
        assert (row["status"], row["attempt_count"]) == ("retry_scheduled", attempt)
        assert timedelta(seconds=longest / 2) <= row["next_retry_at"] - row["updated_at"] <= timedelta(seconds=longest)
        await world.make_due()
    await world.drain()
    row = await world.event(event)
    assert (row["status"], row["safe_reason_code"]) == ("dead_lettered", "statement_failed")
    assert (row["dead_lettered_at"], row["owner_token"]) == (row["updated_at"], None)


async def test_a_single_run_takes_no_retry_that_it_scheduled(world):
    event = await world.deleted("missing.pdf")
    await world.drain(retry_base_seconds=1e-6, retry_max_seconds=1e-6)
    assert (await world.event(event))["safe_metadata"] == {"waits": 1}


async def test_receipts_stay_30_days_then_go_in_pages_and_dead_letters_never(world):
    def aged(status, hours, count=1):
        since = f"now() - interval '{hours} hours'"
        return world.add_event(status=f"'{status}'", count=count, updated_at=since, created_at="'2000-01-01'")

    kept = [await aged("succeeded", 719), await aged("cancelled", 719), await aged("dead_lettered", 99_999)]
    await aged("succeeded", 721, 1500)
    await aged("cancelled", 721, 1500)
    async with world.queue() as queue:
        assert await queue.retain(100) == 100
    assert await world.events() == 2903
    await world.drain()
    assert await world.events() == await world.events("id = ANY ($1)", kept) == 3
