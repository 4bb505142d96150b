"""Returns the events of dead or frozen workers to the queue."""

from collections import Counter

from reconciler.engine.queue import Queue
from reconciler.reasons import Status
from reconciler.telemetry.logs import log
from reconciler.telemetry.metrics import Metrics

_PAGE = 1000


async def recover(queue: Queue, metrics: Metrics) -> float:
    rows = await queue.recover(_PAGE)
    recovered = [(row.event_type, row.status) for row in rows if row.status]
    refused = [row.refusal for row in rows if row.refusal]
    if refused:
        metrics.loop_failures.labels("recovery").inc()
        log.error("leases_not_recovered", events=len(refused), sqlstate=refused[0])
    for (event_type, status), count in Counter(recovered).items():
        metrics.recoveries.labels(event_type).inc(count)
        if status == Status.DEAD_LETTERED:
            metrics.outcomes.labels(event_type, status).inc(count)
    if recovered:
        log.warning("leases_recovered", events=len(recovered), **Counter(status for _, status in recovered))
    return 0 if len(recovered) == _PAGE else min(queue.settings.lease_seconds / 4, 2)
