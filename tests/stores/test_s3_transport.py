"""What the SDK's settings ask of the transport that replaces its own."""

import ssl
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import SecretStr

from reconciler.stores.calls import Timer, always
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.client import S3Client, S3Error


@pytest.mark.slow
async def test_certificates_are_checked_and_a_proxy_is_used(tmp_path, monkeypatch):
    seen = []

    async def answer(request):
        seen.append((request.headers["Host"], await request.read()))
        return web.Response(headers={"ETag": '"1"'})

    async def writes(endpoint):
        client = S3Client(BucketAddress("x", "bucket", "", endpoint), Timer(20), SecretStr("id:secret"))
        try:
            return bool(await client.call("put_object", always, Key="a", Body=b"text"))
        except S3Error:
            return False
        finally:
            await client.close()

    for name in ("AWS_CA_BUNDLE", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    options = ["-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", *options, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    await (secure := RawTestServer(answer)).start_server(ssl=tls)
    async with secure, RawTestServer(answer) as proxy:
        assert not await writes(f"https://127.0.0.1:{secure.port}")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        assert not await writes(f"https://localhost:{secure.port}")
        assert await writes(f"https://127.0.0.1:{secure.port}")
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.port}")
        assert await writes(f"http://127.0.0.1:{secure.port}")
        assert seen == [(f"127.0.0.1:{secure.port}", b"text")] * 2
