"""The last step: telling the database what is to become of the events that have not succeeded."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import anyio

from reconciler.cleanup.lease import Lease
from reconciler.cleanup.report import Report
from reconciler.cleanup.rounds import Round
from reconciler.database.connection import DatabaseError
from reconciler.database.pool import StatementFailed
from reconciler.database.queue import Queue, Verdict
from reconciler.reasons import Action, Reason

_TRIES = 10


def _of_unfinished(rounds: Iterable[Round]) -> dict[str, Verdict]:
    return {round.id: round.verdict() for round in rounds if round.succeeded_after is None}


@dataclass
class Verdicts:
    queue: Queue
    lease: Lease
    report: Report
    _unprepared: dict[str, Verdict] = field(default_factory=dict)

    def note_unprepared(self, events: Iterable[str], reason: Reason) -> None:
        self._unprepared.update(dict.fromkeys(events, Verdict(reason.action, reason, None)))

    async def settle(self, rounds: list[Round]) -> None:
        verdicts = self._unprepared | _of_unfinished(rounds)
        self.report.reasons.update(verdict.reason for verdict in verdicts.values() if verdict.reason)
        if Reason.ROW_BUSY in self.report.reasons:
            # Its first retries are due at once; this gives the other transaction time to end.
            await anyio.sleep(0.1)
        await self._apply(verdicts)
        succeeded = sum(round.succeeded_after is not None for round in rounds)
        self.report.lost_fences = len(self.lease.events) - len(self.report.statuses) - succeeded

    async def save_progress(self, rounds: list[Round]) -> None:
        """At shutdown. The release that follows would forget which objects we deleted."""
        saved = {
            event: Verdict(Action.CONTINUE, None, verdict.progress)
            for event, verdict in _of_unfinished(rounds).items()
            if verdict.progress
        }
        if saved:
            with anyio.move_on_after(1, shield=True), suppress(DatabaseError):
                await self.queue.settle(self.lease.fence, saved)

    async def _apply(self, left: dict[str, Verdict]) -> None:
        for _ in range(_TRIES):
            if not left:
                return
            try:
                statuses = await self.lease.persist(partial(self.queue.settle, self.lease.fence, left))
            except StatementFailed as error:
                if not error.busy:
                    # One that cannot be settled is left for its lease to expire.
                    self.report.note_failure(error)
                    verdicts = list(left.items())
                    if len(verdicts) > 1:
                        await self._apply(dict(verdicts[::2]))
                        await self._apply(dict(verdicts[1::2]))
                    return
                statuses = dict.fromkeys(left)
            self.report.statuses |= {event: status for event, status in statuses.items() if status}
            if left := {event: left[event] for event, status in statuses.items() if status is None}:
                await anyio.sleep(0.1)
