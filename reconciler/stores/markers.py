"""The ability to keep owners' markers, which is all that a store needs to have one owner."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

PREFIX = ".reconciler-owner-"
MAX_BYTES = 65_536


def is_owner_marker(name: str) -> bool:
    """Some file systems ignore the case of letters."""
    return name.lower().startswith(PREFIX.removesuffix("-"))


class Stored(NamedTuple):
    data: bytes
    # What the store calls this state of the marker, if anything.
    tag: str = ""


class Unwritable(Exception):
    """The store works, but takes no marker from us."""


class Changed(Exception):
    """Someone else has written the marker since it was read."""


class Markers(Protocol):
    """Any method may raise Outage."""

    # Where the store is, without any secret.
    address: str
    # Whether that leads to the same store from every machine, as a bucket's name does and a path does not.
    is_global: bool

    async def read(self, name: str) -> Stored | None: ...

    async def write(self, name: str, data: bytes, former: Stored | None) -> None:
        """Whole or not at all, and in place of `former`. Raises Unwritable or Changed."""

    async def remove(self, name: str) -> None:
        """Raises Unwritable."""

    async def is_writable(self) -> bool:
        """Changes nothing."""

    async def is_trusted(self) -> bool:
        """Whether the store is known to hold the application's objects."""


class NoMarkers:
    """Those of a store of vectors, where nothing of ours is ever written."""

    is_global = True

    def __init__(self, address: str, trusted: Callable[[], Awaitable[bool]]) -> None:
        self.address = address
        self._trusted = trusted

    async def read(self, name: str) -> None:
        return None

    async def write(self, name: str, data: bytes, former: Stored | None) -> None:
        raise Unwritable

    async def remove(self, name: str) -> None:
        raise Unwritable

    async def is_writable(self) -> bool:
        return False

    async def is_trusted(self) -> bool:
        return await self._trusted()
