"""The Store interface: what a kind of store provides, as one protocol for each ability.

Any method that reaches the store may raise Outage, and any that takes a permit NotPermitted.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol

from reconciler.finding import Finding
from reconciler.reasons import Reason
from reconciler.stores.aliases import Aliases
from reconciler.stores.calls import Outage, Permit
from reconciler.stores.locators import Locator, Written
from reconciler.stores.markers import Markers, NoMarkers
from reconciler.stores.records import Records
from reconciler.stores.trust import StoreTrust

# What the names of our markers, mount records and probes start with. A store's listing leaves them out.
# No prefix covers those in a store's root, so in a folder's listing such a name is an upload's.
OURS = ".reconciler-"
_GLANCE = 8
# With these obstacles a listing was refused or failed, so it does not show that a folder is empty.
_UNANSWERED = (Reason.OBJECT_DENIED, Reason.OBJECT_FAILED, Reason.S3_UNAVAILABLE, Reason.STORE_UNAVAILABLE)


class Outcome(StrEnum):
    """What became of an object, as a receipt counts it."""

    DELETED = "deleted"
    MISSING = "missing"
    SHARED = "shared"
    VERSION_KEPT = "version_kept"
    ABANDONED = "abandoned"
    # The store confirmed the delete, but would not say whether that name was the object's. It counts as deleted.
    UNVERIFIED = "unverified"
    # The item has only rows, so no receipt counts this.
    NONE = "none"


@dataclass(frozen=True)
class Misspelled:
    """The object is absent, but `found` exist under other spellings of its name. Those are never deleted."""

    found: tuple[Locator, ...]


Result = Outcome | Reason | Misspelled


@dataclass(frozen=True)
class Guessed:
    """The likeliest of the objects that a locator can mean, in a store that will not say which of them exists."""

    found: Locator


@dataclass(frozen=True)
class Begun:
    """The object is there, but `seconds` is the time since its upload began. `stamp` tells it from other uploads."""

    seconds: float
    stamp: str


@dataclass(frozen=True)
class Undated:
    """A look-up gave no age, and did not show that there is nothing to delete."""

    # What a confirmed delete then amounts to.
    counts_as: Outcome
    # Why it must wait if its age matters.
    obstacle: Reason | None = None


# The seconds since an object was last written, or what a look-up found instead.
Age = float | Begun | Undated | Reason | Misspelled


class Address(Protocol):
    """A store's URL, parsed. It knows how locators spell the store's objects, and never touches the store."""

    @property
    def name(self) -> str: ...

    @property
    def schemes(self) -> Collection[str]:
        """Of the URLs that can name its objects. The empty one stands for an absolute path."""

    @property
    def bases(self) -> Collection[str]:
        """What can stand before an object's path in a locator, after any scheme and host."""

    def parse(self, written: Written) -> Locator | Reason:
        """Reads a locator that is relative or has one of `schemes`. A reason says why nothing may be deleted by it."""

    def spell(self, path: str) -> str:
        """The locator of this object that finds its store by itself."""

    def fingerprint(self, path: str) -> str: ...


class Objects(Protocol):
    """The ability to look objects up and to delete them."""

    async def identify(
        self, locators: Collection[Locator], permit: Permit
    ) -> Mapping[Locator, Locator | Guessed | Result]:
        """Reduces each locator to the one object that it names, or to its result if there is nothing to delete."""

    async def named_by(self, objects: Collection[Locator], live: Collection[Written], permit: Permit) -> set[Locator]:
        """Those of the objects that any of these live rows' locators may name."""

    async def exists(self, locator: Locator, permit: Permit) -> bool:
        """Whether the object is there, under any reading. Changes nothing."""

    async def ages(self, objects: Collection[Locator], permit: Permit) -> Mapping[Locator, Age]:
        """Looks each object up. Absent ones are left out, and a folder is not absent."""

    async def delete(
        self,
        objects: Collection[Locator],
        permit: Permit,
        results: dict[Locator, Result],
        written_by: float = ...,
        *,
        absent: Collection[Locator] = ...,
        doubt: bool = ...,
    ) -> None:
        """Fills in `results` as it goes, so that what was done before an exception is known.

        A store that lists versions erases none that was written after `written_by`, on the monotonic clock.
        `absent` are those that `ages` has just left out. With `doubt`, each delete that the store confirms is checked.
        """

    async def probe(self) -> None:
        """Returns if the store is fit for use again."""


class Links(Protocol):
    """The ability of a store in which one object can have several paths."""

    async def find_aliases(self, live: Collection[Written], permit: Permit, aliases: Aliases) -> None:
        """Adds the paths of those live locators that reach an object through a link."""

    async def follow(self, locators: Collection[Locator]) -> list[Locator]:
        """For each of these that is a link, the object that it leads to. The caller sets the time limit."""


class Listed(NamedTuple):
    """An object in a listing. `age` is in seconds, by the store's own clock."""

    path: str
    modified: float
    age: float
    size: int


@dataclass
class ListingPage:
    objects: list[Listed] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    unreadable_folders: int = 0


class Listing(Protocol):
    """The ability to be swept. Nothing here changes the store."""

    # What messages call the store, and what they say if all that it holds is too young to list.
    title: str
    all_too_young: str

    def pages(self) -> AsyncIterator[ListingPage]:
        """Everything below the root or the prefix. Raises ReconcilerError rather than leave anything out."""

    def reader(self) -> Callable[[Written], set[str]]:
        """Gives every path that a live locator may mean. It remembers what it has seen, so one serves one batch."""

    async def look_up(self, locator: Locator) -> bool | Reason:
        """Whether the object is there now, or what is in its place."""


class Entry(NamedTuple):
    """An object below a prefix, or a folder if its path ends in `/`. A reason says why it must not be removed."""

    path: str
    age: float | Begun | Reason


@dataclass
class FolderPage:
    # A folder comes after all that it holds. A page can be empty without being the last.
    entries: list[Entry] = field(default_factory=list)
    # Where the next page starts, or None on the last. It serves once, and only in this process.
    cursor: object | None = None
    # Why the listing may lack something.
    obstacle: Reason | None = None
    # Whether it lacks old versions, which stay.
    hides_versions: bool = False


class Folders(Protocol):
    """The ability to empty a prefix. Ours, and whatever lies behind a link, are neither listed nor removed."""

    async def page(
        self, prefix: Locator, cursor: object | None, size: int, permit: Permit, ours_since: float = ...
    ) -> FolderPage:
        """About `size` of the entries whose paths start with the prefix. Changes nothing.

        Entries may be removed between pages. Where a folder's time counts towards the age of what it holds, the
        changes of its contents after `ours_since`, on the wall clock, are taken for our own deletes.
        """

    async def remove(
        self, entries: Collection[Locator], permit: Permit, results: dict[Locator, Result], written_by: float
    ) -> None:
        """As Objects.delete, for listed entries. Folders go last, and one that is not empty then gets no result."""


class Adopted(NamedTuple):
    message: str
    warnings: list[str]


class Admin(Protocol):
    """What `doctor` and `adopt-volume` ask of a store. An outage is a finding or a ReconcilerError here."""

    # What to check if the objects of live rows are not found.
    missing_fix: str

    def examine(self) -> AsyncIterator[Finding]:
        """Changes nothing."""

    async def examine_look_ups(self, found: Collection[Locator]) -> list[Finding]:
        """What looking for a sample of live rows' objects has shown about the store. `found` were there."""

    async def examine_ages(self) -> list[Finding]:
        """Whether `min_age` can work. Looking for a sample first may settle that."""

    async def adopt(self) -> Adopted:
        """Trusts the store, so that an object which is missing there counts as deleted."""


class Mounts(Protocol):
    """The ability of a store that has other file systems mounted within it."""

    async def forget(self, folder: str) -> None:
        """Declares that the mount at this folder is gone for good. Raises ReconcilerError."""

    async def identity(self) -> tuple[str, str | None]:
        """What tells the mounted file systems from others at the same path: their folder, and their trust if any."""


# Makes at most this many of the events that wait for these reasons due, and returns how many there were.
Wake = Callable[[Collection[Reason], int], Awaitable[int]]
# One bounded pass of a loop that the daemon runs for a store. It returns the seconds to wait before the next.
Chore = Callable[[Wake], Awaitable[float]]


@dataclass(frozen=True)
class Store:
    """One open store, as its kind puts it together."""

    address: Address
    objects: Objects
    listing: Listing
    folders: Folders
    markers: Markers
    admin: Admin
    # What events wait for when this store is the obstacle, and which of those says that it is not trusted yet.
    wait_reasons: tuple[Reason, ...]
    not_trusted: Reason
    links: Links | None = None
    mounts: Mounts | None = None
    # By the names of their loops.
    chores: Mapping[str, Chore] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.address.name

    async def require_fit(self) -> None:
        await self.objects.probe()

    async def has(self, locator: Locator, permit: Permit) -> bool:
        """Whether the object was seen or, for a prefix, any object below it. False is no proof of absence."""
        if not locator.is_prefix:
            return await self.objects.exists(locator, permit)
        for path in locator.readings:
            if await self.is_filled(locator._replace(path=path), permit) is True:
                return True
        return False

    async def is_filled(self, prefix: Locator, permit: Permit) -> bool | Reason:
        """Whether any object is below the prefix, or why the store would not say. Changes nothing."""
        cursor, refusal = None, None
        while True:
            page = await self.folders.page(prefix, cursor, _GLANCE, permit)
            if any(not entry.path.endswith("/") for entry in page.entries):
                return True
            if page.obstacle in _UNANSWERED:
                refusal = page.obstacle
            if (cursor := page.cursor) is None:
                return refusal or False

    async def filled_among(self, prefixes: Iterable[Locator], permit: Permit) -> list[Locator] | Reason:
        """Those that have an object below them, unless the store would not say of one."""
        filled = []
        for prefix in prefixes:
            if isinstance(answer := await self.is_filled(prefix, permit), Reason):
                return answer
            filled += [prefix] * answer
        return filled


class RecordAddress(Protocol):
    """The URL of a store of vectors, parsed."""

    @property
    def name(self) -> str: ...

    def fingerprint(self, text: str, /) -> str:
        """The same for the same server and database, whatever the store is called. It holds no secret."""


class RecordAdmin(Protocol):
    def examine(self) -> AsyncIterator[Finding]:
        """For `doctor`. It changes nothing, and an outage is a finding. Trust and the owner are not its business."""


@dataclass
class RecordStore:
    """One open store of vectors, as its kind puts it together."""

    address: RecordAddress
    records: Records
    admin: RecordAdmin
    # Returns if the store answers and has its database.
    probe: Callable[[], Awaitable[None]]
    # Tells it the fixed texts around the columns of a rule's `collection`. A kind that cuts or lowers names refuses
    # such a name until it knows that no row's value is changed by that.
    expect: Callable[[Sequence[str]], None] = field(default=lambda _fixed: None)
    # open_stores() adds it.
    trust: StoreTrust = field(init=False)

    wait_reasons = (Reason.STORE_NOT_TRUSTED, Reason.STORE_UNAVAILABLE, Reason.STORE_DENIED)
    not_trusted = Reason.STORE_NOT_TRUSTED

    @property
    def name(self) -> str:
        return self.address.name

    @property
    def markers(self) -> Markers:
        return NoMarkers(self.address.fingerprint(""), self.trust.holds)

    async def require_fit(self) -> None:
        await self.probe()
        if not await self.trust.holds():
            raise Outage(self.not_trusted)


class Location(Protocol):
    """The ability to keep a journal's segments. Every failure is a JournalError."""

    @property
    def markers(self) -> Markers:
        """Unlike the rest, these raise Outage."""

    async def sizes(self, start: str) -> dict[str, int]:
        """Of the segments whose names sort after `start`."""

    async def read(self, name: str) -> bytes: ...

    async def write(self, name: str, data: bytes) -> None:
        """Whole or not at all, and durably. A name is only ever written again with the same data."""

    async def close(self) -> None: ...
