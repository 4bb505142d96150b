"""The configured stores, each of which examines itself."""

from collections.abc import AsyncIterator

from reconciler.finding import Finding
from reconciler.stores.stores import Stores


async def examine(stores: Stores) -> AsyncIterator[Finding]:
    if not stores:
        yield Finding(
            "stores", "problem", "None is configured.", "Set RECONCILER_LOCAL_ROOT, RECONCILER_S3_BUCKET or both."
        )
    for store in stores.values():
        async for finding in store.admin.examine():
            yield finding


async def examine_ages(stores: Stores) -> list[Finding]:
    """For a `min_age`. Call it after the sample has been looked for, which may have shown that look-ups work."""
    return [finding for store in stores.values() for finding in await store.admin.examine_ages()]
