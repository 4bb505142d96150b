"""The ability of a store of vectors: to find records in collections, to delete them, and to drop a collection.

Any method that reaches the store may raise Outage, and any that takes a permit NotPermitted. A collection counts as
absent only once the store has shown that the database which would hold it exists.
"""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit

# The key that stands for a record's own id. No field can have it.
ID = ""


@dataclass(frozen=True)
class Selection:
    """The records of a collection whose fields equal these texts. A canonical integer also equals that number."""

    collection: str
    keys: tuple[str, ...]
    values: tuple[str, ...]

    def __post_init__(self) -> None:
        # Every store takes an empty filter for all records.
        if not self.keys or len(self.keys) != len(self.values) or not all(self.values):
            raise ValueError("a selection needs a value for each of its keys")


# How many records each set of owners has in common. The empty set stands for owners that no selection can name.
Shares = Counter[frozenset[Selection]]


class Removed(NamedTuple):
    """What was seen before a delete and was gone after it."""

    records: int
    # Records that match, and stay because a list in them names another owner too.
    kept: int = 0
    collections: int = 0
    # Those other owners, as far as a selection can name them.
    others: frozenset[Selection] = frozenset()


class Record(NamedTuple):
    id: str
    # By key, with dots for a path. Only texts and integers, and no text of the document.
    fields: Mapping[str, str]


class Records(Protocol):
    def refusal(self, collection: str) -> Reason | None:
        """Why no collection can have this name. Pure, and every other method applies it too."""

    async def count(self, selections: Collection[Selection], permit: Permit) -> Mapping[Selection, int | Reason]:
        """Exactly. Changes nothing."""

    async def shares(self, selections: Collection[Selection], permit: Permit) -> Mapping[Selection, Shares | Reason]:
        """Those of their records that have several owners. It may leave out a selection without any."""

    async def delete(
        self,
        selections: Collection[Selection],
        permit: Permit,
        results: dict[Selection, Removed | Reason],
        released: Set[Selection] = frozenset(),
    ) -> None:
        """Batches them, and reads back. Fills in `results` as it goes, so work before an exception is known.

        A record with several owners goes only if all of them are `released`.
        """

    async def followers(self, collection: str, permit: Permit) -> list[str]:
        """The collections whose records the store itself deletes or changes along with this one's."""

    async def size(self, collection: str, permit: Permit) -> int | Reason | None:
        """How many records it has, or None if it is absent."""

    async def drop(self, collection: str, permit: Permit) -> Removed | Reason:
        """Reads back. An absent one gives `Removed(0)`."""

    def collections(self) -> AsyncIterator[list[str]]:
        """The names of all, a page at a time."""

    def pages(self, collection: str, keys: Sequence[str] | None) -> AsyncIterator[list[Record]]:
        """All its records with those keys, or with every key. Nothing may be deleted from it meanwhile."""
