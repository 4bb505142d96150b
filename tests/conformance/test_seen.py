"""What a store or an operator says is checked by a look."""

import re

import pytest
from aiohttp import web

from reconciler.stores.local.address import MARKER

FAILED = ("retry_scheduled", "object_failed")


def confirm_and_do_nothing(proxy):
    async def rule(request):
        if request.operation == "delete_objects":
            named = re.findall(r"<Object>(.*?)</Object>", request.body.decode())
            deleted = "".join(f"<Deleted>{entry}</Deleted>" for entry in named)
            return web.Response(text=f"<DeleteResult>{deleted}</DeleteResult>", content_type="application/xml")

    proxy.rule = rule


@pytest.mark.parametrize("versioned", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_delete_that_the_store_only_confirms_is_no_success(world, deleted, bucket, proxy, versioned):
    if versioned:
        bucket.set_versioning()
    bucket.put(*(keys := [f"uploads/{n}" for n in range(3)]))
    events = [await deleted(bucket.url(key)) for key in keys]
    confirm_and_do_nothing(proxy)
    await world.drain()
    assert {await world.state(event) for event in events} == {FAILED}

    proxy.rule = None
    await world.make_due()
    await world.drain()
    assert (await world.events("status = 'succeeded'"), bucket.versions()) == (3, [])


async def test_a_key_that_is_uploaded_again_before_the_look_up_is_not_deleted_twice(world, deleted, bucket, proxy):
    async def upload_again(request):
        if request.operation == "delete_objects" and request.keys == ["uploads/a"]:
            reply = await request.forward()
            bucket.put("uploads/a")
            proxy.rule = None
            return reply

    bucket.put("uploads/a")
    event = await deleted(bucket.url("uploads/a"))
    proxy.rule = upload_again
    await world.drain()
    assert (await world.state(event), bucket.keys()) == (FAILED, {"uploads/a"})


async def test_an_empty_mount_point_is_adopted_only_with_empty(world, host):
    await host.add_row(world.root / "a.pdf")
    worker = await world.login("worker")
    done = await world.cli("adopt-volume", database_url=worker)
    assert (done.code, "--empty" in done.err, list(world.root.iterdir())) == (1, True, [])
    assert (await world.cli("adopt-volume", "--empty", database_url=worker)).code == 0
    assert (world.root / MARKER).exists()


async def test_one_sampled_object_is_enough_to_adopt_a_store(world, host):
    for locator in (world.root / "a.pdf", world.file(), world.root / "b.pdf"):
        await host.add_row(locator)
    assert (await world.cli("adopt-volume")).code == 0


async def test_another_sites_url_does_not_wait_for_a_bucket(world, deleted):
    events = [await deleted(f"https://{host}/uploads/a.png") for host in ("cdn.example", "files.s3.amazonaws.com")]
    await world.drain()
    states = [await world.state(event) for event in events]
    assert states == [("dead_lettered", "locator_other_host"), ("retry_scheduled", "s3_not_configured")]
