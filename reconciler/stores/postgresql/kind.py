"""`postgresql://user@host/database`, with `?schema=`: the tables of one schema."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reconciler.stores.postgresql.address import DatabaseAddress
from reconciler.stores.postgresql.admin import DatabaseAdmin
from reconciler.stores.postgresql.names import Templates
from reconciler.stores.postgresql.records import TableRecords
from reconciler.stores.postgresql.server import open_server
from reconciler.stores.registry import Context
from reconciler.stores.store import RecordStore

parse_url = DatabaseAddress.parse


@asynccontextmanager
async def open_store(address: DatabaseAddress, context: Context) -> AsyncIterator[RecordStore]:
    password = context.key.get_secret_value() if context.key else address.password
    async with open_server(address, password, context.timer) as server:
        records = TableRecords(server, address.schema, templates := Templates())
        yield RecordStore(address, records, DatabaseAdmin(address, server), records.probe, templates.expect)
