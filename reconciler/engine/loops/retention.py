"""Removes receipts and proofs that have had their time."""

from reconciler.engine.queue import Queue
from reconciler.telemetry.logs import log
from reconciler.telemetry.metrics import Metrics

_PAGE = 1000
_INTERVAL = 10


async def retain(queue: Queue, metrics: Metrics) -> float:
    removed = await queue.retain(_PAGE)
    if removed:
        metrics.receipts_removed.inc(removed)
        log.info("receipts_removed", events=removed)
    if expired := await queue.retain_proofs(_PAGE):
        log.info("proofs_expired", records=expired)
    return 0 if _PAGE in (removed, expired) else _INTERVAL
