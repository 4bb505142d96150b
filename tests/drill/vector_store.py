"""A real Chroma server. The writer reaches it directly, and the replicas through a proxy that can fail."""

import asyncio
import re
from collections import defaultdict
from contextlib import asynccontextmanager, closing

import httpx
from aiohttp import web

from tests.support.chroma import Chroma, chroma_url
from tests.support.http_proxy import http_proxy

OUTAGES = ("unavailable", "denied", "lost replies", "wrong database")
_PATIENCE_SECONDS = 20


class VectorStore:
    """A *thing* is a collection's name with a record's id, or with an empty one for the collection itself."""

    def __init__(self, chroma, proxy):
        self.settings = {"store_rag_url": chroma.url_through(proxy.url)}
        # One of OUTAGES, or None.
        self.outage = None
        self.calls_failed = 0
        self._chroma, self._proxy = chroma, proxy
        proxy.rule = self._answer

    async def fail(self, outage, seconds):
        """For so long after the first call that meets it, since the replicas do not always have vectors to delete."""
        self.outage, before = outage, self.calls_failed
        try:
            for _ in range(_PATIENCE_SECONDS * 10):
                if self.calls_failed == before:
                    await asyncio.sleep(0.1)
            await asyncio.sleep(seconds)
        finally:
            self.outage = None

    async def add(self, records):
        """Takes the fields of each thing."""
        collections = defaultdict(dict)
        for (collection, id), fields in records.items():
            collections[collection] |= {id: fields} if id else {}
        for collection, each in collections.items():
            try:
                await asyncio.to_thread(self._chroma.add, collection, each)
            except (AssertionError, httpx.TransportError):
                # A replica may be changing the collection, and one refusal must not end a long drill.
                await asyncio.sleep(1)
                await asyncio.to_thread(self._chroma.add, collection, each)

    async def present(self, things):
        wanted = defaultdict(list)
        for collection, id in things:
            wanted[collection].append(id)
        return {thing for name, ids in wanted.items() for thing in await asyncio.to_thread(self._read, name, ids)}

    def everything(self):
        return [thing for name in self._chroma.collections() for thing in self._read(name, None)]

    def _read(self, collection, ids):
        try:
            path = f"/{self._chroma.call('GET', f'/{collection}')['id']}/get"
            found = self._chroma.call("POST", path, {"include": [], "ids": ids and list(set(ids))})["ids"]
        except AssertionError as error:
            # Chroma gives the second reply while it is dropping the collection.
            if not re.search("NotFoundError|Missing metadata segment", str(error)):
                raise
            return []
        return [(collection, id) for id in ["", *found] if ids is None or id in ids]

    async def _answer(self, request):
        self._proxy.requests.clear()
        outage = self.outage
        if outage == "lost replies":
            if request.operation not in ("delete", "drop"):
                return None
            await request.forward()
        self.calls_failed += bool(outage)
        if outage == "wrong database":
            return web.json_response({"error": "NotFoundError", "message": "injected"}, status=404)
        return outage and web.Response(status={"unavailable": 503, "denied": 403, "lost replies": 504}[outage])


@asynccontextmanager
async def vector_store():
    with chroma_url() as url, closing(Chroma(url)) as chroma:
        async with http_proxy(url) as proxy:
            yield VectorStore(chroma, proxy)
