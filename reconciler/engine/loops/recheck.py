"""Checks again what a live row or a link has kept. Whatever seems free becomes a new event."""

import time
from datetime import datetime

from reconciler.engine.queue import Queue
from reconciler.telemetry.logs import log

# How long a single run spends on it. The next run goes on with the oldest of the rest.
SINGLE_RUN_SECONDS = 60
_PAGE = 200
_INTERVAL = 5


async def recheck(queue: Queue, before: datetime | None = None) -> float:
    """Without `before`, an entry is due after a day."""
    (row,) = await queue.call("recheck", before=before, size=_PAGE)
    if row["events"]:
        log.info("remembered_freed", events=row["events"])
    return 0 if row["checked"] == _PAGE else _INTERVAL


async def recheck_all(queue: Queue) -> None:
    (row,) = await queue.call("recheck", before=None, size=0)
    before, until = datetime.fromisoformat(row["now"]), time.monotonic() + SINGLE_RUN_SECONDS
    while await recheck(queue, before) == 0 and time.monotonic() < until:
        pass
