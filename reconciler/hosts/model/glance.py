"""Bounded, read-only looks into a store of vectors."""

import re
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import anyio

from reconciler.errors import ReconcilerError
from reconciler.hosts.model.sampling import OUT_OF_TIME, Sampler
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, always, for_each
from reconciler.stores.records import Record, Records, Selection

T = TypeVar("T")

# A collection's name, and then a value for each key of a rule. A rule without keys means the whole collection.
Item = tuple[str, ...]
# How many records an item has, or why the store will not say. None stands for nothing there.
Count = int | Reason | None

_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,30}(\.[A-Za-z_][A-Za-z0-9_]{0,30}){0,3}")


async def count(records: Records, keys: Sequence[str], items: Collection[Item]) -> dict[Item, Count]:
    """Raises Outage. An empty collection is something, since it can be dropped."""
    counts: dict[Item, Count] = {}

    async def measure(item: Item) -> None:
        counts[item] = await records.size(item[0], always)

    if keys:
        # A template can be an empty text, by which nothing is selected.
        selections = {item: Selection(item[0], tuple(keys), item[1:]) for item in items if all(item)}
        found = await records.count(set(selections.values()), always) if selections else {}
        return dict.fromkeys(items) | {item: found[each] or None for item, each in selections.items()}
    await for_each(set(items), measure)
    return counts


def usual_keys(records: Sequence[Record], share: float) -> list[str]:
    """The keys that this share of the records have, the commonest first. A rarer or odder one may be a user's text."""
    counts = Counter(key for record in records for key in record.fields if _KEY.fullmatch(key))
    enough = max(min(2, len(records)), share * len(records))
    return [key for key in sorted(counts, key=lambda key: (-counts[key], key)) if counts[key] >= enough]


class Glance:
    """Once the store has failed to answer, the sampler's `skipped` says why, and it is asked no more."""

    def __init__(self, name: str, records: Records, sampler: Sampler, share: float) -> None:
        """It takes at most this share of the time that is left, so that a slow store leaves some for the rest."""
        self.name = name
        self._records = records
        self._sampler = sampler
        self._subject = f"the {name} store"
        self._deadline = time.monotonic() + sampler.seconds_left * share

    @property
    def has_failed(self) -> bool:
        return self._subject in self._sampler.skipped

    async def names(self, most: int) -> list[str]:
        """Of the first collections."""
        return await self._start(self._records.collections(), most)

    async def first(self, collection: str, most: int) -> list[Record]:
        """Its first records, with all their keys."""
        if self._records.refusal(collection):
            return []
        return await self._start(self._records.pages(collection, None), most)

    async def count(self, keys: Sequence[str], items: Collection[Item]) -> dict[Item, Count] | None:
        if not self.has_failed:
            with self._asking():
                return await count(self._records, keys, items)
        return None

    async def followers(self, collections: Iterable[str]) -> list[str]:
        found: set[str] = set()
        if not self.has_failed:
            with self._asking():
                for name in collections:
                    found.update(await self._records.followers(name, always))
        return sorted(found)

    async def _start(self, pages: AsyncIterator[list[T]], most: int) -> list[T]:
        found: list[T] = []
        if not self.has_failed:
            with self._asking():
                async for page in pages:
                    found += page
                    if len(found) >= most:
                        break
                # It may hold a connection.
                if isinstance(pages, AsyncGenerator):
                    await pages.aclose()
        return found[:most]

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            with anyio.fail_after(self._deadline - time.monotonic()):
                yield
        except Outage as outage:
            self._sampler.skipped[self._subject] = f"it cannot be asked ({outage.reason})"
        except ReconcilerError:
            self._sampler.skipped[self._subject] = "it cannot be listed"
        except TimeoutError:
            self._sampler.skipped[self._subject] = OUT_OF_TIME
