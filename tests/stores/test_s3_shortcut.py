"""A look-up that skips the SDK's pipeline sends what the SDK sends, and reads a reply as the SDK reads it."""

import asyncio
import sys
from datetime import datetime
from types import SimpleNamespace
from unicodedata import normalize

import pytest
from aiobotocore.awsrequest import AioAWSResponse
from aiobotocore.client import AioBaseClient
from aiobotocore.httpsession import AIOHTTPSession
from botocore.compat import ensure_bytes
from botocore.exceptions import ConnectionClosedError
from prometheus_client import Histogram

from reconciler.stores.s3.client import VERSIONS_PAGE, S3Client, S3Error
from reconciler.stores.store import NotPermitted, always

KEYS = [
    *(f"uploads/a{chr(code)}b{chr(code)}" for code in range(1, 128) if not chr(code).isalnum()),
    *("uploads/보고서 (최종).pdf", normalize("NFD", "uploads/보고서é"), "uploads/😀\u2028\ufffe\x85", "k" * 1024),
    *("a%20b+c", "%2F%25%zz", "a?versionId=1&b=c#d", "a//b", "/a", "//a/", "a/./b", "a/../b", ".", "..", " a "),
    *("{Key+}", "{Bucket}", "files", "url", "https://elsewhere/a"),
]
LISTING = (
    b"<ListVersionsResult><Name>files</Name><EncodingType>url</EncodingType><IsTruncated>false</IsTruncated>"
    b"<Version><Key>a+%%2B%%EA%%B0%%80</Key><%b>1</%b></Version>"
    b"<DeleteMarker><Key>a</Key><VersionId>2</VersionId></DeleteMarker></ListVersionsResult>"
)
FOUND = (200, {"etag": '"1"'}, LISTING % (b"VersionId", b"VersionId"))
OWN = "http://127.0.0.1:1"


class Wire:
    """Stands in for the network, so no request leaves the process."""

    def __init__(self):
        self.sent = []
        self.replies = []
        self.built_by_sdk = 0

    async def send(self, session, request):
        self.sent.append(
            {
                # The session holds the proxies, the CA bundle and the timeouts.
                "session": session,
                "method": request.method,
                "url": request.url,
                "headers": {name: ensure_bytes(value) for name, value in request.headers.items()},
                "body": request.body,
                "stream_output": request.stream_output,
            }
        )
        reply = self.replies.pop(0) if self.replies else FOUND
        if isinstance(reply, Exception):
            raise reply
        status, headers, body = await reply() if callable(reply) else reply

        async def read():
            return b"" if request.method == "HEAD" else body

        return AioAWSResponse(request.url, status, headers, SimpleNamespace(read=read))


@pytest.fixture
def wire(monkeypatch):
    wire, build = Wire(), AioBaseClient._make_api_call

    def count(*arguments):
        wire.built_by_sdk += 1
        return build(*arguments)

    monkeypatch.setattr(AIOHTTPSession, "send", lambda session, request: wire.send(session, request))
    monkeypatch.setattr(AioBaseClient, "_make_api_call", count)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 2))
    monkeypatch.setattr("botocore.auth.formatdate", lambda **_: "Fri, 02 Jan 2026 00:00:00 GMT")
    return wire


@pytest.fixture(params=["head", "listing"])
async def connect(request, wire, monkeypatch, tmp_path):
    """Makes a client, and returns its two ways to the same look-up."""
    clients = []

    def connect(bucket="files", endpoint=OWN, profile="", timeout=60, **environment):
        (tmp_path / "config").write_text(f"[default]\n{profile}\n")
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        for name, value in {"AWS_CONFIG_FILE": str(tmp_path / "config"), **environment}.items():
            monkeypatch.setenv(name, value)
        clients.append(client := S3Client(bucket, endpoint, timeout, Histogram("unused", "", registry=None)))

        async def short(key, permit=always):
            if request.param == "head":
                return dict(await client.head(key, permit))
            return {**await client.list_versions(key, permit), "ResponseMetadata": None}

        async def full(key):
            if request.param == "head":
                return (await client.call("head_object", always, Key=key))["ResponseMetadata"]["HTTPHeaders"]
            page = await client.call("list_object_versions", always, Prefix=key, MaxKeys=VERSIONS_PAGE)
            return {**page, "ResponseMetadata": None}

        return short, full

    yield connect
    for client in clients:
        await client.close()


async def assert_same_requests(wire, short, full, keys):
    for key in keys:
        built = wire.built_by_sdk
        result = await short(key)
        assert wire.built_by_sdk == built
        assert result == await full(key)
        assert wire.sent[-2] == wire.sent[-1]


def slow(**options):
    return pytest.param(options, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "options",
    [
        {"endpoint": f"{OWN}/a%20path/s3/", "AWS_SESSION_TOKEN": "temporary"},
        {"endpoint": None, "AWS_DEFAULT_REGION": "ap-northeast-2"},
        slow(),
        slow(endpoint=None),
        slow(endpoint=None, bucket="files.with.dots"),
        slow(endpoint=None, bucket="arn:aws:s3:eu-west-1:123456789012:accesspoint/files"),
        slow(endpoint=None, AWS_DEFAULT_REGION="cn-north-1"),
        slow(endpoint=None, AWS_USE_FIPS_ENDPOINT="true", AWS_USE_DUALSTACK_ENDPOINT="true"),
        slow(endpoint=None, profile="s3 =\n use_accelerate_endpoint = true"),
        slow(endpoint=None, profile="s3 =\n addressing_style = path"),
        slow(endpoint=None, AWS_ENDPOINT_URL_S3="http://[::1]:1"),
        slow(endpoint="https://store.invalid:443/s3", profile="s3 =\n addressing_style = virtual"),
        slow(endpoint="https://store.invalid", profile="s3 =\n payload_signing_enabled = false", HTTPS_PROXY=OWN),
        slow(endpoint=None, profile="s3 =\n signature_version = s3"),
        slow(AWS_LAMBDA_FUNCTION_NAME="f", _X_AMZN_TRACE_ID="Root=1"),
    ],
    ids=str,
)
async def test_the_request_is_the_sdks_own_for_every_key(wire, connect, options):
    short, full = connect(**options)
    await short("uploads/first")
    await assert_same_requests(wire, short, full, KEYS)


@pytest.mark.slow
@pytest.mark.parametrize("first", ["files", "files/files", "1", "url", "/", "보고서 +%"])
async def test_a_key_that_looks_like_another_part_of_the_url_spoils_no_later_request(wire, connect, first):
    short, full = connect()
    await short(first)
    await short("uploads/a")
    await full("uploads/a")
    assert wire.sent[-2] == wire.sent[-1]


@pytest.mark.slow
async def test_every_request_is_signed_with_the_credentials_of_the_moment(wire, connect, tmp_path):
    (tmp_path / "issue.py").write_text(
        "import datetime, json, uuid\n"
        "soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=5)\n"
        "keys = {name: uuid.uuid4().hex for name in ('AccessKeyId', 'SecretAccessKey', 'SessionToken')}\n"
        "print(json.dumps({'Version': 1, 'Expiration': soon.isoformat(), **keys}))"
    )
    short, _ = connect(profile=f"credential_process = {sys.executable} {tmp_path}/issue.py", AWS_ACCESS_KEY_ID="")
    for _ in range(3):
        await short("uploads/a")
    assert (len({request["headers"]["X-Amz-Security-Token"] for request in wire.sent}), wire.built_by_sdk) == (3, 1)


@pytest.mark.parametrize("earlier", [0, 1])
async def test_a_redirect_to_another_region_is_followed_and_remembered(wire, connect, earlier):
    short, full = connect(endpoint=None, AWS_DEFAULT_REGION="us-west-2")
    wire.replies = [FOUND] * earlier + [(301, {"x-amz-bucket-region": "eu-west-1"}, b"")]
    for _ in range(earlier + 2):
        await short("uploads/a")
    hosts = [request["url"].split("/")[2] for request in wire.sent[earlier:]]
    assert hosts == [f"files.s3.{region}.amazonaws.com" for region in ("us-west-2", "eu-west-1", "eu-west-1")]
    await assert_same_requests(wire, short, full, ["uploads/b c"])


async def test_every_reply_means_what_it_means_to_the_sdk_and_no_request_is_repeated(wire, connect):
    def error(status, code):
        return status, {"x-amz-bucket-region": "us-east-1"}, b"<Error><Code>%b</Code></Error>" % code

    async def outcome(look_up, replies):
        wire.sent, wire.replies = [], replies
        try:
            return await look_up("uploads/a"), len(wire.sent)
        except S3Error as failure:
            return vars(failure), len(wire.sent)

    short, full = connect()
    page = ({"content-type": "text/html"}, b"<html><body>Sign in</body></html>")
    for reply in [
        *((status, *page) for status in (200, 403, 404, 502)),
        *((status, {}, b"") for status in (200, 204, 304, 404, 405, 500)),
        (404, {"x-amz-delete-marker": "true"}, b""),
        (200, {"etag": "1", "x-amz-replication-status": "COMPLETED"}, LISTING % (b"Generation", b"Generation")),
        (200, {}, FOUND[2][:-30]),
        error(200, b"InternalError"),
        error(400, b"ExpiredToken"),
        error(403, b"AccessDenied"),
        error(404, b"NoSuchBucket"),
        error(503, b"SlowDown"),
        ConnectionClosedError(endpoint_url=OWN),
    ]:
        wire.replies = []
        await short("uploads/first")
        assert await outcome(short, [reply, reply]) == await outcome(full, [reply, reply]), reply


async def test_a_look_up_needs_its_permit(wire, connect):
    short, _ = connect()
    await short("uploads/first")
    with pytest.raises(NotPermitted):
        await short("uploads/a", lambda: False)
    assert len(wire.sent) == 1


@pytest.mark.slow
async def test_a_look_up_that_gets_no_reply_times_out(wire, connect):
    short, _ = connect(timeout=3)
    await short("uploads/first")
    wire.replies = [asyncio.Event().wait]
    with pytest.raises(S3Error) as failure:
        await short("uploads/a")
    assert (failure.value.status, wire.built_by_sdk) == (0, 1)
