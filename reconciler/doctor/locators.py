"""Tries a sample of live locators, which shows a wrong bucket or mount before any delete does."""

import uuid
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, cast

from reconciler.doctor.bucket import REPLICATED
from reconciler.doctor.finding import Finding
from reconciler.postgres.connection import Connection
from reconciler.reasons import Action, Reason
from reconciler.stores.breaker import CircuitBreaker
from reconciler.stores.locators import LocalPath, Locator, LocatorParser, S3Key, Written
from reconciler.stores.store import Outage, always, for_each
from reconciler.stores.stores import Stores

if TYPE_CHECKING:
    from reconciler.stores.s3.store import S3Store

_FIXES = {
    LocalPath: "Check that RECONCILER_LOCAL_ROOT is the gateway's volume, and that it is mounted.",
    S3Key: "Check RECONCILER_S3_BUCKET and the endpoint, and allow s3:GetObject on the prefix.",
}


async def draw(connection: Connection, size: int) -> list[str] | None:
    """From a random place in the order of ids. None if this login cannot read the documents."""
    if not await connection.fetchval("SELECT has_table_privilege(to_regclass('public.documents'), 'SELECT')"):
        return None
    live = "SELECT file_path FROM public.documents WHERE file_path <> '' AND status <> 'delete_pending'"
    rows = await connection.fetch(
        f"({live} AND id >= $1 ORDER BY id LIMIT $2) UNION ALL ({live} AND id < $1 ORDER BY id LIMIT $2) LIMIT $2",
        *(uuid.uuid4(), size),
    )
    return [row[0] for row in rows]


async def examine(
    sample: Sequence[Written] | None, places: LocatorParser, stores: Stores, holders: str
) -> AsyncIterator[Finding]:
    if sample is None:
        yield Finding(
            "locators", "skipped", f"The {holders} cannot be read.", "That takes the login of the tables' owner."
        )
        return
    obstacles: Counter[Reason] = Counter()
    by_store: defaultdict[type[Locator], list[Locator]] = defaultdict(list)
    for parsed in map(places.parse, sample):
        if isinstance(parsed, Reason):
            obstacles[parsed] += 1
        elif parsed:
            by_store[type(parsed)].append(parsed)

    waiting = sum(count for reason, count in obstacles.items() if reason.action is Action.WAIT)
    counts = {"sampled": len(sample), "refused": obstacles.total() - waiting, "waiting": waiting}
    detail = "Of {sampled} live locators sampled, {refused} would be refused and {waiting} have no store."
    fix = "See each reason below." if obstacles else None
    yield Finding("locators", "warning" if obstacles else "ok", detail.format(**counts), fix, counts)
    for reason, count in obstacles.most_common():
        detail = f"{count} of {len(sample)}: {reason}."
        mostly = obstacles.total() * 2 >= len(sample)
        yield Finding("locators", "problem" if mostly else "warning", detail, reason.remedy, {reason: count})
    for kind, locators in by_store.items():
        yield await _look_for(locators, stores[kind], _FIXES[kind])
    if S3Key in by_store:
        # The objects show replication to a role that may not read the bucket's rules.
        bucket = cast("S3Store", stores[S3Key].store).bucket
        if bucket.has_shown_replication and not await bucket.is_replicated():
            yield REPLICATED


async def _look_for(locators: list[Locator], breaker: CircuitBreaker, fix: str) -> Finding:
    check = f"objects_{breaker.store.name}"
    found = 0

    async def look(locator: Locator) -> None:
        nonlocal found
        if await breaker.store.exists(locator, always):
            found += 1

    try:
        await for_each(locators, look)
    except Outage as outage:
        return Finding(check, "problem", f"The store cannot be asked: {outage.reason}.", outage.reason.remedy)
    detail, counts = f"{found} of {len(locators)} found.", {"sampled": len(locators), "found": found}
    if found == len(locators):
        return Finding(check, "ok", detail, None, counts)
    return Finding(check, "problem" if found * 2 < len(locators) else "warning", detail, fix, counts)
