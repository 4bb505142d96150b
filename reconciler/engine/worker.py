"""What all batches of a replica share."""

from dataclasses import dataclass
from functools import partial

import anyio

from reconciler.engine.doubt import Doubt
from reconciler.engine.queue import Queue
from reconciler.engine.rate_limiter import RateLimiter
from reconciler.engine.sharing import SharingCheck
from reconciler.engine.sightings import Sightings
from reconciler.engine.surveys import Surveys
from reconciler.engine.walks import Walks
from reconciler.ownership.owner import Ownership
from reconciler.settings import Settings
from reconciler.stores.store import Outcome
from reconciler.stores.stores import Stores
from reconciler.telemetry.metrics import Metrics


@dataclass
class Worker:
    settings: Settings
    queue: Queue
    stores: Stores
    # For each store's name, and the journal's.
    owners: dict[str, Ownership]
    metrics: Metrics
    # Whether this is a single run, which ends when nothing is due.
    once: bool
    # Whether the database reports a fault of the host, and so hands out no work.
    host_has_fault: bool = False
    # Whether the last purge failed for a fault of the whole database. Until one works again, each purge is
    # rehearsed before its objects are deleted.
    purges_fail: bool = False
    # How many items the database has refused since a purge last worked.
    refused_in_a_row: int = 0

    def __post_init__(self) -> None:
        for outcome in set(Outcome) - {Outcome.NONE, Outcome.UNVERIFIED}:
            self.metrics.objects.labels(outcome)
        self.metrics.store_paused.labels("database").set_function(lambda: self.host_has_fault or self.purges_fail)
        for name, owner in self.owners.items():
            self.metrics.store_not_ours.labels(name).set_function(partial(getattr, owner, "foreign"))
        self.sharing = SharingCheck(self.queue, Doubt(self.stores), Surveys(may_rest=not self.once))
        self.walks = Walks()
        self.sightings = Sightings(self.queue)
        self.rate_limiter = RateLimiter(self.settings.max_rows_per_second)
        # One batch at a time may wait for slow rows, so that they can never take every slot.
        self.slow_lane = anyio.Lock()
        # Under a rate limit, a batch is no more than one transaction's worth of items.
        self.batch_size = min(self.settings.batch_size, self.rate_limiter.budget)
