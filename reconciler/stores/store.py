"""What every store does, and how its calls are bounded."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, TypeVar

import anyio

from reconciler.reasons import Reason
from reconciler.stores.links import Links
from reconciler.stores.locators import Locator, Written

# Enough to keep a core busy with look-ups that take 20 ms each. Every TLS connection costs a quarter of a MiB.
CALLS_AT_ONCE = 64


class Outcome(StrEnum):
    """What became of an object, as a receipt counts it."""

    DELETED = "deleted"
    MISSING = "missing"
    SHARED = "shared"
    VERSION_KEPT = "version_kept"
    ABANDONED = "abandoned"
    # The item has only rows, so no receipt counts this.
    NONE = "none"


@dataclass(frozen=True)
class Misspelled:
    """The object is absent, but `found` exist under other spellings of its name. Those are never deleted."""

    found: tuple[Locator, ...]


Result = Outcome | Reason | Misspelled

# Asked before every storage call, from any thread. Once it says no, no call may start.
Permit = Callable[[], bool]


def always() -> bool:
    """The permit for calls that belong to no event."""
    return True


class NotPermitted(Exception):
    pass


class Outage(Exception):
    """The whole store is unusable, so no event is to blame."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class PartialOutage(Outage):
    """Only real work can show that it is over, so the store's work goes on."""


L = TypeVar("L")
T = TypeVar("T")


class Trust(Protocol):
    """What all replicas remember about the stores, in the database. A name is a hash, and says nothing by itself."""

    async def has(self, name: str) -> bool: ...

    async def add(self, name: str) -> None: ...


class Store(Protocol[L]):
    """Any method may raise Outage, and any that takes a permit NotPermitted."""

    name: str
    # What events wait for when this store is the obstacle.
    wait_reasons: tuple[Reason, ...]
    # What can stand before an object's path in a locator, after any scheme and host.
    bases: tuple[str, ...]
    has_links: bool

    async def identify(self, locators: Collection[L], permit: Permit) -> Mapping[L, L | Result]:
        """Reduces each locator to the one object that it names, or to its result if there is nothing to delete."""

    async def named_by(self, objects: Collection[L], file_paths: Collection[Written], permit: Permit) -> set[L]:
        """Those of the objects that any of these live documents' locators may name."""

    async def find_links(self, file_paths: Collection[Written], permit: Permit, links: Links) -> None:
        """Adds those of these live locators that reach an object through a link."""

    async def exists(self, locator: L, permit: Permit) -> bool:
        """Whether the object is there, under any reading. Changes nothing."""

    async def ages(self, objects: Collection[L], permit: Permit) -> Mapping[L, float | Reason]:
        """The seconds since each object was last written, or why that is unknown. Absent ones are left out."""

    async def delete(
        self, objects: Collection[L], permit: Permit, results: dict[L, Result], written_by: float = ...
    ) -> None:
        """Fills in `results` as it goes, so that what was done before an exception is known.

        A store that lists versions erases none that was written after `written_by`, on the monotonic clock.
        """

    async def probe(self) -> None:
        """Returns if the store is fit for use again."""

    async def close(self) -> None: ...


async def for_each(items: Iterable[T], job: Callable[[T], Awaitable[None]]) -> None:
    """Runs jobs a bounded number at a time. After an outage or a refused permit, starts no more."""
    pending = list(items)[::-1]
    stops: list[Exception] = []

    async def work() -> None:
        try:
            while pending and not stops:
                await job(pending.pop())
        except (Outage, NotPermitted) as error:
            stops.append(error)

    async with anyio.create_task_group() as group:
        for _ in range(min(len(pending), CALLS_AT_ONCE)):
            group.start_soon(work)
    if stops:
        raise stops[0]
