"""The events of one claim, and what the steps have learnt about them so far."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from reconciler.bisection import bisect
from reconciler.engine.items import FINISHED, Item, Page, Progress, State
from reconciler.engine.lease import Lease
from reconciler.engine.tally import Tally
from reconciler.engine.verdict import reason_for
from reconciler.engine.worker import Worker
from reconciler.postgres.connection import DatabaseError
from reconciler.postgres.pool import StatementFailed
from reconciler.reasons import Action, Reason

T = TypeVar("T")


class Batch:
    def __init__(self, worker: Worker, lease: Lease) -> None:
        self.worker = worker
        self.lease = lease
        # On the wall clock.
        self.began = time.time()
        self.tally = Tally(len(lease.events))
        # By event, in their order.
        self.pages: defaultdict[str, list[Page]] = defaultdict(list)
        self.states: dict[Item, State] = {}
        # The events of which some item is done, and those of which nothing is left.
        self.progressing: set[str] = set()
        self.succeeded: set[str] = set()
        # The seconds until each object that was too young is old enough.
        self.ripe_in: dict[object, float] = {}

    def first_page(self, item: Item) -> Page:
        """It holds what is known of the item's event as a whole."""
        return self.pages[item.event][0]

    def note_states(self, states: Mapping[Item, State]) -> None:
        """Items that are done leave their pages, since no verdict needs them and a batch can have very many."""
        done = {item for item, state in states.items() if state in FINISHED}
        self.succeeded |= {item.event for item in done if states[item] is Progress.SUCCEEDED}
        self.states |= {item: state for item, state in states.items() if item not in done}
        events = {item.event for item in done}
        self.progressing |= events
        for page in (page for event in events for page in self.pages[event]):
            page.items = [item for item in page.items if item not in done]

    async def find_failures(
        self, things: Sequence[T], step: Callable[[Sequence[T]], Awaitable[None]]
    ) -> dict[T, Reason]:
        """Runs a step that waits for no single row, so whatever makes it wait applies to all that it was given."""
        waiting: dict[T, Reason] = {}

        async def attempt(some: Sequence[T]) -> Reason | None:
            try:
                await step(some)
            except Exception as error:
                if isinstance(error, DatabaseError) and not isinstance(error, StatementFailed):
                    raise
                self.tally.note_failure(error)
                if (reason := reason_for(error)).action is not Action.WAIT:
                    return reason
                self.worker.purges_fail |= reason is Reason.DATABASE_FAULT
                waiting.update(dict.fromkeys(some, reason))
            return None

        return await bisect(things, attempt) | waiting
