"""What every store does."""

from collections.abc import Callable, Collection
from enum import StrEnum
from typing import Protocol, TypeVar

from reconciler.reasons import Reason


class Outcome(StrEnum):
    """What became of an object, as a receipt counts it."""

    DELETED = "deleted"
    MISSING = "missing"
    SHARED = "shared"
    VERSION_KEPT = "version_kept"
    ABANDONED = "abandoned"


Result = Outcome | Reason

# Asked before every storage call, from any thread. Once it says no, no call may start.
Permit = Callable[[], bool]


class NotPermitted(Exception):
    pass


class Outage(Exception):
    """The whole store is unusable, so no event is to blame."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


L = TypeVar("L")


class Store(Protocol[L]):
    """Any method may raise Outage, and any that takes a permit NotPermitted."""

    name: str
    # What events wait for when this store is the obstacle.
    wait_reasons: tuple[Reason, ...]

    async def identify(self, locators: Collection[L], permit: Permit) -> dict[L, L | Reason]:
        """Reduces each locator to the one object that it names."""

    async def named_by(self, objects: Collection[L], file_paths: Collection[str], permit: Permit) -> set[L]:
        """Those of the objects that any of these live documents' locators may name."""

    async def exists(self, locator: L, permit: Permit) -> bool:
        """Whether the object is there, under any reading. Changes nothing."""

    async def delete(self, objects: Collection[L], permit: Permit, results: dict[L, Result]) -> None:
        """Fills in `results` as it goes, so that what was done before an exception is known."""

    async def probe(self) -> None:
        """Returns if the store is fit for use again."""

    async def close(self) -> None: ...
