"""An absent key says nothing until the bucket is known to be the right one."""

import pytest
from aiohttp import web

from tests.support.bucket import Bucket
from tests.support.process import until

pytestmark = pytest.mark.slow

WAITING = ("retry_scheduled", "s3_not_trusted")


@pytest.fixture
async def untrusted(world, proxy):
    await world.db.execute("DELETE FROM knowledge_lifecycle.trusted_stores")


@pytest.mark.parametrize("versioned", [False, True])
async def test_bare_keys_wait_in_a_wrong_bucket_and_go_in_the_right_one(world, s3, bucket, versioned):
    wrong = Bucket(s3)
    if versioned:
        wrong.set_versioning()
    bucket.put("uploads/a.pdf")
    events = [await world.deleted("uploads/a.pdf"), await world.deleted("uploads/가.pdf")]
    await world.drain(s3_bucket=wrong.name)
    assert {await world.state(event) for event in events} == {WAITING}
    assert (await world.events("attempt_count = 0"), await world.count("document_chunks")) == (2, 6)

    await world.make_due()
    await world.drain()
    assert (await world.events("status = 'succeeded'"), bucket.keys(), wrong.versions()) == (2, set(), [])


@pytest.mark.parametrize("spelling", ["bare", "url"])
async def test_the_first_object_seen_makes_the_bucket_trusted_for_good(world, bucket, untrusted, spelling):
    bucket.put("uploads/a.pdf")
    await world.deleted("uploads/a.pdf" if spelling == "bare" else bucket.url("uploads/a.pdf"))
    await world.drain()
    event = await world.deleted("uploads/absent.pdf")
    await world.drain()
    assert await world.state(event) == ("succeeded", None)


async def test_another_spelling_is_reported_even_in_an_untrusted_bucket(world, bucket, untrusted):
    bucket.put("uploads/e\u0301.pdf")
    event = await world.deleted("uploads/\u00e9.pdf")
    await world.drain()
    assert await world.state(event) == ("dead_lettered", "object_misspelled")


async def test_adopt_volume_trusts_the_bucket_and_a_running_daemon_notices(world, bucket, untrusted):
    event = await world.deleted("uploads/absent.pdf")
    daemon = world.start(retry_base_seconds=0.2)
    await until(lambda: world.events("safe_reason_code = 's3_not_trusted'"))
    await world.reaches(await world.deleted(bucket.url("uploads/a URL vouches")), "succeeded")
    assert await daemon.metric("reconciler_store_paused", store="s3") == 1
    assert "adopt-volume" in (await world.cli("doctor", local_root=None)).out

    assert (await world.cli("adopt-volume", s3_bucket="no-such-bucket")).code == 1
    assert await world.count("knowledge_lifecycle.trusted_stores") == 0
    assert (await world.cli("adopt-volume", local_root=None)).code == 0
    assert (await world.reaches(event, "succeeded"))["attempt_count"] == 1
    assert bucket.keys() == set()


@pytest.mark.parametrize("status", [403, 501])
async def test_without_look_ups_no_trust_is_needed(world, bucket, proxy, untrusted, status):
    async def rule(request):
        return web.Response(status=status) if request.operation == "head_object" else None

    proxy.rule = rule
    bucket.put("uploads/0.pdf")
    for n in range(20):
        await world.deleted(f"uploads/{n}.pdf", chunks=0)
    await world.drain(batch_size=10)
    assert (await world.events("status = 'succeeded'"), bucket.keys()) == (20, set())
    assert proxy.count("head_object") < 20
