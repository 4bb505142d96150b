"""Typed calls of the worker's SQL functions."""

import uuid
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from reconciler.database.backlog import read_backlog
from reconciler.database.pool import Pool, open_pool
from reconciler.reasons import Action, EventType, Reason, Status
from reconciler.settings import Settings
from reconciler.telemetry.health import Health
from reconciler.telemetry.metrics import Backlog

_LOCATOR_PAGE = 2000


class Claim(NamedTuple):
    fence: str
    events: list[str]
    lane: str
    suspects: bool
    now: str


class DocumentRow(NamedTuple):
    id: str
    status: str
    locator: str | None
    locator_hash: str | None


class Prepared(NamedTuple):
    id: str
    event_type: EventType
    state: str
    abandon: bool
    progress: object
    last_page: bool
    documents: list[DocumentRow]


class LiveLocators(NamedTuple):
    checked: list[str]
    locators: list[str]
    next: object


class Completion(NamedTuple):
    succeeded: list[tuple[str, float]]
    left: list[tuple[str, str | None, str]]
    counts: dict[str, int]


class Verdict(NamedTuple):
    action: Action
    reason: Reason | None
    progress: dict[str, Any] | None


@dataclass
class Queue:
    settings: Settings
    owner: str
    _batches: Pool
    _renewals: Pool
    _loops: Pool

    async def claim(self, size: int, lane: str, *, alone: bool, retries_before: str | None) -> Claim:
        reply = await self._loops.call(
            "claim",
            owner=self.owner,
            lease_seconds=self.settings.lease_seconds,
            types=self.settings.event_types,
            size=size,
            lane=lane,
            alone=alone,
            retries_before=retries_before,
        )
        return Claim(**reply)

    async def prepare(self, fence: str, events: list[str], documents: int, cursor: str | None = None) -> list[Prepared]:
        rows = await self._batches.call(
            "prepare", owner=self.owner, fence=fence, events=events, size=documents, cursor=cursor
        )
        return [
            Prepared(id, EventType(kind), state, abandon, progress, last, [DocumentRow(*row) for row in page])
            for id, kind, state, abandon, progress, last, page in rows
        ]

    async def live_locators(self, fence: str, events: list[str], documents: list[str], start: object) -> LiveLocators:
        reply = await self._batches.call(
            "live_locators",
            owner=self.owner,
            fence=fence,
            events=events,
            checking=documents,
            start=start,
            size=_LOCATOR_PAGE,
        )
        return LiveLocators(**reply)

    async def renew(self, fence: str, events: Iterable[str]) -> tuple[list[str], list[str]]:
        """Returns the events renewed and the events lost."""
        reply = await self._renewals.call(
            "renew",
            owner=self.owner,
            fence=fence,
            events=list(events),
            lease_seconds=self.settings.lease_seconds,
        )
        return reply["renewed"], reply["lost"]

    async def complete(
        self,
        fence: str,
        events: list[str],
        closing: list[str],
        documents: list[tuple[str, str, str | None, str | None]],
        budget: int,
    ) -> Completion:
        reply = await self._batches.call(
            "complete",
            owner=self.owner,
            fence=fence,
            events=events,
            closing=closing,
            documents=documents,
            size=budget,
        )
        return Completion(**reply)

    async def settle(self, fence: str, verdicts: Mapping[str, Verdict]) -> dict[str, Status | None]:
        """Returns the new status of each event still held, or None for one that is locked."""
        reply = await self._batches.call(
            "settle",
            owner=self.owner,
            fence=fence,
            verdicts={event: verdict._asdict() for event, verdict in verdicts.items()},
            base_seconds=self.settings.retry_base_seconds,
            max_seconds=self.settings.retry_max_seconds,
        )
        return {event: None if status == "locked" else Status(status) for event, status in reply.items()}

    async def release(self) -> tuple[int, bool]:
        """Returns how many leases were released, and whether any is left because it is locked."""
        reply = await self._loops.call("release", owner=self.owner)
        return reply["released"], reply["locked"]

    async def recover(self, size: int) -> tuple[list[tuple[EventType, Status]], list[str]]:
        """Returns what was recovered, and the SQLSTATE of each event that could not be."""
        rows = await self._loops.call("recover", types=self.settings.event_types, size=size)
        return (
            [(EventType(event_type), Status(status)) for event_type, status in rows if event_type],
            [sqlstate for event_type, sqlstate in rows if not event_type],
        )

    async def wake(self, reasons: Collection[Reason], size: int) -> int:
        return int(await self._loops.call("wake", reasons=list(reasons), size=size))

    async def retain(self, size: int) -> int:
        days = self.settings.retention_days
        return int(await self._loops.call("retain", types=self.settings.event_types, days=days, size=size))

    async def snapshot(self) -> tuple[Backlog, float]:
        """Returns the backlog, and the seconds that the server took to count it."""
        reply = await self._loops.call("snapshot")
        return read_backlog(reply), reply["seconds"]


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
