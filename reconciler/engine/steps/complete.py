"""Step 5. Fenced transactions that delete rows and write receipts.

A set of items gets little time. If it fails, a rehearsal with no items shows whether the database as a whole is at
fault. If not, the set is bisected, so that a locked, slow or failing row holds up only itself.
"""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

import anyio

from reconciler.bisection import bisect
from reconciler.engine.batch import Batch
from reconciler.engine.items import FINISHED, Item, Progress, State
from reconciler.engine.queue import Completion, Removal
from reconciler.engine.sightings import Identity
from reconciler.engine.verdict import after_abandoning, reason_for, verdict
from reconciler.postgres.pool import StatementFailed
from reconciler.reasons import Action, Reason
from reconciler.stores.locators import Locator
from reconciler.stores.store import Address, Outcome

# A transaction stops deleting after a quarter of a second, so only a slow row makes it take this long.
_SET_SECONDS = 2
_PIECE_SECONDS = 0.5
# After this long, the items that the search has not reached go back to the queue, to make room for other work.
_SEARCH_SECONDS = 8
# What is left after this many goes to the back of its lane.
_TRANSACTIONS = 8
# A row that was skipped is most often another batch's, for a moment.
_BUSY_TRIES = 5
_REFUSALS_FOR_OUTAGE = 32

# One try at some items within a time limit, or within the database's usual one. It notes their states as it goes.
Step = Callable[[Sequence[Item], float | None, dict[Item, State]], Awaitable[object]]


class Purge:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._worker = batch.worker
        self._lease = batch.lease
        # What became of each item's object, or None if that stays and only the text is to go.
        self._outcomes: dict[Item, Outcome | None] = {}
        self._fingerprints: dict[Item, str] = {}
        self._stores: dict[Item, str] = {}
        self._search_until: float | None = None

    @property
    def has_failed(self) -> bool:
        return self._search_until is not None

    def note_objects(self, store: Address, identity: Identity | None, objects: Mapping[Item, Locator]) -> None:
        """Proofs know an object by its fingerprint, which is the same for every spelling of it."""
        # No object's path has a NUL, so a prefix is not taken for the object of the same name.
        fingerprints = {item: store.fingerprint(found.path + "\0" * found.is_prefix) for item, found in objects.items()}
        self.note_fingerprints(fingerprints, identity.fingerprint if identity else None)

    def note_fingerprints(self, fingerprints: Mapping[Item, str], store: str | None) -> None:
        self._fingerprints |= fingerprints
        if store:
            self._stores |= dict.fromkeys((item for item in fingerprints if item.rule), store)

    async def rehearse_if_in_doubt(self, items: list[Item]) -> dict[Item, State]:
        """While rows may not go, neither may their objects. Returns the states of the items that must wait."""
        if not (self._worker.purges_fail or any(item.last_reason == Reason.DATABASE_FAULT for item in items)):
            return {}
        items = [item for item in items if not item.obstacle]
        states = await self._isolate(items, self._rehearse) if items else {}
        held_back = (Progress.UNFINISHED, Reason.DATABASE_FAULT)
        return {item: state for item in items if (state := states.get(item, Progress.UNFINISHED)) in held_back}

    async def complete(self, results: Mapping[Item, Outcome | Reason]) -> dict[Item, State]:
        """Deletes the rows of these items, as far as the results for their objects allow."""
        states: dict[Item, State] = {}
        outcomes: dict[Item, Outcome | None] = {}
        for item, result in results.items():
            result = after_abandoning(result, self._batch.first_page(item))
            if isinstance(result, Outcome):
                outcomes[item] = result
            else:
                states[item] = result
                # While a store is away, every row stays. When one object fails, the text in its rows still goes.
                if result.action is not Action.WAIT:
                    outcomes[item] = None

        self._outcomes |= outcomes
        purged = await self._isolate(list(outcomes), self._delete) if outcomes else {}
        for item in outcomes:
            # An item whose object stays keeps that reason, unless its rows say otherwise.
            state = purged.get(item, Progress.UNFINISHED)
            if state is not Progress.DONE or item not in states:
                states[item] = state
            if state in FINISHED:
                del self._outcomes[item]
                self._fingerprints.pop(item, None)
                self._stores.pop(item, None)
        return states

    def slow_items(self) -> list[Item]:
        """Those that now get all the time that they need. An event that is making progress saves them for its end."""
        pages, states = self._batch.pages, self._batch.states
        slow = [item for item, state in states.items() if state is Reason.ROW_SLOW and self._outcomes.get(item)]
        progressing = {item.event for item in slow} & self._batch.progressing
        going_on = {event for event in progressing if not verdict(pages[event], states).reason}
        return [item for item in slow if item.event not in going_on]

    async def complete_slowly(self, items: list[Item]) -> dict[Item, State]:
        """Gives slow items the database's whole time limit, one by one, unless another batch is doing that."""
        states: dict[Item, State] = {}
        if not items or self._worker.slow_lane.locked():
            return states
        async with self._worker.slow_lane:
            until = time.monotonic() + self._worker.settings.database_timeout_seconds
            for item in items:
                if time.monotonic() > until:
                    break
                states[item] = Progress.UNFINISHED
                if reason := await self._attempt(self._delete, [item], None, states):
                    states[item] = Reason.STATEMENT_FAILED if reason is Reason.ROW_SLOW else reason
        return states

    async def _isolate(self, items: list[Item], step: Step) -> dict[Item, State]:
        states: dict[Item, State] = {}
        if not await self._attempt(step, items, _SET_SECONDS, states):
            # An event with no item does not use the tables at which the others failed.
            if any(item.id is not None for item in items):
                self._worker.purges_fail, self._worker.refused_in_a_row = False, 0
            return states
        until = self._search_until = self._search_until or time.monotonic() + _SEARCH_SECONDS
        left = [item for item in items if item not in states]

        try:
            overhead = await self._rehearse([], None, states)
        except StatementFailed as error:
            self._worker.purges_fail |= not error.busy
            return states | dict.fromkeys(left, Reason.ROW_BUSY if error.busy else Reason.DATABASE_FAULT)
        seconds = _PIECE_SECONDS + 2 * overhead

        async def attempt(piece: Sequence[Item]) -> Reason | None:
            reason = await self._attempt(step, piece, seconds, states)
            if reason and len(piece) == 1 and step == self._delete and reason is not Reason.DATABASE_FAULT:
                await self._delete_only_text(piece[0], seconds)
            return reason

        culprits = await bisect(left, attempt, give_up=lambda: time.monotonic() > until)
        self._worker.purges_fail = self._is_outage(culprits, states)
        return dict.fromkeys(left, Reason.DATABASE_FAULT) if self._worker.purges_fail else states | culprits

    def _is_outage(self, culprits: Mapping[Item, Reason], states: Mapping[Item, State]) -> bool:
        """A trigger that refuses every row looks like many bad rows, until there are too many with no good one."""
        reasons = set(culprits.values())
        if states or reasons != {Reason.STATEMENT_FAILED}:
            if states:
                self._worker.refused_in_a_row = 0
            return not states and reasons == {Reason.DATABASE_FAULT}
        # Those that have failed before are no evidence, because bad rows are retried together.
        fresh = sum(item.last_reason != Reason.STATEMENT_FAILED for item in culprits)
        self._worker.refused_in_a_row += fresh
        return fresh > 0 and self._worker.refused_in_a_row >= _REFUSALS_FOR_OUTAGE

    async def _attempt(
        self, step: Step, items: Sequence[Item], seconds: float | None, states: dict[Item, State]
    ) -> Reason | None:
        try:
            await step(items, seconds, states)
        except StatementFailed as error:
            self._batch.tally.note_failure(error)
            return reason_for(error)
        return None

    async def _delete_only_text(self, item: Item, seconds: float) -> None:
        """What blocks an item's own row need not keep its text in the database."""
        if item.id is not None and (outcome := self._outcomes[item]):
            self._outcomes[item] = None
            await self._attempt(self._delete, [item], seconds, {})
            self._outcomes[item] = outcome

    async def _delete(self, items: Sequence[Item], seconds: float | None, states: dict[Item, State]) -> None:
        limiter = self._worker.rate_limiter
        for number in range(1, _TRANSACTIONS + 1):
            removal = self._removal(items, [self._outcomes[item] for item in items])
            async with limiter.turn():
                done = await self._lease.retry(partial(self._worker.queue.complete, removal, seconds))
                found = _read_states(items, done)
                more = [item for item, state in found.items() if state is Progress.UNFINISHED]
                limiter.charge(limiter.budget if more else done.rows)
            self._batch.tally.counts.update(done.counts)

            busy = [item for item, state in found.items() if state is Reason.ROW_BUSY and number < _BUSY_TRIES]
            if not (items := more + busy):
                states |= found
                return
            again = set(items)
            states |= {item: state for item, state in found.items() if item not in again}
            if not more:
                await anyio.sleep(0.1)

    async def _rehearse(self, items: Sequence[Item], seconds: float | None, states: dict[Item, State]) -> float:
        removal = self._removal(items, [Outcome.DELETED] * len(items))
        took = await self._lease.retry(partial(self._worker.queue.rehearse, removal, seconds))
        states.update(dict.fromkeys(items, Progress.DONE))
        return took

    def _removal(self, items: Sequence[Item], outcomes: Sequence[Outcome | None]) -> Removal:
        real = [(item, outcome) for item, outcome in zip(items, outcomes, strict=True) if item.id is not None]
        return Removal(
            fence=self._lease.fence,
            events=list({item.event for item in items}),
            closing=list({item.event for item in items if item.on_last_page}),
            item_events=[item.event for item, _ in real],
            items=[item.id for item, _ in real],
            stamps=[item.stamp for item, _ in real],
            outcomes=[outcome for _, outcome in real],
            budget=self._worker.rate_limiter.budget,
            objects=[self._fingerprints.get(item) for item, _ in real],
            stores=[self._stores.get(item) for item, _ in real],
        )


def _read_states(items: Sequence[Item], done: Completion) -> dict[Item, State]:
    """The items of an event that is no longer held get no state."""
    succeeded = set(done.succeeded)
    states: dict[Item, State] = {}
    for item in items:
        if item.event in succeeded:
            states[item] = Progress.SUCCEEDED
        elif left := done.unfinished.get(item.event):
            state = left["items"].get(item.id) or left["state"]
            states[item] = Progress.UNFINISHED if state == "more" else Reason.of(state) if state else Progress.DONE
    return states
