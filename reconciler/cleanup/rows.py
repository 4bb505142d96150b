"""The completion step: fenced transactions that delete rows and write receipts."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from reconciler.cleanup.lease import Lease
from reconciler.cleanup.pace import Pace
from reconciler.cleanup.parts import Item, round_of
from reconciler.cleanup.report import Report
from reconciler.cleanup.rounds import Document, Round
from reconciler.database.pool import StatementFailed
from reconciler.database.queue import Completion, Queue
from reconciler.reasons import Reason

# What is left after this many goes to the back of its lane.
_TRANSACTIONS = 8
# Each busy transaction waits out a lock timeout. This many single out one locked row of a full batch.
_BUSY_TRANSACTIONS = 12


def reason_for(error: StatementFailed) -> Reason:
    if error.busy:
        return Reason.ROW_BUSY
    return Reason.ROW_REFERENCED if error.sqlstate in ("23503", "23001") else Reason.STATEMENT_FAILED


def _stop(items: list[Item], reason: Reason) -> None:
    for item in items:
        if isinstance(item, Round):
            item.reason = reason
        else:
            item.stop(reason)


@dataclass
class Rows:
    queue: Queue
    lease: Lease
    pace: Pace
    report: Report
    _busy: int = 0

    async def remove(self, items: list[Item], tries: int = 2) -> None:
        for _ in range(_TRANSACTIONS):
            if not items:
                return
            try:
                items = await self._complete(items)
            except StatementFailed as error:
                self.report.note_failure(error)
                self._busy += error.busy
                await self._isolate(items, error, tries)
                return

    async def _isolate(self, items: list[Item], error: StatementFailed, tries: int) -> None:
        """Tries once more, then halves the set until what fails stands alone."""
        reason = reason_for(error)
        if error.busy and self._busy > _BUSY_TRANSACTIONS:
            _stop(items, reason)
        elif tries > 1:
            await self.remove(items, 1)
        elif len(items) > 1:
            await self.remove(items[: len(items) // 2], 1)
            await self.remove(items[len(items) // 2 :], 1)
        else:
            _stop(items, reason)
            if isinstance(items[0], Document):
                await self._remove_only_chunks(items[0])

    async def _remove_only_chunks(self, document: Document) -> None:
        """What blocks a document's row, or its KB's, need not keep its text in the database."""
        only_chunks = replace(document, outcome=None)
        with suppress(StatementFailed):
            for _ in range(_TRANSACTIONS):
                if not await self._complete([only_chunks]):
                    return

    async def _complete(self, items: list[Item]) -> list[Item]:
        """One transaction. Returns what needs another."""
        rounds = {round.id: round for round in map(round_of, items)}
        documents = {(item.round.id, item.row.id): item for item in items if isinstance(item, Document)}
        call = partial(
            self.queue.complete,
            self.lease.fence,
            list(rounds),
            [round.id for round in rounds.values() if round.closing],
            [(*key, document.row.locator_hash, document.outcome) for key, document in documents.items()],
            self.pace.budget,
        )
        async with self.pace.turn():
            done: Completion = await self.lease.persist(call)
            rows = done.counts.get("chunks_deleted", 0) + done.counts.get("documents_deleted", 0)
            # A page of history is in no receipt, but is as much work.
            self.pace.charge(rows + self.pace.budget * any(state == "detaching" for _, _, state in done.left))
        self.report.counts.update(done.counts)

        for event, seconds in done.succeeded:
            rounds[event].succeeded_after = seconds
        for document in documents.values():
            document.finished = document.counted = True
        again: list[Item] = []
        for event, document_id, state in done.left:
            unfinished = state in ("more", "detaching")
            if document_id is not None:
                document = documents[event, document_id]
                if unfinished:
                    document.finished = False
                    again.append(document)
                elif state == Reason.ROW_BUSY:
                    document.stop(Reason.ROW_BUSY)
                    document.counted = False
            elif unfinished:
                again.append(rounds[event])
            else:
                rounds[event].reason = Reason.of(state)
        return again
