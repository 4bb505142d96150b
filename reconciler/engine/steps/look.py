"""The end of step 3. Looks the objects up that may go, if a template named them or their age matters."""

import re
import time
from collections.abc import Iterable, Mapping
from functools import partial

from reconciler.engine.items import Item
from reconciler.engine.part import Part
from reconciler.reasons import Reason
from reconciler.stores.locators import Locator, fingerprint
from reconciler.stores.store import Age, Begun, Undated

# A JSON array or object, which a template renders as its text.
_LIST = re.compile(r'[\[{]\s*".*[\]}]', re.DOTALL)


async def look_up(part: Part, objects: set[Locator]) -> None:
    """Notes in the part which of them are absent, and why some must stay."""
    if not part.min_age and not any(item.rule for item in part.objects):
        return
    ages = dict(await part.store.objects.ages(objects, part.permit))
    for found in objects - ages.keys():
        if _LIST.search(found.path):
            part.fates[found] = Reason.OBJECT_NOT_A_FILE
        else:
            part.absent.add(found)
    # Before the delete, after which a crash would leave nothing to see.
    await part.note_seen({found for found, age in ages.items() if isinstance(age, int | float | Begun)})

    for found, age in (ages | await since_first_seen(part, part.objects.items(), ages)).items():
        if isinstance(age, Undated):
            part.counts_as[found] = age.counts_as
            if age.obstacle and part.min_age:
                part.fates[found] = age.obstacle
        elif isinstance(age, int | float | Begun):
            _wait_if_young(part, found, age.seconds if isinstance(age, Begun) else age)
        else:
            part.fates[found] = age


def _wait_if_young(part: Part, found: Locator, seconds: float) -> None:
    """An object that was just written may belong to a row that has not been committed yet."""
    if part.min_age and seconds < part.min_age:
        part.fates[found] = Reason.OBJECT_TOO_YOUNG
        part.batch.ripe_in[found] = min(part.min_age - seconds, part.min_age)


async def since_first_seen(
    part: Part, objects: Iterable[tuple[Item, Locator]], ages: Mapping[Locator, Age]
) -> dict[Locator, float]:
    """An upload that began after its row's delete may have ended just now, so its age counts from our first look."""
    now = time.monotonic()
    late = {
        found: fingerprint(part.store.address.fingerprint(found.path) + age.stamp)
        for item, found in objects
        if isinstance(age := ages.get(found), Begun) and age.seconds < now - part.batch.first_page(item).requested_at
    }
    if not late or not part.min_age:
        return {}
    ask = partial(part.batch.worker.queue.time_in_sight, list(late.values()), part.min_age)
    return dict(zip(late, await part.batch.lease.retry(ask), strict=True))
