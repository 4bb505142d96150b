"""An HTTP proxy on loopback in front of S3, for replies and delays that a real store cannot be made to give."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import unquote
from xml.etree import ElementTree

import aiohttp
from aiohttp import web
from yarl import URL

from reconciler.stores.markers import PREFIX

_PER_HOP = {"content-length", "transfer-encoding", "connection", "content-encoding"}


@dataclass
class Request:
    operation: str  # delete_objects, delete_object, head_object, list_versions, get_versioning or other
    keys: list
    headers: dict
    query: dict
    body: bytes
    forward: object  # `await request.forward()` gives the store's own reply; a body may be passed instead

    @property
    def is_probe(self):
        return any(".reconciler-probe-" in key for key in self.keys)

    @property
    def is_for_marker(self):
        return any(PREFIX in key for key in self.keys)


def error(status, code, message="injected"):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return web.Response(status=status, text=body, content_type="application/xml")


class S3Proxy:
    """`rule` is an async function of a Request that returns a reply, or None to let the store answer."""

    def __init__(self, upstream, session):
        self.rule = None
        self.requests = []
        # Those for an owner's marker are kept apart.
        self.marker_requests = []
        self.url = None
        self._upstream = upstream
        self._session = session

    def count(self, operation):
        return sum(request.operation == operation for request in self.requests)

    def hold_deletes(self):
        """Makes deletes of real keys wait. Returns the events (one has arrived, let them go)."""
        arrived, release = asyncio.Event(), asyncio.Event()

        async def rule(request):
            if request.operation.startswith("delete") and not request.is_probe:
                arrived.set()
                await release.wait()

        self.rule = rule
        return arrived, release

    async def handle(self, incoming):
        body = await incoming.read()

        async def forward(body=body):
            url = URL(self._upstream + incoming.rel_url.raw_path_qs, encoded=True)
            headers = {k: v for k, v in incoming.headers.items() if k.lower() not in _PER_HOP}
            async with self._session.request(incoming.method, url, headers=headers, data=body or None) as reply:
                headers = {k: v for k, v in reply.headers.items() if k.lower() not in _PER_HOP}
                return web.Response(status=reply.status, headers=headers, body=await reply.read())

        request = Request(*_classify(incoming, body), dict(incoming.headers), dict(incoming.query), body, forward)
        (self.marker_requests if request.is_for_marker else self.requests).append(request)
        reply = await self.rule(request) if self.rule else None
        return await forward() if reply is None else reply


def _classify(incoming, body):
    key = unquote(incoming.rel_url.raw_path[1:].partition("/")[2])
    if "delete" in incoming.query:
        return "delete_objects", [node.text for node in ElementTree.fromstring(body).iterfind(".//{*}Key")]
    if "versions" in incoming.query:
        return "list_versions", [incoming.query.get("prefix", "")]
    if "versioning" in incoming.query:
        return "get_versioning", []
    return {"DELETE": "delete_object", "HEAD": "head_object"}.get(incoming.method, "other"), [key]


@asynccontextmanager
async def s3_proxy(upstream):
    async with aiohttp.ClientSession(skip_auto_headers=["Content-Type"]) as session:
        proxy = S3Proxy(upstream, session)
        runner = web.ServerRunner(web.Server(proxy.handle, access_log=None), shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        proxy.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield proxy
        finally:
            await runner.cleanup()
