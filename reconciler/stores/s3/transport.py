"""Sends the AWS SDK's requests, and follows no redirect.

The SDK's own transport would take a session token to any host, and its answer for the bucket's. It has no option for
that, but takes another as `http_session_cls`.
"""

import ssl
from typing import Any, Self

import aiohttp
import anyio.to_thread
from aiobotocore.awsrequest import AioAWSResponse
from botocore.httpsession import ProxyConfiguration, get_cert_path
from yarl import URL


class Transport:
    def __init__(
        self,
        *,
        verify: bool | str,
        proxies: dict[str, str] | None,
        timeout: tuple[float, float],
        max_pool_connections: int,
        connector_args: dict[str, Any] | None,
        **_: object,
    ) -> None:
        self._authorities = get_cert_path(verify or True)
        self._proxies = ProxyConfiguration(proxies)
        self._timeout = aiohttp.ClientTimeout(sock_connect=timeout[0], sock_read=timeout[1])
        self._pool = {"limit": max_pool_connections, **(connector_args or {})}
        self._session: aiohttp.ClientSession | None = None

    async def __aenter__(self) -> Self:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        await anyio.to_thread.run_sync(tls.load_verify_locations, self._authorities)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, **self._pool),
            timeout=self._timeout,
            headers={"Accept-Encoding": "identity"},
            skip_auto_headers=["Content-Type"],
            auto_decompress=False,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def send(self, request: Any) -> Any:
        assert self._session
        # aiohttp would close a stream, which the SDK sends again once it has learned the bucket's region.
        body = request.body.read() if hasattr(request.body, "read") else request.body
        reply = await self._session.request(
            request.method,
            URL(request.url, encoded=True),
            headers={name: _text(value) for name, value in request.headers.items()},
            data=body,
            proxy=self._proxies.proxy_url_for(request.url),
            allow_redirects=False,
        )
        headers = {name.lower(): value for name, value in reply.headers.items()}
        response = AioAWSResponse(request.url, reply.status, headers, reply)
        if not request.stream_output:
            await response.content
        return response


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
