"""An HTTP proxy on loopback in front of a store of vectors, for replies and delays that it cannot be made to give."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL


@dataclass
class Request:
    method: str
    path: str  # as it was sent, with its query
    headers: dict
    body: object
    forward: object  # `await request.forward()` gives the store's own reply

    @property
    def operation(self):
        """read, delete, drop or other"""
        last = self.path.partition("?")[0].rpartition("/")[2]
        posted = {"get": "read", "scroll": "read", "delete": "delete"}.get(last, "other")
        return {"DELETE": "drop", "POST": posted}.get(self.method, "other")


class HttpProxy:
    """`rule` is an async function of a Request that returns a reply, or None to let the store answer."""

    def __init__(self, upstream, session):
        self.rule = None
        self.requests = []
        self.url = None
        self._upstream = upstream
        self._session = session

    def count(self, operation):
        return sum(request.operation == operation for request in self.requests)

    async def handle(self, incoming):
        content, path = await incoming.content.read(), incoming.rel_url.raw_path_qs
        headers = {name.lower(): value for name, value in incoming.headers.items()}

        async def forward():
            url = URL(self._upstream + path, encoded=True)
            async with self._session.request(incoming.method, url, headers=headers, data=content or None) as reply:
                return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

        request = Request(incoming.method, path, headers, json.loads(content or "null"), forward)
        self.requests.append(request)
        reply = await self.rule(request) if self.rule else None
        return await forward() if reply is None else reply


@asynccontextmanager
async def http_proxy(upstream):
    async with aiohttp.ClientSession() as session:
        proxy = HttpProxy(upstream, session)
        runner = web.ServerRunner(web.Server(proxy.handle, access_log=None), shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        proxy.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield proxy
        finally:
            await runner.cleanup()
