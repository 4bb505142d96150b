"""Tries a sample of live locators, which shows a wrong bucket or mount before any delete does."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence

from reconciler.doctor.stores import about
from reconciler.finding import Finding
from reconciler.reasons import Action, Reason
from reconciler.stores.calls import Outage, always, for_each
from reconciler.stores.locators import Locator, Written
from reconciler.stores.store import Store
from reconciler.stores.stores import Stores


async def examine(sample: Sequence[Written] | None, stores: Stores, holders: str) -> AsyncIterator[Finding]:
    if sample is None:
        yield Finding(
            "locators", "skipped", f"The {holders} cannot be read.", "That takes the login of the tables' owner."
        )
        return
    obstacles: Counter[Reason] = Counter()
    by_store: defaultdict[str, list[Locator]] = defaultdict(list)
    for parsed in map(stores.parser.parse, sample):
        if isinstance(parsed, Reason):
            obstacles[parsed] += 1
        elif parsed:
            by_store[parsed.store].append(parsed)

    waiting = sum(count for reason, count in obstacles.items() if reason.action is Action.WAIT)
    counts = {"sampled": len(sample), "refused": obstacles.total() - waiting, "waiting": waiting}
    detail = "Of {sampled} live locators sampled, {refused} would be refused and {waiting} have no store."
    fix = "See each reason below." if obstacles else None
    yield Finding("locators", "warning" if obstacles else "ok", detail.format(**counts), fix, counts)
    for reason, count in obstacles.most_common():
        detail = f"{count} of {len(sample)}: {reason}."
        mostly = obstacles.total() * 2 >= len(sample)
        yield Finding("locators", "problem" if mostly else "warning", detail, reason.remedy, {reason: count})
    for name, locators in by_store.items():
        found: list[Locator] = []
        looked = await _look_for(locators, stores[name], found)
        yield about(stores, name, looked)
        for finding in await stores[name].admin.examine_look_ups(found):
            yield about(stores, name, finding)


async def _look_for(locators: list[Locator], store: Store, found: list[Locator]) -> Finding:
    """Fills in `found`."""
    check = f"objects_{store.name}"

    async def look(locator: Locator) -> None:
        if await store.has(locator, always):
            found.append(locator)

    try:
        await for_each(locators, look)
    except Outage as outage:
        return Finding(check, "problem", f"The store cannot be asked: {outage.reason}.", outage.reason.remedy)
    detail, counts = f"{len(found)} of {len(locators)} found.", {"sampled": len(locators), "found": len(found)}
    if len(found) == len(locators):
        return Finding(check, "ok", detail, None, counts)
    return Finding(
        check, "problem" if len(found) * 2 < len(locators) else "warning", detail, store.admin.missing_fix, counts
    )
