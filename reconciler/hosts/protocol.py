"""What the daemon and the commands ask of a host. sql/engine/host.sql declares what the engine's SQL asks of it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol
from uuid import UUID

from reconciler.engine.loops.runner import Loop
from reconciler.engine.worker import Worker
from reconciler.errors import ReconcilerError
from reconciler.finding import Finding
from reconciler.hosts.model.install import CompiledModel
from reconciler.journal.location import Location
from reconciler.postgres.connection import Connection
from reconciler.reasons import EventType, Reason
from reconciler.schema.ddl import Say
from reconciler.schema.hosts import HostSchema
from reconciler.settings import Settings
from reconciler.stores.locators import Written
from reconciler.stores.stores import Stores

# What a command prints with --json.
Data = dict[str, Any]
# Labels and their values, for a table of two columns.
Facts = list[tuple[str, str]]


@dataclass(frozen=True)
class Terms:
    """What a host's user can meet, and in which words."""

    title: str
    # Each with the heading of its column in `status`.
    event_types: Mapping[EventType, str]
    reasons: Sequence[Reason]
    # Its own, among Metrics.optional.
    metrics: Sequence[str]
    # The counts of a receipt. In their words, {n} is the number and {s} makes a plural.
    receipt: Mapping[str, str]
    # What the brake counts, and what names an object.
    unit: str
    # What `doctor` and `verify` call its triggers.
    triggers: str
    # For a proof: who asks for a delete, what goes with a row, and what the host cannot vouch for.
    actor: str
    dependents: str
    not_covered: str


class Scope(NamedTuple):
    """The options that say for whom a command acts. A host refuses those that mean nothing to it."""

    organization: str | None = None
    actor: UUID | None = None
    knowledge_base: UUID | None = None


class Check(NamedTuple):
    name: str
    found: int
    meaning: str
    # What was found, where that is a part of the schema and no row.
    causes: Sequence[str] | None = None
    only_warns: bool = False


class Host(Protocol):
    # The name of its folder is also what host_name() returns.
    schema: HostSchema
    terms: Terms
    installer: "Installer"
    commands: "Commands"
    verifier: "Verifier"
    # Whether a delete can be taken back, so that one from before a restore may be in doubt.
    has_undo: bool

    async def require_stores(self, worker: Worker) -> None:
        """Raises UsageError if a replica with these stores would be of no use."""

    def chores(self, worker: Worker, journal: Location | None) -> "Chores":
        """Raises if the daemon's settings do not suit this host."""

    def examination(self, connection: Connection, settings: Settings) -> "Examination": ...

    async def rules_to_sweep(self, connection: Connection, settings: Settings) -> CompiledModel | None:
        """None if its tables are fixed. Raises if the settings do not suit this host."""


class Chores(Protocol):
    """Its part in one replica."""

    def loops(self) -> list[Loop]: ...

    async def catch_up(self) -> None:
        """In a single run, does what the loops would have done before the first claim."""

    async def unblock(self) -> bool:
        """In a single run with nothing due, does work that events wait for. Returns False if there is none."""

    async def after_claim(self, gated: bool) -> ReconcilerError | None:
        """Follows a claim that got nothing. If host_admits() refused it, tries to mend that, or returns why not."""


class Installer(Protocol):
    """Its part in `migrate` and `uninstall`."""

    async def plan(
        self, connection: Connection, settings: Settings, say: Say, model: str | None, create_tables: bool
    ) -> HostSchema:
        """What to install in this database. Raises if the database does not suit it."""

    async def review(self, connection: Connection, settings: Settings, say: Say, installed: HostSchema) -> None:
        """Says what the owner should know once the schema is ready."""

    async def lock_out_deletes(self, connection: Connection) -> None:
        """Waits out those that are under way, and keeps new ones from starting until the transaction ends."""

    async def refuse_unfinished(self, connection: Connection) -> None: ...

    async def farewell(self, connection: Connection) -> list[str]:
        """What to say of an uninstall, asked while the schema is still there."""


class Commands(Protocol):
    """Its part in the commands that every host has."""

    async def organization(self, db: Connection, text: str | None) -> UUID | str | None:
        """The value of --organization as its events have it."""

    async def status(self, db: Connection, settings: Settings) -> tuple[Data, list[str]]:
        """What it adds to `status`, as data and as lines."""

    def event_filters(self, actor: str | None, document: UUID | None, knowledge_base: UUID | None) -> Data: ...

    def event_heading(self, organization: str | None) -> str: ...

    def event_target(self, event: Data) -> str: ...

    def event_story(self, event: Data) -> Facts: ...

    async def redriver(
        self, db: Connection, scope: Scope, request_id: str | None, abandon: bool
    ) -> tuple[Callable[[UUID], Awaitable[None]], str]:
        """What redrives one event, and what to say of an event that it does not find."""

    async def place_hold(
        self, db: Connection, scope: Scope, name: str | None, request_id: str | None, stop_cleanup: bool
    ) -> Data: ...

    async def release_hold(self, db: Connection, scope: Scope, name: str | None, request_id: str | None) -> bool:
        """Returns whether there was such a hold."""

    def hold_facts(self, hold: Data) -> Facts: ...

    async def approve_truncate(self, db: Connection, organization: UUID | str | None, table: str) -> Data:
        """Returns how much that released."""

    async def change_policy(self, db: Connection, changes: dict[str, float | None], end_journal: bool) -> None: ...

    async def read_policy(self, db: Connection) -> tuple[Data, list[str]]:
        """The whole policy, and a line for each part that only this host has."""

    async def prove(self, db: Connection, kind: str, subject: str, table: str | None) -> Data: ...

    async def check_grant(self, db: Connection, job: str, as_user: UUID | None) -> None: ...


class Verifier(Protocol):
    """Its part in `verify`."""

    # The name and meaning of each query in its folder verify/, and the tables of which they must see every row.
    QUERIES: dict[str, str]
    TABLES: list[str]

    async def broken(self, connection: Connection, kind: Literal["index", "trigger"]) -> list[str]:
        """Those of its own that are missing, unusable or altered."""

    async def check_schema(self, connection: Connection) -> list[Check]: ...

    async def check_outside(self, connection: Connection, settings: Settings) -> list[Check]:
        """Of what it keeps outside the database."""


class Examination(Protocol):
    """Its part in one run of `doctor`, in the order of the calls."""

    async def application(self, postgres: int) -> list[Finding]:
        """Of the application's tables. If the first is a problem, nothing else of the schema is looked at."""

    async def tables(self) -> tuple[list[str], list[str]]:
        """Those that cleanup touches, and those whose content the daemon's login should not be able to read."""

    def faults(self, faults: list[str]) -> list[Finding]: ...

    async def own_work(self) -> list[Finding]: ...

    async def sample(self, size: int) -> Sequence[Written] | None:
        """Live locators, or None if they cannot be read."""

    async def stores(self, stores: Stores, sample_size: int) -> list[Finding]: ...
