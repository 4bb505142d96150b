"""What the store is sent, and what is made of each kind of reply."""

import asyncio
import base64
import hashlib

import pytest
from aiohttp import web

from tests.support.s3_cases import deleted_kb, keys, per_key
from tests.support.s3_proxy import error

pytestmark = pytest.mark.slow


async def test_an_unversioned_bucket_costs_one_delete_and_one_look_up_a_batch_and_no_listing(world, bucket, proxy):
    await deleted_kb(world, bucket, keys(2500), stored=[])
    await world.drain(batch_size=1000)
    assert sorted(len(request.keys) for request in proxy.requests if request.keys)[-4:] == [1, 500, 1000, 1000]
    assert {request.operation for request in proxy.requests} == {"get_versioning", "delete_objects", "head_object"}
    assert proxy.count("head_object") == 3


@pytest.mark.parametrize(
    ("code", "reason"), [("AccessDenied", "object_denied"), ("InternalError", "object_failed"), (None, "object_failed")]
)
async def test_one_bad_key_in_a_kb_of_thousands_holds_up_only_its_document(world, bucket, proxy, code, reason):
    event = await deleted_kb(world, bucket, keys(2500), stored=keys(5))
    proxy.rule = per_key(bucket, {"uploads/0003.pdf": code})
    await world.drain(batch_size=100)
    assert (await world.state(event), (await world.event(event))["attempt_count"]) == (("retry_scheduled", reason), 1)
    assert await world.db.fetchval("SELECT array_agg(file_path) FROM documents") == ["uploads/0003.pdf"]
    assert bucket.keys() == {"uploads/0003.pdf"}

    proxy.rule = None
    await world.make_due()
    await world.drain()
    assert await world.receipt(event) == {"documents_deleted": 2500, "objects_deleted": 2500}


async def test_no_such_key_is_gone_and_no_such_bucket_is_an_outage(world, bucket, proxy):
    proxy.rule = per_key(bucket, {"uploads/a.pdf": "NoSuchKey"})
    event = await world.deleted("uploads/a.pdf")
    await world.drain()
    assert (await world.receipt(event))["objects_missing"] == 1

    proxy.rule = None
    event = await world.deleted("uploads/a.pdf")
    await world.drain(s3_bucket="no-such-bucket")
    assert await world.state(event) == ("retry_scheduled", "s3_unavailable")


@pytest.mark.parametrize("body", ["", "<DeleteResult/>", "<html>Sign in", "<Error><Code>InternalError</Code></Error>"])
@pytest.mark.parametrize("operation", ["delete_objects", "list_versions"])
async def test_an_empty_or_foreign_200_confirms_nothing(world, bucket, proxy, body, operation):
    if operation == "list_versions":
        bucket.set_versioning()
    event = await deleted_kb(world, bucket, keys(2))

    async def rule(request):
        return web.Response(text=body) if request.operation == operation else None

    proxy.rule = rule
    await world.drain()
    assert (await world.state(event), await world.count("documents")) == (("retry_scheduled", "s3_unavailable"), 2)


@pytest.mark.parametrize(
    ("operation", "status"),
    [("delete_object", 200), ("get_versioning", 200), ("head_object", 200), ("head_object", 404), ("head_object", 502)],
)
async def test_a_proxys_page_is_an_outage_and_no_answer(world, bucket, proxy, operation, status):
    bucket.put("uploads/a b.pdf")
    event = await world.deleted(bucket.url("uploads/a b.pdf"))

    async def rule(request):
        if request.operation == operation:
            return web.Response(status=status, text="<html>Maintenance</html>", content_type="text/html")
        return error(501, "NotImplemented") if request.operation == "delete_objects" else None

    proxy.rule = rule
    await world.drain()
    assert (await world.state(event), len(bucket.keys())) == (("retry_scheduled", "s3_unavailable"), 1)


async def test_throttling_is_answered_with_a_pause_not_with_more_requests(world, bucket, proxy):
    event = await deleted_kb(world, bucket, keys(200), stored=[])

    async def rule(request):
        return error(503, "SlowDown") if request.keys and not (request.is_probe or request.is_for_marker) else None

    proxy.rule = rule
    await world.drain()
    assert (await world.state(event), proxy.count("delete_objects")) == (("retry_scheduled", "s3_unavailable"), 1)


async def test_an_empty_page_that_is_not_the_last_is_followed(world, bucket, proxy):
    bucket.set_versioning()
    await deleted_kb(world, bucket, keys(1))

    async def rule(request):
        if request.operation == "list_versions" and "key-marker" not in request.query:
            page = "<IsTruncated>true</IsTruncated><NextKeyMarker>uploads/0000.pdf</NextKeyMarker>"
            return web.Response(text=f"<ListVersionsResult>{page}</ListVersionsResult>")
        if request.operation == "list_versions":
            (version,) = bucket.client.list_object_versions(Bucket=bucket.name, Prefix="uploads/0")["Versions"]
            item = f"<Version><Key>{version['Key']}</Key><VersionId>{version['VersionId']}</VersionId></Version>"
            return web.Response(text=f"<ListVersionsResult><IsTruncated>false</IsTruncated>{item}</ListVersionsResult>")

    proxy.rule = rule
    await world.drain()
    assert bucket.versions() == []


async def test_batches_that_always_time_out_shrink_until_the_backlog_drains(world, bucket, proxy):
    event = await deleted_kb(world, bucket, keys(2000), stored=keys(20))

    async def rule(request):
        if len(request.keys) > 250:
            await asyncio.Event().wait()

    proxy.rule = rule
    await world.drain(batch_size=1000, storage_timeout_seconds=3)
    assert ((await world.receipt(event))["objects_deleted"], bucket.keys()) == (2000, set())


async def test_a_key_that_fails_its_whole_request_is_singled_out(world, bucket, proxy):
    event = await deleted_kb(world, bucket, keys(20))

    async def rule(request):
        return error(500, "InternalError") if "uploads/0007.pdf" in request.keys else None

    proxy.rule = rule
    await world.drain()
    assert (await world.state(event), bucket.keys()) == (("retry_scheduled", "object_failed"), {"uploads/0007.pdf"})


@pytest.mark.parametrize("quirk", ["demands Content-MD5", 501, 405])
async def test_stores_that_demand_md5_or_lack_the_batch_call(world, bucket, proxy, quirk):
    event = await deleted_kb(world, bucket, keys(20))

    async def rule(request):
        if request.operation != "delete_objects":
            return None
        if isinstance(quirk, int):
            return error(quirk, "NotImplemented" if quirk == 501 else "MethodNotAllowed")
        if request.headers.get("Content-MD5") != base64.b64encode(hashlib.md5(request.body).digest()).decode():
            return error(400, "MissingContentMD5")

    proxy.rule = rule
    await world.drain()
    assert ((await world.receipt(event))["objects_deleted"], bucket.keys()) == (20, set())


async def test_keys_that_xml_cannot_carry_go_one_by_one(world, bucket, proxy):
    odd = ["uploads/a\x10b.pdf", "uploads/a\rb.pdf"]
    event = await deleted_kb(world, bucket, odd + keys(998), stored=odd + keys(20))
    await world.drain(batch_size=1000)
    assert ((await world.receipt(event))["objects_deleted"], bucket.keys()) == (1000, set())
    assert (proxy.count("delete_objects"), proxy.count("delete_object")) == (1, 2)


@pytest.mark.parametrize("lasting", [True, False])
async def test_a_403_to_a_look_up_counts_as_absent_only_if_it_lasts(world, bucket, proxy, lasting):
    bucket.put("uploads/a b.pdf" if lasting else "uploads/a%20b.pdf")
    event = await world.deleted(bucket.url("uploads/a b.pdf"))

    async def rule(request):
        if request.operation == "head_object" and (lasting or proxy.count("head_object") == 1):
            return web.Response(status=403)

    proxy.rule = rule
    await world.drain()
    assert ((await world.receipt(event))["objects_deleted"], bucket.keys()) == (1, set())


async def test_a_name_that_is_too_long_for_the_store_only_when_encoded_goes(world, bucket):
    key = f"uploads/{'보고서' * 15}.pdf"
    bucket.put(key)
    event = await world.deleted(bucket.url(key))
    await world.drain()
    assert ((await world.receipt(event))["objects_deleted"], bucket.keys()) == (1, set())
