"""Which objects do live prefixes cover? An object's *covers* are the starts of its path that a prefix could be."""

from collections.abc import Collection

from reconciler.engine.doubt import Doubt
from reconciler.reasons import Reason
from reconciler.stores.calls import Permit
from reconciler.stores.endings import ended_with
from reconciler.stores.locators import Declared, Locator, Written
from reconciler.stores.prefixes import ANY_NAME, covers_of, from_above, inside, tops
from reconciler.stores.store import Outcome, Store


def paths_to_ask_for(store: Store, objects: Collection[Locator], endings: str) -> dict[Locator, set[str]]:
    """For each object, the paths that the locator of a row which keeps it can have."""
    if not endings:
        return {found: {found.path} for found in objects}
    above = tops(store.address.bases, endings)
    return {found: {found.path, *covers_of(found.path, endings), *above} for found in objects}


async def covered(
    store: Store, doubt: Doubt, objects: Collection[Locator], live: Collection[Declared], endings: str, permit: Permit
) -> dict[Locator, Outcome | Reason]:
    """Why some of the objects stay for these live prefixes."""
    if not live or not objects:
        return {}
    covers = {found: [found.at(cut + ANY_NAME) for cut in covers_of(found.path, endings)] for found in objects}
    every, root = set[Locator]().union(*covers.values()), Locator(store.name, ANY_NAME)
    origins: dict[Written, Declared] = {locator: prefix for prefix in live for locator in inside(prefix)}
    above = {locator for prefix in live for locator in from_above(prefix, store.address.bases, endings)}
    named = await store.objects.named_by(every | {root}, origins.keys() | above, permit)
    if root in named:
        return dict.fromkeys(objects, Outcome.SHARED)

    matches = ended_with(every - named, origins)
    doubtful = await doubt.judge({cover: {origins[each] for each in matches[cover]} for cover in matches}, permit)
    why = doubtful | dict.fromkeys(named, Outcome.SHARED)
    return {found: why[cover] for found in objects for cover in covers[found] if cover in why}
