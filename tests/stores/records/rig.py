"""Opens a store of vectors as the daemon does, and shortens the calls that tests make."""

from contextlib import asynccontextmanager

from reconciler.settings import Settings
from reconciler.stores.calls import always
from reconciler.stores.records import ID, Selection
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics


@asynccontextmanager
async def opened(url, **settings):
    async with open_stores(Settings(store_rag_url=url, **settings), Metrics(), None) as stores:
        yield stores.records["rag"]


def of(collection="docs", /, **fields):
    """`id` is the record's own."""
    return Selection(collection, tuple(ID if key == "id" else key for key in fields), tuple(fields.values()))


def numbered(*records):
    return dict(enumerate(records, 1))


def ids(*numbers):
    return set(map(str, numbers))


async def delete(store, *selections):
    """The results, in the order of the selections."""
    await store.records.delete(selections, always, results := {})
    assert results.keys() == set(selections)
    return [results[selection] for selection in selections]


async def count(store, *selections):
    counts = await store.records.count(selections, always)
    return [counts[selection] for selection in selections]


async def listed(pages):
    return [each async for page in pages for each in page]
