"""Among many namesakes on a volume, a file stays for a link that the last survey of its name did not meet."""

import pytest

from reconciler.engine import policy
from reconciler.engine.queue import Queue
from reconciler.stores.local.objects import VolumeObjects

pytestmark = pytest.mark.slow


@pytest.fixture
async def files(world, host):
    """Two files of a common name, of which a link leads to the first."""
    for n in range(20):
        await host.add_row(world.file(f"other{n}/scan.pdf"), 0)
    (world.root / "link").symlink_to("linked")
    return world.file("linked/scan.pdf"), world.file("unused/scan.pdf")


@pytest.fixture
def after_survey(monkeypatch):
    """Runs an action once, when a survey has read its rows and followed their links."""
    find_aliases, actions = VolumeObjects.find_aliases, []

    async def then_act(*arguments):
        await find_aliases(*arguments)
        if actions:
            await actions.pop()()

    monkeypatch.setattr(VolumeObjects, "find_aliases", then_act)
    return actions.append


@pytest.mark.parametrize("row", ["live", "held back", "one of many"])
async def test_a_row_that_first_uses_a_link_after_the_survey_keeps_its_file(
    world, host, deleted, files, after_survey, row
):
    async def use_link():
        tenant = await host.add_tenant()
        added = [await host.add_row(world.root / "link/scan.pdf", 0, tenant) for _ in range(1 + 20 * ("many" in row))]
        if row == "held back":
            await policy.pause(world.db, getattr(tenant, "id", tenant))
            await host.delete(added[0])

    events = [await deleted(file) for file in files]
    after_survey(use_link)
    await world.drain()
    if row == "one of many":
        # The answer had no room for them all, so it cleared nothing.
        assert await world.state(events[1]) == ("retry_scheduled", "awaiting_survey")
        await world.make_due()
        await world.drain()
    assert [file.exists() for file in files] == [True, False]
    assert (await world.receipt(events[0]))["objects_shared"] == 1


async def test_a_link_that_is_repaired_within_the_grace_period_is_not_judged_by_an_older_survey(
    world, host, deleted, files, after_survey, monkeypatch
):
    async def repair_and_end_the_grace_period():
        (world.root / "broken").symlink_to("linked")
        await world.db.execute(
            f"""UPDATE {host.events_table} SET created_at = clock_timestamp() - interval '1 h', next_retry_at = NULL,
                    status = 'pending'
                WHERE id = $1""",
            later,
        )

    # However quick the survey is, it has not expired by the second delete.
    monkeypatch.setattr("reconciler.engine.surveys._REUSE", 10**6)
    await host.add_row(world.root / "broken/scan.pdf", 0)
    await policy.set_policy(world.db, {"grace_seconds": 3600})
    await deleted(files[1])
    await world.db.execute(f"UPDATE {host.events_table} SET created_at = created_at - interval '2 h'")
    later = await deleted(files[0])
    after_survey(repair_and_end_the_grace_period)
    await world.drain()
    assert (await world.state(later), [file.exists() for file in files]) == (("succeeded", None), [True, False])


async def test_no_check_passes_over_a_name_with_too_many_rows_and_its_survey_still_keeps_a_linked_file(
    world, host, deleted, files, monkeypatch
):
    monkeypatch.setattr("reconciler.engine.surveys._MET_BYTES", 100)
    check_sharing, asked = Queue.check_sharing, []
    monkeypatch.setattr(Queue, "check_sharing", lambda *given: asked.append(given[-1]) or check_sharing(*given))
    await host.add_row(world.root / "link/scan.pdf", 0)
    for file in files:
        await deleted(file)
    await world.drain()
    assert [file.exists() for file in files] == [True, False]
    assert asked and not any(asked)


async def test_an_event_with_nonsense_for_its_time_is_surveyed_like_any_other(world, deleted, files):
    events = [await deleted(file) for file in files]
    await world.db.execute(f"UPDATE {world.events_table} SET created_at = '-infinity' WHERE id = $1", events[0])
    await world.drain()
    assert [await world.state(event) for event in events] == [("succeeded", None)] * 2
