"""The way through one prefix's objects, in passes from its first page to its last.

It has names, so it stays in this process. After a crash a pass starts again, and meets only what is left.
"""

import asyncio
from dataclasses import dataclass, field

from reconciler.engine.verdict import decisive
from reconciler.reasons import Reason
from reconciler.stores.locators import Locator

# So many keepers are watched for a prefix. With more, it is simply tried again each day.
KEEPERS = 64
# Each may hold descriptors. A walk that finds no place starts again in its next round, until others have ended.
_PLACES = 32
# By then another replica has most likely finished it.
_IDLE_SECONDS = 600


@dataclass
class Pass:
    cursor: object | None = None
    # Whether it has removed anything, so that another must look at what is left.
    has_removed: bool = False
    kept: int = 0
    keepers: set[str] = field(default_factory=set)
    reason: Reason | None = None
    # By the monotonic clock, when all of its objects will be old enough.
    ripe_at: float = 0

    def meet(self, reason: Reason) -> None:
        self.reason = decisive([reason, self.reason or reason])

    def keep(self, keepers: set[str]) -> None:
        self.kept += 1
        if len(self.keepers) <= KEEPERS:
            self.keepers |= keepers


@dataclass
class Walk:
    prefix: Locator
    current: Pass = field(default_factory=Pass)
    passes: int = 1
    has_seen_an_object: bool = False


class Walks:
    """Those that wait for their event's next round."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str | None, Locator], tuple[Walk, asyncio.TimerHandle]] = {}

    def resume(self, item: str | None, prefix: Locator) -> Walk:
        if not (waiting := self._waiting.pop((item, prefix), None)):
            return Walk(prefix)
        waiting[1].cancel()
        return waiting[0]

    def put_aside(self, item: str | None, walk: Walk) -> None:
        key = item, walk.prefix
        if len(self._waiting) < _PLACES and key not in self._waiting:
            self._waiting[key] = walk, asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._waiting.pop, key)
