"""A store that lacks a call, or answers it oddly, still has its objects deleted and never yields a false receipt."""

import re

import pytest
from aiohttp import web

from tests.support.s3_cases import deleted_kb, history, keys, per_key
from tests.support.s3_proxy import error

pytestmark = pytest.mark.slow


def xml(text):
    return web.Response(text=text, content_type="application/xml")


def confirm_and_do_nothing(request):
    named = re.findall(r"<Object>(.*?)</Object>", request.body.decode())
    return xml(f"<DeleteResult>{''.join(f'<Deleted>{entry}</Deleted>' for entry in named)}</DeleteResult>")


@pytest.mark.parametrize(
    ("status", "code"), [(400, "InvalidArgument"), (403, "AccessDenied"), (404, "NoSuchKey"), (500, "InternalError")]
)
async def test_single_deletes_replace_a_batch_call_that_is_always_refused(world, bucket, proxy, status, code):
    async def rule(request):
        return error(status, code) if request.operation == "delete_objects" else None

    proxy.rule = rule
    event = await deleted_kb(world, bucket, keys(20))
    await world.drain()
    assert ((await world.receipt(event))["objects_deleted"], bucket.keys()) == (20, set())
    assert proxy.count("delete_objects") == 2


async def test_a_batch_carries_no_checksum_but_md5(world, bucket, proxy):
    await world.deleted("uploads/a.pdf")
    await world.drain()
    (headers,) = [request.headers for request in proxy.requests if request.operation == "delete_objects"]
    assert [name.lower() for name in headers if re.search("checksum|md5", name.lower())] == ["content-md5"]


@pytest.mark.parametrize("case", ["unversioned", "versioned", "no look-ups"])
async def test_deletes_that_the_reply_does_not_name_are_confirmed_otherwise(world, bucket, proxy, case):
    async def rule(request):
        if request.operation == "delete_objects":
            await request.forward()
            return xml("<DeleteResult/>")
        return web.Response(status=403) if (case, request.operation) == ("no look-ups", "head_object") else None

    if case == "versioned":
        bucket.set_versioning()
    proxy.rule = rule
    event = await deleted_kb(world, bucket, keys(3))
    await world.drain()
    assert ((await world.receipt(event))["objects_deleted"], bucket.versions()) == (3, [])


@pytest.mark.parametrize("singles_too", [False, True])
async def test_a_store_that_denies_deletes_of_absent_keys_is_never_stuck(world, bucket, proxy, singles_too):
    async def rule(request):
        denied = set(request.keys) - (bucket.keys() - {"uploads/0002.pdf"})
        if request.operation == "delete_object" and denied and singles_too:
            return error(403, "AccessDenied")
        return await per_key(bucket, dict.fromkeys(denied, "AccessDenied"))(request)

    proxy.rule = rule
    bucket.put(*keys(5)[1:])
    events = [await world.deleted(key) for key in keys(5)]
    await world.drain(batch_size=1, concurrency=2)
    assert (await world.receipt(events[0]))["objects_missing"] == 1
    assert await world.state(events[2]) == ("retry_scheduled", "s3_denied" if singles_too else "object_denied")
    assert (await world.events("status = 'succeeded'"), bucket.keys()) == (4, {"uploads/0002.pdf"})


@pytest.mark.parametrize("status", [400, 403])
async def test_a_store_without_versions_gets_a_plain_delete(world, bucket, proxy, status):
    replies = {"get_versioning": (status, "Refused"), "list_versions": (501, "NotImplemented")}

    async def rule(request):
        return error(*replies[request.operation]) if request.operation in replies else None

    proxy.rule = rule
    bucket.put("uploads/a b.pdf")
    event = await world.deleted(bucket.url("uploads/a b.pdf"))
    await world.drain()
    assert ((await world.receipt(event))["objects_deleted"], bucket.keys()) == (1, set())


@pytest.mark.parametrize(
    ("pattern", "replacement", "goes"),
    [
        (rb"VersionId>", b"Generation>", True),
        (rb"<VersionId>.*?</VersionId>", b"", False),
        (rb"(</?)Version>", rb"\1Contents>", True),
    ],
)
async def test_an_odd_version_listing_ends_in_erasure_or_in_no_success(
    world, bucket, proxy, pattern, replacement, goes
):
    async def rule(request):
        if request.operation == "list_versions":
            return xml(re.sub(pattern, replacement, (await request.forward()).body).decode())

    proxy.rule = rule
    bucket.set_versioning()
    history(bucket, "uploads/a.pdf")
    event = await world.deleted("uploads/a.pdf")
    await world.drain()
    expected = (("succeeded", None), 0) if goes else (("retry_scheduled", "object_failed"), 3)
    assert (await world.state(event), len(bucket.versions())) == expected


def refuses(status, code):
    async def reply(_request):
        return error(status, code)

    return reply


def rewrites(pattern, replacement):
    async def reply(request):
        return xml(re.sub(pattern, replacement, (await request.forward()).body.decode(), flags=re.DOTALL))

    return reply


def says(text):
    return rewrites(r"\A.*\Z", text)


async def refuses_each_key(request):
    errors = "".join(f"<Error><Key>{key}</Key><Code>InvalidArgument</Code></Error>" for key in request.keys)
    return xml(f"<DeleteResult>{errors}</DeleteResult>")


DENIED, MISSING_CALL = refuses(403, "AccessDenied"), refuses(501, "NotImplemented")
NO_VERSIONS = says("<ListVersionsResult><IsTruncated>false</IsTruncated></ListVersionsResult>")
UNVERSIONED = {
    "a batch's reply is no XML": {"delete_objects": says('{"ok": true}')},
    "a batch refuses every key": {"delete_objects": refuses_each_key},
    "a single delete has a body": {"delete_objects": MISSING_CALL, "delete_object": says("<DeleteResult/>")},
    "listing is a bad request": {"get_versioning": DENIED, "list_versions": refuses(400, "InvalidArgument")},
    "listing is always empty": {"get_versioning": DENIED, "list_versions": NO_VERSIONS},
    "versioning has another status": {
        "get_versioning": says("<VersioningConfiguration><Status>Disabled</Status></VersioningConfiguration>"),
        "list_versions": MISSING_CALL,
    },
}
VERSIONED = {
    "versioning is not found": {"get_versioning": refuses(404, "NoSuchConfiguration")},
    "versioning fails": {"get_versioning": refuses(500, "InternalError")},
    "listing omits IsTruncated": {"list_versions": rewrites("<IsTruncated>false</IsTruncated>", "")},
    "listing encodes keys unannounced": {"list_versions": rewrites("<EncodingType>url</EncodingType>", "")},
}


def answer(proxy, replies):
    async def rule(request):
        return await replies[request.operation](request) if request.operation in replies else None

    proxy.rule = rule


@pytest.mark.parametrize("quirk", UNVERSIONED | VERSIONED)
async def test_a_store_with_a_quirk_has_its_objects_erased(world, bucket, proxy, quirk):
    if quirk in VERSIONED:
        bucket.set_versioning()
    answer(proxy, (UNVERSIONED | VERSIONED)[quirk])
    event = await deleted_kb(world, bucket, ["uploads/a b.pdf", "uploads/c.pdf"])
    await world.drain()
    assert (await world.state(event), bucket.versions()) == (("succeeded", None), [])


async def test_an_empty_listing_of_a_key_that_has_versions_is_no_success(world, bucket, proxy):
    bucket.set_versioning()
    answer(proxy, {"list_versions": NO_VERSIONS})
    event = await deleted_kb(world, bucket, keys(1))
    await world.drain()
    assert await world.state(event) == ("retry_scheduled", "object_failed")


async def test_a_bucket_that_goes_away_between_two_requests_is_an_outage(world, bucket, proxy):
    answer(proxy, dict.fromkeys(("delete_objects", "delete_object", "head_object"), refuses(404, "NoSuchBucket")))
    event = await deleted_kb(world, bucket, keys(1))
    await world.drain()
    assert await world.state(event) == ("retry_scheduled", "s3_unavailable")


@pytest.mark.parametrize("versions", [None, "erase", "keep"])
async def test_s3_confirm_catches_a_store_that_only_says_it_deleted(world, bucket, proxy, versions):
    async def rule(request):
        return confirm_and_do_nothing(request) if request.operation == "delete_objects" else None

    if versions:
        bucket.set_versioning()
    proxy.rule = rule
    event = await deleted_kb(world, bucket, keys(2))
    await world.drain(s3_confirm=True, s3_versions=versions)
    assert (await world.state(event), await world.count("documents")) == (("retry_scheduled", "object_failed"), 2)

    proxy.rule = None
    await world.make_due()
    await world.drain(s3_confirm=True, s3_versions=versions)
    assert (await world.state(event), bucket.keys()) == (("succeeded", None), set())


@pytest.mark.parametrize("sees_objects", [True, False])
async def test_s3_confirm_takes_403_for_gone_only_from_a_role_that_sees_objects(world, bucket, proxy, sees_objects):
    async def rule(request):
        if request.operation == "head_object" and not (sees_objects and request.keys[0] in bucket.keys()):  # noqa: SIM118
            return web.Response(status=403)

    proxy.rule = rule
    event = await deleted_kb(world, bucket, keys(2))
    await world.drain(s3_confirm=True)
    assert await world.state(event) == (("succeeded", None) if sees_objects else ("retry_scheduled", "s3_denied"))


@pytest.mark.parametrize(
    ("status", "code", "reason"), [(400, "ExpiredTokenException", "s3_denied"), (501, "Busy", "s3_unavailable")]
)
async def test_a_refused_web_identity_token_is_an_outage(
    world, bucket, proxy, tmp_path, monkeypatch, status, code, reason
):
    async def token_service(request):
        if b"AssumeRoleWithWebIdentity" in request.body:
            reply = xml(f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>")
            reply.set_status(status)
            return reply

    proxy.rule = token_service
    (tmp_path / "token").write_text("expired")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/test")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", proxy.url)
    event = await world.deleted("uploads/a.pdf")
    await world.drain()
    assert (await world.state(event), (await world.event(event))["attempt_count"]) == (("retry_scheduled", reason), 0)
    assert {request.operation for request in proxy.requests} == {"other"}


@pytest.mark.parametrize("sign", ["clock", "replication rules", "replicated object"])
async def test_doctor_names_a_wrong_clock_and_a_replica(world, bucket, proxy, sign):
    async def rule(request):
        if sign == "clock":
            return error(403, "RequestTimeTooSkewed")
        if "replication" in request.query:
            rules = "<ReplicationConfiguration><Rule><Status>Enabled</Status></Rule></ReplicationConfiguration>"
            return xml(rules) if sign == "replication rules" else error(403, "AccessDenied")
        if request.operation == "head_object":
            return web.Response(headers={"ETag": '"1"', "x-amz-replication-status": "COMPLETED"})

    proxy.rule = rule
    await world.document("uploads/a.pdf")
    done = await world.cli("doctor", "--json", s3_versions="keep")
    word, level = ("clock", "problem") if sign == "clock" else ("replica", "warning")
    assert [finding["level"] for finding in done.json["findings"] if word in finding["detail"]] == [level]
