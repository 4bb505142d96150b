"""Tells the outage of a remote store from the failure of one object.

Whatever fails is followed by a probe. If that fails too, the store has an outage; only what keeps failing
between good probes is blamed on its object.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import anyio

from reconciler.stores.calls import Outage, Permit

T = TypeVar("T")

TRIES = 3
_RETRY_SECONDS = (0.2, 1, 3)


class RequestFailed(Exception):
    @property
    def outage(self) -> Outage:
        """What this means if the probe fares the same."""
        raise NotImplementedError


class Prober:
    def __init__(self, probe: Callable[[Permit], Awaitable[None]]) -> None:
        self._probe = probe
        self._probing = anyio.Lock()
        self._last_probe: tuple[float, Outage | None] = (0, None)

    async def retry(self, request: Callable[[], Awaitable[T]], permit: Permit) -> T:
        for _ in range(TRIES - 1):
            with suppress(RequestFailed):
                return await request()
            await self.confirm_up(permit)
        try:
            return await request()
        except RequestFailed:
            await self.confirm_up(permit)
            raise

    async def confirm_up(self, permit: Permit) -> None:
        """Raises Outage unless a probe begun after this call succeeds. Concurrent callers share one."""
        asked = time.monotonic()
        async with self._probing:
            if self._last_probe[0] < asked:
                begun = time.monotonic()
                try:
                    await self._probe(permit)
                    self._last_probe = (begun, None)
                except RequestFailed as error:
                    outage = error.outage
                    outage.__cause__ = error
                    self._last_probe = (time.monotonic(), outage)
            if failure := self._last_probe[1]:
                raise failure


async def retry_after_pauses(request: Callable[[], Awaitable[T]]) -> T:
    """For a sweep, which must not send the delete that a probe is."""
    for seconds in _RETRY_SECONDS:
        with suppress(RequestFailed):
            return await request()
        await anyio.sleep(seconds)
    return await request()
