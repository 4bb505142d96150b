"""What a kind provides: its server's requests, one method for each. Any of them may raise Failed."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit
from reconciler.stores.rest.client import TooLarge
from reconciler.stores.rest.groups import Group


class Found(NamedTuple):
    id: str
    # By key, as the values that a filter can match. Only a list gives several.
    fields: Mapping[str, Sequence[object]]


class Page(NamedTuple):
    records: list[Found]
    # Where the next page starts, or None on the last. A delete may spoil it.
    cursor: Any


class Collection(Protocol):
    """A collection that existed a moment ago."""

    # The most records to read or to delete with one request.
    page_size: int

    def own_id(self, text: str) -> str:
        """How the server spells this id in its replies."""

    async def capacity(self, group: Group, permit: Permit) -> int:
        """How many of these selections one request may ask for. It comes before they are read."""

    async def read(self, group: Group | None, keys: Sequence[str] | None, cursor: Any, permit: Permit) -> Page:
        """The group's records and perhaps others, or without a group all. They have at least the fields in `keys`."""

    async def delete(self, group: Group, records: Sequence[Found], is_exact: bool, permit: Permit) -> None:
        """There is at least one record. With `is_exact` they are the first that `read` gave, and it gave no others."""

    async def size(self, permit: Permit) -> int: ...

    async def drop(self, permit: Permit) -> Reason | None:
        """A reason says why it was not tried."""


def shrink_pages(collection: Collection, refusal: TooLarge) -> None:
    if collection.page_size == 1:
        raise refusal
    collection.page_size = max(collection.page_size // 4, 1)


class Server(Protocol):
    # What messages call it.
    title: str

    def allows(self, name: str) -> bool:
        """Whether a collection can have this name."""

    async def probe(self, permit: Permit) -> None:
        """Returns if this kind of server answers, accepts our key and has the database."""

    async def open(self, name: str, permit: Permit) -> Collection | None:
        """None if the database is there and the collection is not."""

    def names(self) -> AsyncIterator[list[str]]: ...
