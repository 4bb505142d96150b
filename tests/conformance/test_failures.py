"""Retries, outages, dead letters and redrives."""

from datetime import timedelta

import pytest

from tests.support.s3_proxy import error


async def test_failures_back_off_up_to_a_cap_and_end_in_a_dead_letter(world, host, deleted):
    event = await deleted()
    await world.add_trigger(host.dependents_table, "true")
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


@pytest.mark.parametrize("failures", [1, 3])
@pytest.mark.slow
async def test_a_completion_that_fails_at_commit_counts_once(world, host, deleted, failures):
    event = await deleted(world.file())
    await world.db.execute("CREATE SEQUENCE commits")
    body = f"IF nextval('public.commits') <= {failures} THEN RAISE EXCEPTION 'injected'; END IF"
    await world.add_trigger(host.dependents_table, "true", body, deferred=True)
    world.start(retry_base_seconds=0.01)
    receipt = (await world.reaches(event, "succeeded"))["safe_metadata"]
    assert receipt == host.row_counts() | {"objects_deleted" if failures == 1 else host.object_after_retry: 1}


async def test_a_dead_letter_holds_up_no_other_event_and_succeeds_after_a_redrive(world, host, deleted):
    mates = [await deleted(world.file()) for _ in range(10)]
    event = await host.delete(row := await host.add_row(world.file()))
    repair = await world.add_trigger(host.dependents_table, host.is_dependent_of(row))
    await world.db.execute(f"UPDATE {host.events_table} SET max_attempts = 1")
    await world.drain()
    for mate in mates:
        assert await world.receipt(mate) == host.row_counts() | {"objects_deleted": 1}

    await world.db.execute(repair)
    await world.drain()
    assert await world.state(event) == ("dead_lettered", "statement_failed")
    assert await host.rows_left(row) >= 3
    assert (await world.cli("redrive", *host.operator_options(), "--event", event)).code == 0
    await world.drain()
    assert await world.receipt(event) == host.row_counts() | {host.object_after_retry: 1}
    assert await host.rows_left(row) == 0


async def test_an_object_outside_the_store_stays_even_when_it_is_abandoned(world, host):
    (outside := world.root.parent / "outside.pdf").touch()
    event = await host.delete(row := await host.add_row(outside))
    await world.drain()
    assert await world.state(event) == ("dead_lettered", "locator_outside_root")
    assert (await world.cli("redrive", *host.operator_options(), "--event", event, "--abandon-unreachable")).code == 0
    await world.drain()
    assert await world.receipt(event) == host.row_counts() | {"objects_abandoned": 1, "abandon_unreachable": True}
    assert (outside.exists(), await host.rows_left(row)) == (True, 0)


async def test_an_outage_of_a_store_costs_no_attempt_and_spares_the_other_store(world, host, deleted, bucket, proxy):
    async def deny(_request):
        return error(403, "AccessDenied")

    bucket.put("uploads/a.pdf")
    event, on_volume = await deleted(bucket.url("uploads/a.pdf")), await deleted(world.file())
    await world.db.execute(f"UPDATE {host.events_table} SET max_attempts = 1")
    proxy.rule = deny
    for _ in range(2):
        await world.drain()
        assert await world.state(event) == ("retry_scheduled", "s3_denied")
        assert (await world.event(event))["attempt_count"] == 0
        await world.make_due()
    assert (await world.receipt(on_volume))["objects_deleted"] == 1

    proxy.rule = None
    await world.drain()
    assert (await world.receipt(event), bucket.keys()) == (host.row_counts() | {"objects_deleted": 1}, set())
