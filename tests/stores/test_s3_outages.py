import asyncio

import pytest

from tests.support.process import until
from tests.support.s3_proxy import error
from tests.support.servers import ACCESS_KEY, SECRET_KEY

pytestmark = pytest.mark.slow

QUICK = {"retry_base_seconds": 0.05, "retry_max_seconds": 0.2}


@pytest.mark.parametrize(
    ("status", "code", "only", "reason"),
    [
        (503, "SlowDown", "", "s3_unavailable"),
        (403, "AccessDenied", "", "s3_denied"),
        (403, "AccessDenied", "delete", "s3_denied"),
        (400, "ExpiredToken", "", "s3_denied"),
    ],
)
async def test_an_outage_spends_no_attempt_and_ends_without_a_restart(world, bucket, proxy, status, code, only, reason):
    async def fail(request):
        return error(status, code) if request.operation.startswith(only) else None

    proxy.rule = fail
    bucket.put("uploads/a.pdf")
    event = await world.deleted("uploads/a.pdf")
    daemon = world.start(**QUICK)
    await until(lambda: world.events("(safe_metadata -> 'waits')::int > 6 AND attempt_count = 0"))
    assert (await world.state(event))[1] == reason
    await world.reaches(await world.deleted(world.file()), "succeeded")
    assert await daemon.metric("reconciler_store_paused", store="s3") == 1

    proxy.rule = None
    assert (await world.reaches(event, "succeeded"))["attempt_count"] == 1
    assert (bucket.keys(), len(daemon.lines("store_paused"))) == (set(), 1)


async def test_a_paused_store_is_only_probed_and_its_events_are_called_back(world, bucket, proxy):
    async def fail(_request):
        return error(503, "ServiceUnavailable")

    proxy.rule = fail
    first = await world.deleted("uploads/first.pdf")
    daemon = world.start(batch_size=2, retry_base_seconds=0.5)
    await world.reaches(first, "retry_scheduled")
    # Events that have waited often are next due in minutes.
    async with world.db.transaction():
        for n in range(20):
            await world.deleted(f"uploads/{n}.pdf")
        await world.db.execute("""UPDATE knowledge_ingestion_outbox SET safe_metadata = '{"waits": 20}'""")
    await until(lambda: world.all_events("safe_metadata = '{\"waits\": 21}'"))
    assert await world.events("next_retry_at > now() + interval '5 minutes'") == 21
    assert all(request.is_probe or not request.keys for request in proxy.requests)

    proxy.rule = None
    await until(lambda: world.all_events("status = 'succeeded'"))
    assert daemon.lines("store_resumed")


async def test_credentials_that_are_rotated_are_picked_up(world, bucket, tmp_path):
    file = tmp_path / "credentials"
    file.write_text(f"[default]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = expired\n")
    event = await world.deleted("uploads/a.pdf")
    world.start(AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None, AWS_SHARED_CREDENTIALS_FILE=file, **QUICK)
    await until(lambda: world.events("safe_reason_code = 's3_denied'"))
    file.write_text(file.read_text().replace("expired", SECRET_KEY))
    assert (await world.reaches(event, "succeeded"))["attempt_count"] == 1


async def test_requests_go_through_the_proxy_of_the_environment(world, bucket, proxy):
    bucket.put("uploads/a.pdf")
    await world.deleted("uploads/a.pdf")
    # Nothing listens at the endpoint, so only the proxy can reach the store.
    done = await world.cli("run", "--once", s3_endpoint_url="http://127.0.0.1:1", HTTP_PROXY=proxy.url)
    assert (done.code, bucket.keys()) == (0, set())


async def test_s3_that_hangs_stops_neither_the_volume_nor_the_probes_nor_shutdown(world, bucket, proxy):
    async def hang(_request):
        await asyncio.Event().wait()

    proxy.rule = hang
    for n in range(20):
        await world.deleted(f"uploads/{n}.pdf")
    local = await world.deleted(world.file())
    daemon = world.start(batch_size=2, shutdown_seconds=0.2, storage_timeout_seconds=12)
    await world.reaches(local, "succeeded")
    assert not daemon.lines("store_paused"), "the volume had to wait until S3 timed out"
    assert await daemon.answers("/healthz")
    assert await daemon.stop() == 0
    assert await world.events("status IN ('pending', 'retry_scheduled') AND attempt_count = 0") == 20
