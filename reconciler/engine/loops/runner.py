"""Timing, backoff and shutdown for every loop."""

import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

import anyio

from reconciler.errors import UsageError
from reconciler.postgres.pool import WrongSchema
from reconciler.telemetry.health import Health
from reconciler.telemetry.logs import describe, log
from reconciler.telemetry.metrics import Metrics

# One bounded pass, which returns the seconds to wait before the next.
Pass = Callable[[], Awaitable[float]]

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 4


class Loop(NamedTuple):
    name: str
    one_pass: Pass
    # How many times as long as usual a pass may take before the process counts as stuck.
    limits: float = 1


@dataclass
class Runner:
    stop: anyio.Event
    health: Health
    metrics: Metrics

    async def repeat(self, name: str, one_pass: Pass, limits: float = 1) -> None:
        """Until the daemon stops, or a pass asks to wait for ever."""
        failures = self.metrics.loop_failures.labels(name)
        backoff = 0.0
        while not self.stop.is_set():
            try:
                with self.health.watch(name, limits):
                    wait = await one_pass()
            except (WrongSchema, UsageError):
                raise
            except Exception as error:
                failures.inc()
                log.error("loop_failed", loop=name, **describe(error))
                backoff = min(max(backoff * 2, _FIRST_BACKOFF), _LONGEST_BACKOFF)
                wait = backoff * random.uniform(0.5, 1)
            else:
                if backoff:
                    log.info("loop_resumed", loop=name)
                backoff = 0
            if wait == math.inf:
                return
            with anyio.move_on_after(wait):
                await self.stop.wait()
