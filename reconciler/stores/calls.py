"""How calls to any store are bounded, and how they fail."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import anyio
from prometheus_client import Histogram

from reconciler.finding import Finding
from reconciler.reasons import Reason
from reconciler.setting_names import naming
from reconciler.telemetry.logs import describe

T = TypeVar("T")

# Enough to keep a core busy with look-ups that take 20 ms each. Every TLS connection costs a quarter of a MiB.
CALLS_AT_ONCE = 64

# Asked before every storage call, from any thread. Once it says no, no call may start.
Permit = Callable[[], bool]


def always() -> bool:
    """The permit for calls that belong to no event."""
    return True


class NotPermitted(Exception):
    pass


class Outage(Exception):
    """The whole store is unusable, so no event is to blame."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason

    def remedy(self, setting: str) -> str:
        """For the store that this variable declares."""
        return naming(setting, self.reason.remedy)

    def finding(self, check: str, fix: str | None = None) -> Finding:
        return Finding(check, "problem", f"{self.reason} ({describe(self)['exception']}).", fix or self.reason.remedy)


class PartialOutage(Outage):
    """Only real work can show that it is over, so the store's work goes on."""


@dataclass(frozen=True)
class Timer:
    """The time limit and the latency metric of one store. A kind puts it around each of its requests."""

    seconds: float
    latency: Histogram | None = None

    @contextmanager
    def call(self) -> Iterator[None]:
        """Raises TimeoutError."""
        with self.latency.time() if self.latency else nullcontext(), anyio.fail_after(self.seconds):
            yield


async def for_each(items: Iterable[T], job: Callable[[T], Awaitable[None]], at_once: int = CALLS_AT_ONCE) -> None:
    """Runs jobs a bounded number at a time. After an outage or a refused permit, starts no more."""
    pending = list(items)[::-1]
    stops: list[Exception] = []

    async def work() -> None:
        try:
            while pending and not stops:
                await job(pending.pop())
        except (Outage, NotPermitted) as error:
            stops.append(error)

    async with anyio.create_task_group() as group:
        for _ in range(min(len(pending), at_once)):
            group.start_soon(work)
    if stops:
        raise stops[0]
