"""Takes the snapshot that every scrape reads."""

from reconciler.engine.worker import Worker
from reconciler.reasons import Status
from reconciler.telemetry.logs import log

_ENDED = (Status.SUCCEEDED, Status.CANCELLED, Status.DEAD_LETTERED)


async def take_snapshot(worker: Worker) -> float:
    if (has_fault := bool(await worker.queue.host_faults())) != worker.host_has_fault:
        worker.host_has_fault = has_fault
        if has_fault:
            log.warning("store_paused", store="database", reason="database_fault")
        else:
            log.info("store_resumed", store="database")
    backlog, seconds = await worker.queue.snapshot()
    worker.metrics.publish(backlog)
    # Another replica may have done the work that would have shown this one that purges work again.
    worker.purges_fail &= any(status not in _ENDED for status, _ in backlog.events)
    # The larger the outbox, the less often: counting gets about half a percent of one database core.
    return min(max(seconds * 200, 2), 180)
