"""A store as a sweep reads it. Nothing here changes one."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Protocol

from reconciler.reasons import Reason
from reconciler.stores.locators import Written
from reconciler.sweep.inventory import Stored

BATCH = 2000
# Our markers, mount records and probes.
OURS = ".reconciler-"


@dataclass
class Page:
    objects: list[Stored] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    unreadable_folders: int = 0


class Source(Protocol):
    name: str
    title: str

    def pages(self) -> AsyncIterator[Page]:
        """Everything below the root or the prefix."""

    def reader(self) -> Callable[[Written], set[str]]:
        """Gives every path that a live locator may mean. It remembers what it has seen, so one serves one batch."""

    async def look_up(self, path: str, without_folder: Reason | None) -> bool | Reason:
        """Whether the object is there now, or what is in its place. It may raise Outage."""

    def locator(self, path: str) -> str:
        """One that names its own store."""
