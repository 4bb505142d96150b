import asyncio

import pytest

from reconciler.stores.markers import PREFIX
from tests.support import backups
from tests.support.iam import role
from tests.support.markers import WAITS, take_over
from tests.support.s3_proxy import error


def is_marker(request):
    return any(PREFIX in key and "probe" not in key for key in request.keys)


@pytest.mark.slow
async def test_the_documented_policy_keeps_one_version_of_the_marker_and_uninstall_none(world, bucket):
    bucket.set_versioning()
    for _ in range(3):
        assert (await world.cli("run", "--once", **role(bucket))).code == 0
    assert len(bucket.versions(owners=True)) == 1
    assert "may not be written" not in (await world.cli("doctor", **role(bucket))).out
    assert (await world.cli("uninstall", "--yes", **role(bucket))).code == 0
    assert bucket.versions(owners=True) == []


@pytest.mark.slow
@pytest.mark.parametrize("lacking", ["s3:PutObject", "s3:GetObject"])
async def test_a_role_that_can_keep_no_marker_gets_the_first_test(world, bucket, lacking):
    world.settings |= {"local_root": None, **role(bucket, without=(lacking,))}
    bucket.put("uploads/a.pdf", "uploads/b.pdf")
    kept, event = await world.document("uploads/a.pdf"), await world.deleted("uploads/b.pdf")
    await world.cli("run", "--once")
    await world.receipt(event)
    assert ("first test alone" in (await world.cli("doctor")).out) == (lacking == "s3:PutObject")
    async with backups.staging(world) as copy:
        event = await copy.org.delete_document(kept)
        await copy.cli("run", "--once")
        assert (await copy.state(event), (await copy.cli("adopt-volume")).code) == (WAITS, 1)
    assert (bucket.keys(), bucket.versions(owners=True)) == ({"uploads/a.pdf"}, [])


@pytest.mark.parametrize(
    ("status", "code", "reason"), [(403, "AccessDenied", "s3_denied"), (500, "", "s3_unavailable")]
)
async def test_a_marker_that_cannot_be_read_is_an_outage(world, bucket, proxy, status, code, reason):
    async def refuse(request):
        return error(status, code) if is_marker(request) else None

    proxy.rule = refuse
    bucket.put("uploads/a.pdf")
    event = await world.deleted("uploads/a.pdf")
    await world.drain()
    assert (await world.state(event), bucket.keys()) == (("retry_scheduled", reason), {"uploads/a.pdf"})


@pytest.mark.parametrize("stalled", ["a look-up", "a renewal"])
@pytest.mark.slow
async def test_a_take_over_stops_a_batch_that_is_under_way(world, bucket, proxy, stalled):
    arrived, release = asyncio.Event(), asyncio.Event()

    async def stall(request):
        wanted = request.operation == "head_object" if stalled == "a look-up" else is_marker(request) and request.body
        if wanted:
            arrived.set()
            await release.wait()

    await world.drain()
    bucket.put("uploads/a b.pdf")
    event = await world.deleted(bucket.url("uploads/a b.pdf"))
    async with backups.staging(world) as copy:
        # So that the take-over has no waiting delete to look at.
        await copy.db.execute("UPDATE knowledge_lifecycle.cleanup_deletes SET state = 'started'")
        copy.use_bucket(bucket)
        proxy.rule = stall
        running = asyncio.create_task(world.drain())
        await arrived.wait()
        await take_over(copy)
        release.set()
        await running
        assert (await world.state(event), bucket.keys()) == (WAITS, {"uploads/a b.pdf"})
        assert (await copy.cli("verify")).code == 0
