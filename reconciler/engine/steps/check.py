"""Step 3. Works out which object each locator names, and whether that may go.

An object that a live row names too is kept. The item's rows still go, and its receipt says "shared". The object goes
with the last row that names it.
"""

from collections.abc import Iterable

from reconciler.engine.items import Item
from reconciler.engine.part import Part
from reconciler.engine.sharing import Candidate, Fenced
from reconciler.reasons import Reason
from reconciler.stores.locators import Locator
from reconciler.stores.store import Outcome


async def objects_to_delete(part: Part) -> set[Locator]:
    """Notes in the part why the others stay."""
    # A locator can have several readings. Looking them up comes first, to keep the sharing check close to the delete.
    identified = await part.store.objects.identify(set(part.locators.values()), part.permit)
    for item, locator in part.locators.items():
        if isinstance(found := identified[locator], Locator):
            part.objects[item] = found
        else:
            part.results[item] = found
    kept, unshared = await _check_sharing(part, part.objects.items())
    part.fates |= kept
    part.fates |= await _too_young(part, unshared)
    return unshared - part.fates.keys()


async def other_spellings(part: Part) -> None:
    """An object that is absent counts as missing only if live rows account for its other spellings."""
    misspelled = part.misspelled()
    kept, _ = await _check_sharing(part, ((item, found) for item in misspelled for found in misspelled[item].found))
    for item, result in misspelled.items():
        answers = {kept.get(found) for found in result.found}
        if Reason.AWAITING_SURVEY in answers:
            part.results[item] = Reason.AWAITING_SURVEY
        else:
            part.results[item] = Outcome.MISSING if answers == {Outcome.SHARED} else Reason.OBJECT_MISSPELLED


async def _check_sharing(
    part: Part, objects: Iterable[tuple[Item, Locator]]
) -> tuple[dict[Locator, Outcome | Reason], set[Locator]]:
    batch = part.batch
    candidates = [Candidate(item.id, found, batch.first_page(item).requested_at) for item, found in objects]
    return await batch.worker.sharing.check(part.store, candidates, Fenced(batch.lease, part.permit, part.events))


async def _too_young(part: Part, objects: set[Locator]) -> dict[Locator, Reason]:
    """An object that was just written may belong to a row that has not been committed yet."""
    if not part.min_age:
        return {}
    waiting = {}
    for found, age in (await part.store.objects.ages(objects, part.permit)).items():
        if isinstance(age, Reason):
            waiting[found] = age
        elif age < part.min_age:
            waiting[found] = Reason.OBJECT_TOO_YOUNG
            part.batch.ripe_in[found] = min(part.min_age - age, part.min_age)
    return waiting
