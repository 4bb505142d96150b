"""Surveys: through which links do the many rows of one file name reach their files?

No key tells where a link leads, so a survey reads all rows of the name and follows each one's path. It keeps a hash of
each locator, by which a later check has the database pick out the rows that the survey has not met.
"""

import time
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio

from reconciler.engine.queue import LiveLocators
from reconciler.stores.aliases import Aliases
from reconciler.stores.keys import KEY_DIGITS, NAME_DIGITS

# A survey serves for this many times as long as it took, so surveys take a small share of the time at any size.
_REUSE = 20
_REUSE_SECONDS = 300
# The hashes of about 200,000 rows, for all names together. This bounds a check, which passes over those rows.
_MET_BYTES = 4_000_000

# Reads every row of some names, and adds the paths that run through links to the aliases.
Follow = Callable[[list[str], Aliases], AsyncIterator[LiveLocators]]


class Survey(NamedTuple):
    """Of one name. Those that were made together share their aliases."""

    began: float
    expires: float
    # The name has so many rows that it is not surveyed again until this expires, so newer deletes wait for that.
    rests: bool
    aliases: Aliases
    # The hashes of the locators that it has followed, as check_sharing() takes them. None if they had no room,
    # and checks then go by its aliases alone.
    met: str | None


@dataclass
class Surveys:
    # A single run waits for no retry, so it repeats a survey whenever a delete needs one.
    may_rest: bool
    _by_name: dict[str, Survey] = field(default_factory=dict)
    _surveying: anyio.Lock = field(default_factory=anyio.Lock)

    async def of(
        self, needs: Collection[tuple[str, float]], follow: Follow
    ) -> tuple[dict[str, Survey], set[tuple[str, float]]]:
        """Returns the surveys of these names, and the needs that must wait for the next one.

        A need is a name and the time at which a delete came due. Links can change while their rows do not, so a survey
        speaks only for the deletes that were due before it began.
        """
        async with self._surveying:
            now = time.monotonic()
            known = {name: each for name, each in self._by_name.items() if each.expires > now}
            unmet = {(name, due) for name, due in needs if name not in known or known[name].began < due}
            names = {name for name, _ in unmet if name not in known or not known[name].rests}
            if names:
                room = _MET_BYTES - sum(len(each.met or "") for name, each in known.items() if name not in names)
                known |= await self._survey(list(names), follow, room)
            self._by_name = known
            return {name: known[name] for name, _ in needs}, {need for need in unmet if need[0] not in names}

    def forget(self, names: Collection[str]) -> None:
        self._by_name = {name: each for name, each in self._by_name.items() if name not in names}

    async def _survey(self, names: list[str], follow: Follow, room: int) -> dict[str, Survey]:
        began, aliases, large = time.monotonic(), Aliases(), set[str]()
        met = dict.fromkeys(names, "")
        async for live in follow(names, aliases):
            # Even a sixteenth of such a name's rows is too much for one answer.
            large.update(prefix[:NAME_DIGITS] for prefix in live.cut if len(prefix) > NAME_DIGITS)
            for prefix, hashes in live.hashes.items():
                # The rows of a prefix that can be narrowed come again.
                if (name := prefix[:NAME_DIGITS]) in met and (prefix not in live.cut or len(prefix) == KEY_DIGITS):
                    met[name] += f",{hashes}" if met[name] else hashes
            while sum(map(len, met.values())) > room:
                del met[max(met, key=lambda name: len(met[name]))]
        ended = time.monotonic()
        expires = ended + min((ended - began) * _REUSE, _REUSE_SECONDS)
        return {name: Survey(began, expires, self.may_rest and name in large, aliases, met.get(name)) for name in names}
