"""`qdrant+https://host:6333`: a Qdrant server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reconciler.stores.qdrant.server import QdrantServer, read_error
from reconciler.stores.registry import Context
from reconciler.stores.rest.address import RestAddress, parse
from reconciler.stores.rest.client import open_client
from reconciler.stores.rest.store import assemble
from reconciler.stores.store import RecordStore


def parse_url(name: str, url: str) -> RestAddress:
    return parse(name, url, {})


@asynccontextmanager
async def open_store(address: RestAddress, context: Context) -> AsyncIterator[RecordStore]:
    async with open_client(address.base, context, "api-key", read_error) as client:
        yield assemble(address, QdrantServer(client), context.setting)
