"""What the steps of the cycle hand to each other."""

from dataclasses import dataclass, field
from enum import Enum, auto

from reconciler.reasons import EventType, Reason
from reconciler.stores.locators import Locator


class Progress(Enum):
    # Nothing has been decided: a budget ran out, or the lease was lost. This is the state of an item that has none.
    UNFINISHED = auto()
    # The item's object and rows are gone, but its event has more.
    DONE = auto()
    # Nothing is left of the item's event, and its receipt is written.
    SUCCEEDED = auto()


FINISHED = (Progress.DONE, Progress.SUCCEEDED)

# How far an item got, or the reason why it stays.
State = Progress | Reason


@dataclass(eq=False, slots=True)
class Page:
    """The next items of one event."""

    event: str
    event_type: EventType
    # By the monotonic clock.
    requested_at: float
    # Whether a manager has agreed to leave behind the objects that must not be touched.
    abandon: bool
    # The reason that will decide the event, of those that earlier pages met.
    earlier_failure: Reason | None
    next_cursor: str | None
    # An object that was written less than this many seconds ago waits.
    min_age: float
    items: list["Item"]


@dataclass(eq=False, slots=True)
class Item:
    """Rows that go together, and at most one object: a document, for example. An event with none has one with no id."""

    event: str
    id: str | None
    stamp: str | None
    # Why the host wants it left alone.
    obstacle: Reason | None
    # Its object, the reason why that cannot be reached, or None for an item that has none.
    locator: Locator | Reason | None = field(repr=False)
    on_last_page: bool
    # The reason that its event has met before.
    last_reason: str | None = None
    # What rendered its locator, if a template did. Its object is then looked up before its delete.
    rule: str | None = None
    # The store of vectors in which it has records. The check says which those are.
    records_in: str | None = None

    @property
    def is_prefix(self) -> bool:
        return isinstance(self.locator, Locator) and self.locator.is_prefix
