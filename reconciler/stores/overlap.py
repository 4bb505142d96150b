"""Refuses stores that share objects. What a live row names in one would not be kept in the other."""

from collections.abc import Collection
from contextlib import closing
from functools import partial
from itertools import combinations, product

import anyio

from reconciler.errors import UsageError
from reconciler.store_settings import StoreSetting
from reconciler.stores.registry import address_of, kind_of
from reconciler.stores.threads import Threads

# A volume that does not answer in this time is known by its URL alone, so that it keeps no other from starting.
_SECONDS = 3


async def refuse_overlaps(stores: Collection[StoreSetting]) -> None:
    kinds = [store.scheme.kind for store in stores]
    addresses = {store: address_of(store) for store in stores if kinds.count(store.scheme.kind) > 1}
    extents = {
        store: {address.fingerprint("") if store.scheme.has_vectors else _path_of(store.url)}
        for store, address in addresses.items()
    }

    async def look(store: StoreSetting) -> None:
        if extent := getattr(kind_of(store), "extent", None):
            with closing(Threads(1)) as threads, anyio.move_on_after(_SECONDS):
                extents[store].update(await threads.run(partial(extent, addresses[store])))

    async with anyio.create_task_group() as group:
        for store in addresses:
            group.start_soon(look, store)
    for one, other in combinations(extents, 2):
        if any(max(pair).startswith(min(pair)) for pair in product(extents[one], extents[other])):
            raise UsageError(f"{one.setting} and {other.setting} {_explain(one)}")


def _path_of(url: str) -> str:
    return url.partition("?")[0].rstrip("/") + "/"


def _explain(store: StoreSetting) -> str:
    if store.scheme.has_vectors:
        return "name the same store. Declare it once, and use that name in every rule."
    return (
        "overlap. Neither may be or lie within the other, not even through a link or a mount, or in a bucket of the "
        "same name on another server."
    )
