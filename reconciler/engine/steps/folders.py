"""Steps 3 and 4 for prefixes. Page by page, each listed object passes the checks that a single one would.

A prefix is done once a whole pass has shown nothing but what is kept. A round ends after a short time, and the items
that have no result by then go on in their event's next one.
"""

import random
import time
from collections import Counter
from collections.abc import Mapping

from reconciler.engine.items import Item
from reconciler.engine.part import Part
from reconciler.engine.queue import Note
from reconciler.engine.steps import progress
from reconciler.engine.steps.check import check_sharing
from reconciler.engine.steps.look import since_first_seen
from reconciler.engine.walks import Pass, Walk
from reconciler.reasons import Reason
from reconciler.stores.calls import NotPermitted, for_each
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.prefixes import ANY_NAME
from reconciler.stores.spellings import mistaken_prefixes, other_spellings
from reconciler.stores.store import Age, Begun, FolderPage, Outcome, Result

_ROUND_SECONDS = 2
# A wave takes one page of each of so many prefixes, which share so many objects.
_WAVE_PREFIXES = 16
_WAVE_OBJECTS = 1000
# If each of so many passes finds more to remove, the store does not delete or someone still writes there.
_PASSES = 5
# A file system's clock lags by up to one tick.
_TICK_SECONDS = 0.02


async def empty(part: Part) -> None:
    """Notes in the part what has become of each prefix."""
    await for_each(part.locators, lambda item: _identify(part, item))
    kept, uncovered = await check_sharing(part, part.objects.items(), part.keepers)
    part.fates |= kept
    await progress.note_keepers(part)
    items = [item for item, prefix in part.objects.items() if prefix in uncovered]
    noted = await progress.note(part, [Note(item.event, item.id) for item in items])
    await _Round(part, {item: noted[item.id] for item in items if item.id in noted}).run()


async def _identify(part: Part, item: Item) -> None:
    """Of several readings none is chosen, because a replay would go on to delete the next."""
    prefix = part.locators[item]
    readings = [prefix._replace(path=path, others=(), refusal=None) for path in prefix.readings]
    present = await part.store.filled_among(readings if prefix.others or prefix.refusal else (), part.permit)
    if isinstance(present, Reason):
        part.results[item] = present
    elif len(present) > 1:
        part.results[item] = Reason.LOCATOR_AMBIGUOUS
    elif prefix.refusal and not present:
        part.results[item] = prefix.refusal
    else:
        part.objects[item] = (present or readings)[0]


class _Round:
    def __init__(self, part: Part, notes: dict[Item, Note]) -> None:
        self._part = part
        self._notes = notes
        self._walks: dict[Item, Walk] = {}

    async def run(self) -> None:
        part, aside = self._part, self._part.batch.worker.walks
        waiting, until = _in_turns(list(self._notes))[::-1], time.monotonic() + _ROUND_SECONDS
        while (waiting or self._walks) and time.monotonic() < until:
            while waiting and len(self._walks) < _WAVE_PREFIXES:
                item = waiting.pop()
                self._walks[item] = aside.resume(item.id, part.objects[item])
            await self._wave()
        for item, walk in self._walks.items():
            aside.put_aside(item.id, walk)

    async def _wave(self) -> None:
        part, began = self._part, time.monotonic()
        pages = await self._list()
        listed = {item: [part.objects[item].at(entry.path) for entry in page.entries] for item, page in pages.items()}
        pairs = [(item, found) for item in listed for found in listed[item]]
        await self._note_seen(listed)
        keepers: dict[Locator, set[str]] = {}
        kept, unshared = await check_sharing(part, pairs, keepers)
        ages: dict[Locator, Age] = {}
        for item, page in pages.items():
            ages |= zip(listed[item], (entry.age for entry in page.entries), strict=True)
        ages |= await since_first_seen(part, pairs, ages)

        fates: dict[Locator, Result] = dict(kept)
        doomed: dict[Locator, Item] = {}
        for item, found in pairs:
            if found not in unshared:
                continue
            if reason := self._must_wait(self._walks[item].current, ages[found]):
                fates[found] = reason
            else:
                doomed.setdefault(found, item)
        await self._remove({found: item for found, item in doomed.items() if found not in fates}, fates, began)

        ended: dict[Item, Outcome | Reason] = {}
        for item, page in pages.items():
            if any(found not in kept and found not in unshared for found in listed[item]):
                # The item has changed since it was prepared.
                del self._walks[item]
                continue
            if page.obstacle is part.store.not_trusted and Outcome.DELETED in fates.values():
                # Another prefix's object has just vouched for the store.
                page.obstacle, self._walks[item].current.has_removed = None, True
            _take_in(self._walks[item].current, page, {found: fates.get(found) for found in listed[item]}, keepers)
            if page.cursor is None and (result := await self._end_pass(item, page)):
                ended[item] = result
        await self._finish(ended)

    async def _list(self) -> dict[Item, FolderPage]:
        pages: dict[Item, FolderPage] = {}
        folders, size = self._part.store.folders, _WAVE_OBJECTS // len(self._walks)

        async def list_one(item: Item) -> None:
            walk, ours_since = self._walks[item], self._notes[item].began or self._claimed_at
            pages[item] = await folders.page(walk.prefix, walk.current.cursor, size, self._part.permit, ours_since)

        await for_each(self._walks, list_one)
        return pages

    @property
    def _claimed_at(self) -> float:
        """Other items of the batch may have deleted from the same folders."""
        return self._part.batch.began - _TICK_SECONDS

    async def _note_seen(self, listed: Mapping[Item, list[Locator]]) -> None:
        """Before the deletes, after which a crash would leave nothing to see."""
        prefixes = set()
        for item, walk in self._walks.items():
            if not walk.has_seen_an_object and not all(map(_is_folder, listed[item])):
                walk.has_seen_an_object = True
                prefixes.add(walk.prefix)
        if prefixes:
            await self._part.note_seen(prefixes)

    def _must_wait(self, current: Pass, age: Age) -> Reason | None:
        if not isinstance(age, int | float | Begun):
            return age if isinstance(age, Reason) else Reason.OBJECT_FAILED
        lacking = self._part.min_age - (age.seconds if isinstance(age, Begun) else age)
        if lacking <= 0:
            return None
        current.ripe_at = max(current.ripe_at, time.monotonic() + lacking)
        return Reason.OBJECT_TOO_YOUNG

    async def _remove(self, doomed: Mapping[Locator, Item], fates: dict[Locator, Result], listed_at: float) -> None:
        if not doomed:
            return
        part, notes = self._part, self._notes
        # From here on, a folder that has lost an entry may have lost it to us.
        starting = [item for item in set(doomed.values()) if part.min_age and not notes[item].began]
        await self._note({item: notes[item]._replace(began=self._claimed_at) for item in starting})
        # The check may have taken long.
        await part.require_our_store()
        try:
            await part.store.folders.remove(
                doomed.keys(), part.permit, fates, min(listed_at, time.monotonic() - part.min_age)
            )
        finally:
            await self._count(
                Counter((item, fates.get(found)) for found, item in doomed.items() if not _is_folder(found))
            )

    async def _count(self, fates: Counter[tuple[Item, Result | None]]) -> None:
        counted: dict[Item, Note] = {}
        for item, note in ((item, self._notes[item]) for item in self._walks):
            deleted, version_kept = fates[item, Outcome.DELETED], fates[item, Outcome.VERSION_KEPT]
            if deleted or version_kept:
                counted[item] = note._replace(
                    deleted=note.deleted + deleted, version_kept=note.version_kept + version_kept
                )
                self._part.batch.tally.counts += Counter(objects_deleted=deleted, objects_version_kept=version_kept)
        await self._note(counted)

    async def _note(self, notes: Mapping[Item, Note]) -> None:
        if len(await progress.note(self._part, notes.values())) < len(notes):
            raise NotPermitted
        self._notes |= notes

    async def _end_pass(self, item: Item, last: FolderPage) -> Outcome | Reason | None:
        """None if it takes another pass."""
        walk, note = self._walks[item], self._notes[item]
        if walk.current.reason:
            return walk.current.reason
        if walk.current.has_removed:
            walk.current, walk.passes = Pass(), walk.passes + 1
            return Reason.OBJECT_FAILED if walk.passes > _PASSES else None
        if walk.current.kept:
            return Outcome.SHARED
        if note.version_kept or last.hides_versions:
            return Outcome.VERSION_KEPT
        return Outcome.DELETED if note.deleted else await self._explain_absence(item)

    async def _explain_absence(self, item: Item) -> Outcome | Reason:
        """An empty prefix counts as missing only if live rows account for its other spellings."""
        part, prefix = self._part, self._walks[item].prefix
        spellings = (
            prefix._replace(path=path)
            for path in {*other_spellings(prefix.path), *mistaken_prefixes(prefix.path)}
            # Another spelling can lead out of the store.
            if ".." not in path.split("/")
            and isinstance(part.store.address.parse(Declared(path + ANY_NAME, prefix.store)), Locator)
        )
        if isinstance(others := await part.store.filled_among(spellings, part.permit), Reason):
            return others
        kept, _ = await check_sharing(part, ((item, each) for each in others), {})
        answers = (kept.get(each, Reason.OBJECT_MISSPELLED) for each in others)
        return next((answer for answer in answers if isinstance(answer, Reason)), Outcome.MISSING)

    async def _finish(self, results: Mapping[Item, Outcome | Reason]) -> None:
        passes = {item: self._walks.pop(item).current for item in results}
        await self._note(
            {
                item: self._notes[item]._replace(kept=last.kept, keepers=progress.watched(last.keepers))
                for item, last in passes.items()
                if results[item] is Outcome.SHARED
            }
        )
        self._part.results |= results
        for item, last in passes.items():
            if last.ripe_at:
                self._part.batch.ripe_in[item.locator] = max(last.ripe_at - time.monotonic(), 0)


def _take_in(
    current: Pass, page: FolderPage, fates: Mapping[Locator, Result | None], keepers: Mapping[Locator, set[str]]
) -> None:
    current.cursor = page.cursor
    if page.obstacle:
        current.meet(page.obstacle)
    for found, fate in fates.items():
        if isinstance(fate, Reason):
            current.meet(fate)
        elif fate is Outcome.SHARED:
            if not _is_folder(found):
                current.keep(keepers.get(found, set()))
        elif fate is None and not _is_folder(found):
            current.meet(Reason.OBJECT_FAILED)
        elif fate is not None:
            current.has_removed = True


def _is_folder(entry: Locator) -> bool:
    return entry.path.endswith("/")


def _in_turns(items: list[Item]) -> list[Item]:
    """The first item of each event, then the second, and so on, so that large folders hold up no other event."""
    turns, taken = {}, Counter[str]()
    for item in items:
        taken[item.event] += 1
        turns[item] = taken[item.event] + random.random()
    return sorted(items, key=turns.__getitem__)
