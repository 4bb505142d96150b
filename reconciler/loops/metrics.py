"""Takes the snapshot that every scrape reads."""

from reconciler.database.queue import Queue
from reconciler.telemetry.metrics import Metrics


async def take_snapshot(queue: Queue, metrics: Metrics) -> float:
    backlog, seconds = await queue.snapshot()
    metrics.publish(backlog)
    # The larger the outbox, the less often: counting gets about half a percent of one database core.
    return min(max(seconds * 200, 2), 60)
