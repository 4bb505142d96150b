"""The sharing check: which of some objects does a live row still name?

The database finds candidates by their locator keys, in one snapshot, and the store decides which of them name an
object. It first asks for every live row with the same file name. If there are too many of those, it asks for the
rows that end with the object's path, or with another path that a survey has found for it, and for the rows that this
survey has not met. If those are too many as well, it reads them in pieces, and then asks for the exact paths. If the
host has prefixes, the same questions also ask for each start of the object's path that could be one.
"""

import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from reconciler.bisection import bisect
from reconciler.engine.covers import covered, paths_to_ask_for
from reconciler.engine.doubt import Doubt
from reconciler.engine.lease import Lease
from reconciler.engine.queue import LiveLocators, Queue
from reconciler.engine.surveys import Survey, Surveys
from reconciler.reasons import Reason
from reconciler.stores.aliases import Aliases
from reconciler.stores.calls import NotPermitted, Permit
from reconciler.stores.endings import forms
from reconciler.stores.keys import KEY_DIGITS, NAME_DIGITS, ending_prefixes, name_prefixes, path_keys
from reconciler.stores.locators import Declared, Locator, Written, as_written
from reconciler.stores.store import Links, Outcome, Store

# One answer holds at most this many bytes of locators, and about this many rows.
_ANSWER_BYTES = 4 << 20
_ANSWER_ROWS = 16_000
# A name that more rows have is looked up by its paths.
_NAMESAKES = 16
_PREFIXES_AT_ONCE = 64


class Fenced(NamedTuple):
    """On whose behalf a check runs."""

    lease: Lease
    permit: Permit
    events: Collection[str]


class Candidate(NamedTuple):
    """A deleted item and its object, which may go unless a live row names it."""

    item: str | None
    found: Locator
    event: str


class _OtherEndings(Exception):
    """The host has a kind of prefix that the question has left out."""


@dataclass
class SharingCheck:
    queue: Queue
    doubt: Doubt
    surveys: Surveys
    # The characters that the host's prefixes ended in at its last answer.
    _endings: str = ""

    async def check(
        self, store: Store, candidates: Sequence[Candidate], fenced: Fenced, keepers: dict[Locator, set[str]]
    ) -> tuple[dict[Locator, Outcome | Reason], set[Locator]]:
        """Returns why some objects stay, and the objects that may go.

        An object is in neither if one of its items has changed since it was prepared. If the host has prefixes,
        `keepers` gets the keys of the live locators that may be keeping each object.
        """
        while True:
            with suppress(_OtherEndings):
                return await self._check(store, candidates, fenced, keepers, self._endings)

    async def _check(
        self,
        store: Store,
        candidates: Sequence[Candidate],
        fenced: Fenced,
        keepers: dict[Locator, set[str]],
        endings: str,
    ) -> tuple[dict[Locator, Outcome | Reason], set[Locator]]:
        kept: dict[Locator, Outcome | Reason] = {}
        unshared: set[Locator] = set()
        cut_short: set[str] = set()
        surveys: dict[str, Survey] = {}
        due_at: dict[str, float] = {}

        async def decide(prefixes: dict[Locator, set[str]], rows: int) -> list[Locator]:
            """Returns the objects for which the answer was incomplete."""
            items = list({item for item, found, _ in candidates if item and found in prefixes})
            asked = set[str]().union(*prefixes.values())
            surveyed = surveys.keys() & {key[:NAME_DIGITS] for key in asked}
            met = {name: hashes for name in surveyed if (hashes := surveys[name].met) is not None}
            live = await self._ask(fenced, items, list(asked), rows, met=met)
            due_at.update((event, time.monotonic() - seconds) for event, seconds in live.overdue.items())
            self._endings = live.endings
            if not set(live.endings) <= set(endings):
                raise _OtherEndings
            changed_items = set(live.changed)
            objects = prefixes.keys() - {found for item, found, _ in candidates if item in changed_items}
            kept.update(
                await self._kept_by(live, store, {found: prefixes[found] for found in objects}, fenced, keepers)
            )
            objects -= kept.keys()
            cut = set(live.cut)
            cut_short.update(cut)
            undecided = [found for found in objects if not cut.isdisjoint(prefixes[found])]
            if live.outdated:
                self.surveys.forget(met)
                kept.update(dict.fromkeys(objects.difference(undecided), Reason.AWAITING_SURVEY))
            else:
                unshared.update(objects.difference(undecided))
            return undecided

        paths = paths_to_ask_for(store, {candidate.found for candidate in candidates}, endings)

        by_name = cache(name_prefixes)
        names = {found: set[str]().union(*map(by_name, paths[found])) for found in paths}
        if not names or not (crowded := await decide(names, _NAMESAKES)):
            return kept, unshared
        common = {path for found in crowded for path in paths[found] if not cut_short.isdisjoint(by_name(path))}
        if store.links:
            surveyed = set[str]().union(*map(by_name, common))
            wanted = {found: names[found] & surveyed for found in crowded}
            needs = [(found, (name, due_at[event])) for _, found, event in candidates for name in wanted.get(found, ())]
            follow = partial(self._follow, store.links, fenced)
            surveys, unmet = await self.surveys.of({need for _, need in needs}, follow)
            too_new = {found for found, need in needs if need in unmet}
            kept.update(dict.fromkeys(too_new, Reason.AWAITING_SURVEY))
        aliases = {survey.aliases for survey in surveys.values()}

        def narrowed(objects: Iterable[Locator], keys_of: Callable[[list[str]], set[str]]) -> dict[Locator, set[str]]:
            """A name that is not common is asked for again as it was, so that one snapshot still clears an object."""

            @cache
            def keys(path: str) -> set[str]:
                if path not in common:
                    return by_name(path)
                return keys_of([path, *(alias for each in aliases for alias in each.of(path))])

            undecided = (found for found in objects if found not in kept and found not in unshared)
            return {found: set[str]().union(*map(keys, paths[found])) for found in undecided}

        by_ending = narrowed(crowded, ending_prefixes)
        if not by_ending or not (crowded := await decide(by_ending, _NAMESAKES)):
            return kept, unshared
        kept |= await self._kept_by_any(store, {found: by_ending[found] for found in crowded}, fenced, keepers)

        async def by_exact_paths(objects: Sequence[Locator]) -> Reason | None:
            """The pieces came from several snapshots, and a row may have moved between them."""
            keys = narrowed(objects, partial(path_keys, bases=store.address.bases))
            rows = max(_ANSWER_ROWS // (len(set().union(*keys.values())) or 1), 1)
            return Reason.SHARING_UNKNOWN if keys and await decide(keys, rows) else None

        unknown = await bisect(crowded, by_exact_paths)
        return kept | unknown, unshared

    async def _kept_by(
        self,
        live: LiveLocators,
        store: Store,
        asked: dict[Locator, set[str]],
        fenced: Fenced,
        keepers: dict[Locator, set[str]],
    ) -> dict[Locator, Outcome | Reason]:
        kept = await covered(store, self.doubt, asked.keys(), _prefixes(live), live.endings, fenced.permit)
        objects = {found for found in asked if not found.is_prefix and kept.get(found) is not Outcome.SHARED}
        shared = await store.objects.named_by(objects, _in_every_form(live), fenced.permit)
        kept |= await self.doubt.keeps(objects - shared, _as_written(live), fenced.permit)
        kept |= dict.fromkeys(shared, Outcome.SHARED)
        if live.keys:
            keepers |= _keys_among(live.keys, {found: asked[found] for found in kept})
        return kept

    async def _kept_by_any(
        self, store: Store, prefixes: dict[Locator, set[str]], fenced: Fenced, keepers: dict[Locator, set[str]]
    ) -> dict[Locator, Outcome | Reason]:
        """Why some objects stay, going by every row under their prefixes."""
        kept: dict[Locator, Outcome | Reason] = {}
        unread: list[str] = []
        async with aclosing(self._read_all(set().union(*prefixes.values()), fenced, unread)) as answers:
            async for live in answers:
                left = {found: prefixes[found] for found in prefixes.keys() - kept.keys()}
                kept |= await self._kept_by(live, store, left, fenced, keepers)
                if len(kept) == len(prefixes):
                    break
        unknown = [found for found in prefixes if any(key.startswith(tuple(prefixes[found])) for key in unread)]
        return dict.fromkeys(unknown, Reason.SHARING_UNKNOWN) | kept

    async def _follow(
        self, links: Links, fenced: Fenced, names: list[str], aliases: Aliases
    ) -> AsyncIterator[LiveLocators]:
        async for live in self._read_all(names, fenced, [], survey=True):
            await links.find_aliases(_in_every_form(live), fenced.permit, aliases)
            yield live

    async def _read_all(
        self, prefixes: Collection[str], fenced: Fenced, unread: list[str], survey: bool = False
    ) -> AsyncGenerator[LiveLocators, None]:
        """Every live row under the prefixes, by narrowing those that hold too many for one answer.

        A whole key that has too many gets an answer to itself. If they do not fit in that, it is added to `unread`.
        """
        pending = list(prefixes)
        while pending:
            some, pending = pending[-_PREFIXES_AT_ONCE:], pending[:-_PREFIXES_AT_ONCE]
            yield (live := await self._ask(fenced, [], some, _ANSWER_ROWS // _PREFIXES_AT_ONCE * 2, survey))
            for prefix in live.cut:
                if len(prefix) < KEY_DIGITS:
                    pending += (f"{prefix}{digit:x}" for digit in range(16))
                else:
                    yield (whole := await self._ask(fenced, [], [prefix], _ANSWER_ROWS, survey))
                    unread += whole.cut

    async def _ask(
        self,
        fenced: Fenced,
        items: list[str],
        prefixes: list[str],
        rows: int,
        survey: bool = False,
        met: Mapping[str, str] | None = None,
    ) -> LiveLocators:
        lease, size = fenced.lease, _ANSWER_BYTES // len(prefixes)
        live = await lease.retry(
            partial(self.queue.check_sharing, lease.fence, fenced.events, items, prefixes, rows, size, survey, met)
        )
        if not live.held:
            raise NotPermitted
        return live


def _as_written(live: LiveLocators) -> set[Written]:
    return set(map(as_written, live.locators, live.stores))


def _prefixes(live: LiveLocators) -> set[Declared]:
    return {Declared(text, store, True) for text, store in live.prefixes}


def _in_every_form(live: LiveLocators) -> set[Written]:
    """A live folder also keeps a file or a link that stands in its place."""
    folders = {Declared(text.rstrip("/"), store) for text, store in live.prefixes}
    return {form for locator in _as_written(live) | folders for form in forms(locator)}


def _keys_among(keys: list[str], asked: dict[Locator, set[str]]) -> dict[Locator, set[str]]:
    """For each object, those of an answer's keys that were asked for on its behalf."""
    by_name: defaultdict[str, list[str]] = defaultdict(list)
    for key in keys:
        by_name[key[:NAME_DIGITS]].append(key)
    return {
        found: {key for start in starts for key in by_name.get(start[:NAME_DIGITS], ()) if key.startswith(start)}
        for found, starts in asked.items()
    }
