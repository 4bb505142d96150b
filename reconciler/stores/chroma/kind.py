"""`chroma+http://host:8000`, with `?tenant=` and `database=`: a database of a Chroma server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reconciler.stores.chroma.server import ChromaServer, read_error
from reconciler.stores.registry import Context
from reconciler.stores.rest.address import RestAddress, parse
from reconciler.stores.rest.client import open_client
from reconciler.stores.rest.store import assemble
from reconciler.stores.store import RecordStore


def parse_url(name: str, url: str) -> RestAddress:
    return parse(name, url, {"tenant": "default_tenant", "database": "default_database"})


@asynccontextmanager
async def open_store(address: RestAddress, context: Context) -> AsyncIterator[RecordStore]:
    async with open_client(address.base, context, "x-chroma-token", read_error) as client:
        yield assemble(address, ChromaServer(client, **address.options), context.setting)
