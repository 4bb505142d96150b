"""A version that is uploaded while its key is being erased stays."""

import asyncio

import pytest

KEY = "uploads/a.pdf"


def upload_before_listing(proxy, bucket, number):
    """Uploads the key again just before the store answers that listing of its versions."""
    listings = []

    async def rule(request):
        if request.operation == "list_versions" and request.keys == [KEY] and "key-marker" not in request.query:
            listings.append(request)
            if len(listings) == number:
                # Stores round a version's time down.
                await asyncio.sleep(1)
                bucket.client.put_object(Bucket=bucket.name, Key=KEY, Body=b"new")

    proxy.rule = rule


@pytest.mark.slow
@pytest.mark.parametrize(("status", "old", "listing"), [("Enabled", 1, 1), ("Suspended", 1, 1), ("Enabled", 210, 2)])
async def test_a_version_that_is_newer_than_the_check_stays(world, host, deleted, bucket, proxy, status, old, listing):
    bucket.set_versioning(status)
    bucket.put(*[KEY] * old)
    event = await deleted(bucket.url(KEY))
    upload_before_listing(proxy, bucket, listing)
    await world.drain()
    assert await world.state(event) == ("retry_scheduled", "object_too_young")
    assert await world.events("next_retry_at > updated_at + '4 min'") == 1

    await host.add_row(bucket.url(KEY))
    await world.make_due()
    await world.drain()
    assert {name for name in await world.receipt(event) if name.startswith("objects_")} == {"objects_shared"}
    assert bucket.client.get_object(Bucket=bucket.name, Key=KEY)["Body"].read() == b"new"


async def test_a_key_that_appears_after_an_empty_listing_stays(world, deleted, bucket, proxy):
    async def rule(request):
        if request.operation == "head_object" and request.keys == [KEY]:
            await asyncio.sleep(1)
            bucket.put(KEY)

    bucket.set_versioning()
    event = await deleted(bucket.url(KEY))
    proxy.rule = rule
    await world.drain()
    assert (await world.state(event), bucket.keys()) == (("retry_scheduled", "object_too_young"), {KEY})
