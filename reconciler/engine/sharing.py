"""The sharing check: which of some objects does a live row still name?

The database finds candidates by their locator keys, in one snapshot, and the store decides which of them name an
object. It first asks for every live row with the same file name. If there are too many of those, it asks for the
rows that end with the object's path, or with another path that a link gives it. If those are too many as well, it reads
them in pieces, and then asks for the exact paths.
"""

import time
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import anyio

from reconciler.bisection import bisect
from reconciler.engine.doubt import Doubt
from reconciler.engine.lease import Lease
from reconciler.engine.queue import LiveLocators, Queue
from reconciler.reasons import Reason
from reconciler.stores.aliases import Aliases
from reconciler.stores.calls import NotPermitted, Permit
from reconciler.stores.endings import forms
from reconciler.stores.keys import KEY_DIGITS, NAME_DIGITS, ending_prefixes, name_prefixes, path_keys
from reconciler.stores.locators import Locator, Written, as_written
from reconciler.stores.store import Links, Outcome, Store

# One answer holds at most this many bytes of locators, and about this many rows.
_ANSWER_BYTES = 4 << 20
_ANSWER_ROWS = 16_000
# A name that more rows have is looked up by its paths.
_NAMESAKES = 16
_PREFIXES_AT_ONCE = 64
# The longest path that the host can open.
_PATH_MAX = 4096
# A survey serves for this many times as long as it took, so surveys take a small share of the time at any size.
_SURVEY_REUSE = 20
_SURVEY_REUSE_SECONDS = 300


class Fenced(NamedTuple):
    """On whose behalf a check runs."""

    lease: Lease
    permit: Permit
    events: Collection[str]


class Candidate(NamedTuple):
    """A deleted item and its object, which may go unless a live row names it."""

    item: str | None
    found: Locator
    requested_at: float


class _Survey(NamedTuple):
    began: float
    expires: float
    # The names of so many rows that they are not surveyed again until this expires, so newer deletes wait for that.
    resting: set[str]
    aliases: Aliases


@dataclass
class SharingCheck:
    queue: Queue
    doubt: Doubt
    # A single run waits for no retry, so it repeats a survey whenever a delete needs one.
    may_rest: bool
    _surveys: dict[str, _Survey] = field(default_factory=dict)
    _surveying: anyio.Lock = field(default_factory=anyio.Lock)

    async def check(
        self, store: Store, candidates: Sequence[Candidate], fenced: Fenced
    ) -> tuple[dict[Locator, Outcome | Reason], set[Locator]]:
        """Returns why some objects stay, and the objects that may go.

        An object is in neither if one of its items has changed since it was prepared.
        """
        kept: dict[Locator, Outcome | Reason] = {}
        unshared: set[Locator] = set()

        async def decide(prefixes: dict[Locator, set[str]], rows: int) -> list[Locator]:
            """Returns the objects for which the answer was incomplete."""
            items = [item for item, found, _ in candidates if item and found in prefixes]
            live = await self._ask(fenced, items, list(set().union(*prefixes.values())), rows)
            changed_items = set(live.changed)
            objects = prefixes.keys() - {found for item, found, _ in candidates if item in changed_items}
            kept.update(await self._kept_by(live, store, objects, fenced))
            objects -= kept.keys()
            cut = set(live.cut)
            undecided = [found for found in objects if not cut.isdisjoint(prefixes[found])]
            unshared.update(objects.difference(undecided))
            return undecided

        names = {candidate.found: name_prefixes(candidate.found.path) for candidate in candidates}
        if not names or not (crowded := await decide(names, _NAMESAKES)):
            return kept, unshared
        aliases: set[Aliases] = set()
        if store.links:
            aliases, too_new = await self._aliases(
                store.links, candidates, {found: names[found] for found in crowded}, fenced
            )
            kept.update(dict.fromkeys(too_new, Reason.AWAITING_SURVEY))

        paths = {
            found: [found.path, *(alias for each in aliases for alias in each.of(found.path))]
            for found in crowded
            if found not in kept
        }
        endings = {found: ending_prefixes(paths[found]) for found in paths}
        if not endings or not (crowded := await decide(endings, _NAMESAKES)):
            return kept, unshared
        kept |= await self._kept_by_any(store, {found: endings[found] for found in crowded}, fenced)

        async def by_exact_paths(objects: Sequence[Locator]) -> Reason | None:
            """The pieces came from several snapshots, and a row may have moved between them."""
            keys = {
                found: path_keys(paths[found], store.address.bases)
                for found in objects
                if found not in kept and found not in unshared
            }
            rows = max(_ANSWER_ROWS // (sum(map(len, keys.values())) or 1), 1)
            return Reason.SHARING_UNKNOWN if keys and await decide(keys, rows) else None

        unknown = await bisect(crowded, by_exact_paths)
        return kept | unknown, unshared

    async def _kept_by(
        self, live: LiveLocators, store: Store, objects: set[Locator], fenced: Fenced
    ) -> dict[Locator, Outcome | Reason]:
        shared = await store.objects.named_by(objects, _in_every_form(live), fenced.permit)
        doubtful = await self.doubt.keeps(objects - shared, _as_written(live), fenced.permit)
        return doubtful | dict.fromkeys(shared, Outcome.SHARED)

    async def _kept_by_any(
        self, store: Store, prefixes: dict[Locator, set[str]], fenced: Fenced
    ) -> dict[Locator, Outcome | Reason]:
        """Why some objects stay, going by every row under their prefixes."""
        kept: dict[Locator, Outcome | Reason] = {}
        unread: list[str] = []
        async with aclosing(self._read_all(set().union(*prefixes.values()), fenced, unread)) as answers:
            async for live in answers:
                kept |= await self._kept_by(live, store, prefixes.keys() - kept.keys(), fenced)
                if len(kept) == len(prefixes):
                    break
        unknown = [found for found in prefixes if any(key.startswith(tuple(prefixes[found])) for key in unread)]
        return dict.fromkeys(unknown, Reason.SHARING_UNKNOWN) | kept

    async def _aliases(
        self, links: Links, candidates: Sequence[Candidate], names: dict[Locator, set[str]], fenced: Fenced
    ) -> tuple[set[Aliases], set[Locator]]:
        """The other paths by which live rows of these names reach files, and the objects that must wait.

        A survey speaks only for the deletes that were requested before it began.
        """
        needs = [(name, candidate) for candidate in candidates for name in names.get(candidate.found, ())]
        async with self._surveying:
            now = time.monotonic()
            surveys = self._surveys = {name: each for name, each in self._surveys.items() if each.expires > now}
            if due := {
                name
                for name, candidate in needs
                if name not in surveys
                or (surveys[name].began < candidate.requested_at and name not in surveys[name].resting)
            }:
                surveys.update(dict.fromkeys(due, await self._survey(links, list(due), fenced)))
            too_new = {
                candidate.found
                for name, candidate in needs
                if name not in due and surveys[name].began < candidate.requested_at
            }
            return {surveys[name].aliases for name, _ in needs}, too_new

    async def _survey(self, links: Links, prefixes: list[str], fenced: Fenced) -> _Survey:
        began, aliases, large = time.monotonic(), Aliases(), set[str]()
        async for live in self._read_all(prefixes, fenced, [], _PATH_MAX):
            await links.find_aliases(_in_every_form(live), fenced.permit, aliases)
            # Even a sixteenth of such a name's rows is too much for one answer.
            large.update(prefix[:NAME_DIGITS] for prefix in live.cut if len(prefix) > NAME_DIGITS)
        ended = time.monotonic()
        expires = ended + min((ended - began) * _SURVEY_REUSE, _SURVEY_REUSE_SECONDS)
        return _Survey(began, expires, large if self.may_rest else set(), aliases)

    async def _read_all(
        self, prefixes: Collection[str], fenced: Fenced, unread: list[str], longest: int | None = None
    ) -> AsyncGenerator[LiveLocators, None]:
        """Every live row under the prefixes, by narrowing those that hold too many for one answer.

        A whole key that has too many gets an answer to itself. If they do not fit in that, it is added to `unread`.
        """
        pending = list(prefixes)
        while pending:
            some, pending = pending[-_PREFIXES_AT_ONCE:], pending[:-_PREFIXES_AT_ONCE]
            yield (live := await self._ask(fenced, [], some, _ANSWER_ROWS // _PREFIXES_AT_ONCE * 2, longest))
            for prefix in live.cut:
                if len(prefix) < KEY_DIGITS:
                    pending += (f"{prefix}{digit:x}" for digit in range(16))
                else:
                    yield (whole := await self._ask(fenced, [], [prefix], _ANSWER_ROWS, longest))
                    unread += whole.cut

    async def _ask(
        self, fenced: Fenced, items: list[str], prefixes: list[str], rows: int, longest: int | None = None
    ) -> LiveLocators:
        size = _ANSWER_BYTES // len(prefixes)
        live = await fenced.lease.retry(
            partial(self.queue.check_sharing, fenced.lease.fence, fenced.events, items, prefixes, rows, size, longest)
        )
        if not live.held:
            raise NotPermitted
        return live


def _as_written(live: LiveLocators) -> set[Written]:
    return set(map(as_written, live.locators, live.stores))


def _in_every_form(live: LiveLocators) -> set[Written]:
    return {form for locator in _as_written(live) for form in forms(locator)}
