"""RECONCILER_MAX_ROWS_PER_SECOND, shared by all batches of a replica."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

_TRANSACTION_ROWS = 20_000


class RateLimiter:
    def __init__(self, rows_per_second: int) -> None:
        self._rate = rows_per_second
        self._turn = anyio.Lock()
        self._free_at = 0.0
        # Under a limit, transactions are small enough that no pause between them is long.
        self.budget = min(_TRANSACTION_ROWS, max(rows_per_second // 4, 1)) if self._rate else _TRANSACTION_ROWS

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if not self._rate:
            yield
            return
        async with self._turn:
            await anyio.sleep(max(self._free_at - time.monotonic(), 0))
            self._free_at = time.monotonic()
            yield

    def charge(self, rows: int) -> None:
        if self._rate:
            self._free_at += rows / self._rate
