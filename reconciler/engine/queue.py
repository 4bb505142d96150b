"""The steps, as typed calls. The SQL function of the same name explains each one and its results."""

import json
import uuid
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypedDict

from reconciler.engine.backlog import read_backlog
from reconciler.ownership.tables import OwnershipTables
from reconciler.postgres.pool import Pool, open_pool
from reconciler.reasons import Action, Reason
from reconciler.settings import Settings
from reconciler.stores.locators import Written, as_written
from reconciler.telemetry.health import Health
from reconciler.telemetry.metrics import Backlog


class Claim(NamedTuple):
    fence: str
    events: list[str]
    lane: str
    suspects: bool
    locked: bool
    parked: bool
    gated: bool
    now: datetime


class ItemRow(NamedTuple):
    id: str | None
    obstacle: str | None
    locator: str | None
    store: str | None
    stamp: str | None
    kind: Literal["object", "prefix", "records", "rows"]
    rule: str | None


class PageRow(NamedTuple):
    event: str
    event_type: str
    age: float
    abandon: bool
    failure: str | None
    last_reason: str | None
    next_cursor: str | None
    min_age: float
    items: list[ItemRow]


class LiveLocators(NamedTuple):
    held: bool
    changed: list[str]
    locators: list[str]
    stores: list[str | None]
    cut: list[str]
    prefixes: list[tuple[str, str]]
    endings: str
    keys: list[str]
    overdue: dict[str, float]
    hashes: dict[str, str]
    outdated: bool


class Checked(NamedTuple):
    item: str | None
    standing: str | None
    keys: list[str]
    rendered: list[str]
    spare_table: bool
    runs_again: bool


class Note(NamedTuple):
    """How far an item has got. note_progress() explains the fields."""

    event: str
    item: str | None
    began: float | None = None
    deleted: int = 0
    version_kept: int = 0
    kept: int = 0
    keepers: list[str] | None = None


class Removal(NamedTuple):
    fence: str
    events: list[str]
    closing: list[str]
    item_events: list[str]
    items: list[str | None]
    stamps: list[str | None]
    outcomes: list[str | None]
    budget: int
    objects: Sequence[str | None] = ()
    stores: Sequence[str | None] = ()


class Unfinished(TypedDict):
    state: str | None
    items: dict[str | None, str]


class Completion(NamedTuple):
    succeeded: list[str]
    unfinished: dict[str, Unfinished]
    counts: dict[str, int]

    @property
    def rows(self) -> int:
        return sum(self.counts.get(name, 0) for name in ("documents_deleted", "chunks_deleted", "rows_deleted"))


class Verdict(NamedTuple):
    action: Action
    reason: Reason | None
    progress: dict[str, Any] | None
    seconds: float | None = None


class Settled(NamedTuple):
    event: str
    event_type: str
    status: str | None


class Renewal(NamedTuple):
    renewed: list[str]
    lost: list[str]


class Release(NamedTuple):
    released: int
    locked: bool


class Recovered(NamedTuple):
    event_type: str | None
    status: str | None
    refusal: str | None


@dataclass
class Queue:
    settings: Settings
    owner: str
    _batches: Pool
    _renewals: Pool
    _loops: Pool
    # What claims present to host_admits().
    admission: str | None = field(default=None, init=False)

    async def call(self, step: str, /, **arguments: object) -> list[Any]:
        """For the steps that a host adds."""
        return await self._loops.call(step, **arguments)

    @property
    def ownership(self) -> OwnershipTables:
        return OwnershipTables(self._loops.call)

    async def claim(self, size: int, lane: str, *, alone: bool, retries_before: datetime | None) -> Claim:
        (row,) = await self._loops.call(
            "claim",
            owner=self.owner,
            lease_seconds=self.settings.lease_seconds,
            types=self.settings.event_types,
            size=size,
            after_lane=lane,
            alone=alone,
            retries_before=retries_before,
            permit=self.admission,
        )
        return Claim(**row | {"now": datetime.fromisoformat(row["now"])})

    async def prepare(
        self, fence: str, events: Collection[str], size: int, cursors: Mapping[str, str | None] | None = None
    ) -> list[PageRow]:
        rows = await self._batches.call(
            "prepare", owner=self.owner, fence=fence, events=list(events), size=size, cursors=json.dumps(cursors)
        )
        return [PageRow(**row | {"items": list(map(ItemRow._make, row["items"]))}) for row in rows]

    async def check_sharing(
        self,
        fence: str,
        events: Collection[str],
        items: list[str],
        prefixes: list[str],
        rows: int,
        size: int,
        survey: bool = False,
        met: Mapping[str, str] | None = None,
    ) -> LiveLocators:
        (row,) = await self._batches.call(
            "check_sharing",
            owner=self.owner,
            fence=fence,
            events=list(events),
            items=items,
            prefixes=prefixes,
            rows=rows,
            bytes=size,
            survey=survey,
            met=json.dumps(met or {}),
        )
        return LiveLocators(**row)

    async def check_records(
        self, fence: str, events: Collection[str], items: Sequence[str | None], others: Collection[str]
    ) -> list[Checked]:
        rows = await self._batches.call(
            "check_records", owner=self.owner, fence=fence, events=list(events), items=items, others=list(others)
        )
        return [Checked(**row) for row in rows]

    async def collection_templates(self) -> dict[str, list[list[str]]]:
        (templates,) = await self._batches.call("collection_templates")
        return dict(templates)

    async def count_removed(self, fence: str, counts: Mapping[str, Mapping[str, int]]) -> None:
        await self._batches.call("count_removed", owner=self.owner, fence=fence, counts=json.dumps(counts))

    async def sample(self, size: int, rule: str | None = None) -> list[Written]:
        return [
            as_written(row["locator"], row["store"], row["is_prefix"])
            for row in await self._loops.call("host_sample", size=size, rule=rule)
        ]

    async def note_seen(self, rules: Collection[str], store: str) -> None:
        await self._batches.call("host_note_seen", rules=list(rules), store=store)

    async def note_progress(self, fence: str, notes: Collection[Note]) -> list[Note]:
        text = json.dumps([note._asdict() for note in notes])
        rows = await self._batches.call("note_progress", owner=self.owner, fence=fence, notes=text)
        return [Note(**row) for row in rows]

    async def time_in_sight(self, objects: list[str], min_age: float) -> list[float]:
        return await self._batches.call("time_in_sight", objects=objects, min_age=min_age)

    async def complete(self, removal: Removal, seconds: float | None = None) -> Completion:
        (row,) = await self._batches.call("complete", seconds, owner=self.owner, **removal._asdict())
        return Completion(**row)

    async def rehearse(self, removal: Removal, seconds: float | None = None) -> float:
        (took,) = await self._batches.call("rehearse", seconds, owner=self.owner, **removal._asdict())
        return float(took)

    async def settle(self, fence: str, verdicts: Mapping[str, Verdict]) -> list[Settled]:
        rows = await self._batches.call(
            "settle",
            owner=self.owner,
            fence=fence,
            verdicts=json.dumps({event: verdict._asdict() for event, verdict in verdicts.items()}),
            base=self.settings.retry_base_seconds,
            max=self.settings.retry_max_seconds,
        )
        return [Settled(**row) for row in rows]

    async def renew(self, fence: str, events: Collection[str]) -> Renewal:
        (row,) = await self._renewals.call(
            "renew", owner=self.owner, fence=fence, events=list(events), lease_seconds=self.settings.lease_seconds
        )
        return Renewal(**row)

    async def release(self) -> Release:
        (row,) = await self._loops.call("release", owner=self.owner)
        return Release(**row)

    async def recover(self, size: int) -> list[Recovered]:
        rows = await self._loops.call("recover", types=self.settings.event_types, size=size)
        return [Recovered(**row) for row in rows]

    async def wake(self, reasons: Collection[Reason], size: int) -> int:
        (woken,) = await self._loops.call("wake", reasons=list(reasons), size=size)
        return int(woken)

    async def await_ownership(self, size: int) -> int:
        (met,) = await self._loops.call("await_ownership", types=self.settings.event_types, size=size)
        return int(met)

    async def retain(self, size: int) -> int:
        days = self.settings.retention_days
        (removed,) = await self._loops.call("retain", types=self.settings.event_types, days=days, size=size)
        return int(removed)

    async def retain_proofs(self, size: int) -> int:
        (removed,) = await self._loops.call("retain_proofs", size=size)
        return int(removed)

    async def snapshot(self) -> tuple[Backlog, float]:
        """Returns the backlog, and the seconds that the server took to count it."""
        (row,) = await self._loops.call("snapshot", organizations=None)
        return read_backlog(row), row["seconds"]

    async def host_faults(self) -> list[str]:
        return await self._loops.call("host_faults")

    async def host_name(self) -> str:
        (name,) = await self._loops.call("host_name")
        return str(name)


@asynccontextmanager
async def open_queue(settings: Settings, health: Health) -> AsyncIterator[Queue]:
    """Three pools, so that batches can hold up neither renewals nor the loops."""
    timeout = settings.database_timeout_seconds
    renewal_timeout = min(timeout, max(settings.lease_seconds / 6, 2))
    async with AsyncExitStack() as stack:
        pools = [
            await stack.enter_async_context(open_pool(settings.dsn, size, seconds, health))
            for size, seconds in ((settings.concurrency, timeout), (2, renewal_timeout), (4, timeout))
        ]
        yield Queue(settings, f"reconciler-{uuid.uuid4()}", *pools)
