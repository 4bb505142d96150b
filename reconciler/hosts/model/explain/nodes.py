"""The tree of an explanation."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from reconciler.hosts.model.tables import Table

Fate = Literal["removed", "stays", "absent"]


class Row(NamedTuple):
    table: Table
    # Its `tableoid` and `ctid`.
    relation: int
    place: str
    # Its primary key, if the table has one.
    key: str | None

    @property
    def label(self) -> str:
        return f"{self.table.label} {self.key}" if self.key is not None else f"a row of {self.table.label}"


@dataclass(eq=False)
class Node:
    """A thing, such as a row or an object, or else the rule or cascade that leads to the things below it."""

    kind: str
    name: str
    # None for a rule or a cascade.
    fate: Fate | None = None
    # The same for all nodes of one thing. The walk goes on from a Row that is removed.
    identity: Hashable = None
    # Why it stays: a code, and the end of a sentence.
    reason: str | None = None
    detail: str | None = None
    # For a rule, the seconds from the delete until it is carried out.
    after_seconds: float | None = None
    # For records, which are only counted: how many, or 0 if none was seen, and the identity of their collection.
    count: int | None = None
    within: Hashable = None
    children: list["Node"] = field(default_factory=list)

    @classmethod
    def of(cls, row: Row) -> "Node":
        return cls("row", row.label, "removed", row)

    def stay(self, reason: str, detail: str) -> None:
        self.fate, self.reason, self.detail, self.children = "stays", reason, detail, []

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)
