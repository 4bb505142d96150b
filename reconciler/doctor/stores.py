"""The configured stores, each of which examines itself."""

from collections.abc import AsyncIterator
from contextlib import suppress

from reconciler.finding import Finding
from reconciler.postgres.connection import DatabaseError
from reconciler.setting_names import SHORT
from reconciler.stores.store import RecordStore
from reconciler.stores.stores import Stores


async def examine(stores: Stores) -> AsyncIterator[Finding]:
    for name, store in stores.every.items():
        async for finding in store.admin.examine():
            yield about(stores, name, finding)
        if isinstance(store, RecordStore):
            # A database that cannot be asked has a finding of its own.
            with suppress(DatabaseError):
                yield about(stores, name, await _trust(store))


async def examine_ages(stores: Stores) -> list[Finding]:
    """For a `min_age`. Call it after the sample has been looked for, which may have shown that look-ups work."""
    return [about(stores, name, each) for name, store in stores.items() for each in await store.admin.examine_ages()]


def about(stores: Stores, name: str, finding: Finding) -> Finding:
    """With the store's name in the check, as in `volume_media`, and its own setting in the fix."""
    is_told = name in SHORT or finding.check.endswith(f"_{name}")
    check = finding.check if is_told else f"{finding.check}_{name}"
    return finding._replace(check=check, fix=finding.fix and stores.advice(name, finding.fix))


async def _trust(store: RecordStore) -> Finding:
    if await store.trust.holds():
        return Finding("trust", "ok", "The store is trusted.")
    detail = "The store is not trusted yet: a delete that finds nothing there will wait."
    fix = (
        "If it holds the application's vectors, run `reconciler adopt-volume`. "
        "If not, correct `RECONCILER_STORE_<NAME>_URL`."
    )
    return Finding("trust", "warning", detail, fix)
