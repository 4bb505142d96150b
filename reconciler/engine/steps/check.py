"""Step 3. Works out which object each locator names, and whether that may go.

An object that a live row names too is kept. The item's rows still go, and its receipt says "shared". The object goes
with the last row that names it.
"""

from collections.abc import Iterable

from reconciler.engine.items import Item
from reconciler.engine.part import Part
from reconciler.engine.sharing import Candidate, Fenced
from reconciler.engine.steps.look import look_up
from reconciler.reasons import Reason
from reconciler.stores.locators import Locator
from reconciler.stores.spellings import undecorated
from reconciler.stores.store import Guessed, Outcome


async def objects_to_delete(part: Part) -> set[Locator]:
    """Notes in the part why the others stay."""
    # A locator can have several readings. Looking them up comes first, to keep the sharing check close to the delete.
    identified = await part.store.objects.identify(set(part.locators.values()), part.permit)
    for item, locator in part.locators.items():
        if isinstance(found := identified[locator], Locator):
            part.objects[item] = found
        elif isinstance(found, Guessed):
            part.objects[item] = found.found
            part.guessed.add(item)
        else:
            part.results[item] = found
    kept, unshared = await check_sharing(part, part.objects.items(), part.keepers)
    part.fates |= kept
    await look_up(part, unshared)
    return unshared - part.fates.keys()


async def other_spellings(part: Part) -> None:
    """An object that is absent counts as missing only if live rows account for its other spellings."""
    misspelled = part.misspelled()
    kept, _ = await check_sharing(part, ((item, found) for item in misspelled for found in misspelled[item].found), {})
    for item, result in misspelled.items():
        # A spelling that has just gone with a row of its own was that row's.
        others = [found for found in result.found if part.fates.get(found) is not Outcome.DELETED]
        answers = {kept.get(found) for found in others}
        bare = {name for reading in part.locators[item].readings for name in undecorated(reading)}
        if Reason.AWAITING_SURVEY in answers:
            part.results[item] = Reason.AWAITING_SURVEY
        elif answers == {Outcome.SHARED} and (same := [found for found in others if found.path in bare]):
            # A fragment or a stray space makes no other name, so this is the row's own object.
            part.objects[item], part.results[item] = same[0], Outcome.SHARED
        else:
            part.results[item] = Outcome.MISSING if answers <= {Outcome.SHARED} else Reason.OBJECT_MISSPELLED


async def check_sharing(
    part: Part, objects: Iterable[tuple[Item, Locator]], keepers: dict[Locator, set[str]]
) -> tuple[dict[Locator, Outcome | Reason], set[Locator]]:
    batch = part.batch
    candidates = [Candidate(item.id, found, item.event) for item, found in objects]
    fenced = Fenced(batch.lease, part.permit, part.events)
    return await batch.worker.sharing.check(part.store, candidates, fenced, keepers)
