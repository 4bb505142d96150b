"""Keeps the journal up to date, and holds the permit without which this replica's claims get nothing."""

import time
from functools import partial

import anyio

from reconciler.engine.loops.runner import Loop
from reconciler.engine.queue import Queue
from reconciler.journal.faults import Fault, JournalError
from reconciler.journal.location import Location
from reconciler.journal.tables import JournalState, JournalTables
from reconciler.journal.writer import synchronize
from reconciler.ownership.owner import Ownership
from reconciler.reasons import Reason
from reconciler.telemetry.logs import describe, log
from reconciler.telemetry.metrics import Metrics

_COPY_SECONDS = 1
# With nothing to write, the journal is listed only this often. A permit lasts several times as long.
_COMPARE_SECONDS = 5
_PAGE = 1000


class JournalKeeper:
    def __init__(self, queue: Queue, location: Location | None, owner: Ownership | None, metrics: Metrics) -> None:
        self._owner = owner
        self._queue = queue
        self._location = location
        self._turn = anyio.Lock()
        self._last_began = self._rest_until = 0.0
        self.fault: Fault | None = None
        self._tables = JournalTables(queue.call)
        # None without a journal, and "" while the last comparison with it stands in the way.
        queue.admission = "" if location else None
        for fault in Fault:
            metrics.journal_stopped.labels(fault).set_function(lambda fault=fault: self.fault is fault)  # type: ignore[misc]

    def loops(self) -> list[Loop]:
        return [Loop("journal", self.one_pass)] if self._location else []

    async def one_pass(self) -> float:
        await self._update(wanted=False)
        return _COPY_SECONDS

    async def after_claim(self, gated: bool) -> JournalError | None:
        if not self._location:
            self._note(Fault.NOT_CONFIGURED if gated else None)
        elif gated:
            # Or a stream of deletes would get a segment each.
            earliest = self._last_began + min(self._queue.settings.poll_seconds, _COPY_SECONDS)
            await anyio.sleep(max(earliest - time.monotonic(), 0))
            await self._update(wanted=True)
            await self._explain_waiting()
        return JournalError(self.fault) if self.fault else None

    async def unblock(self) -> bool:
        return False

    async def catch_up(self) -> None:
        """For a single run: writes what waits, or raises."""
        await self._update(wanted=True)
        if self.fault:
            await self._explain_waiting()
            raise JournalError(self.fault)

    async def _explain_waiting(self) -> None:
        if self._owner and self._owner.foreign:
            while await self._queue.await_ownership(_PAGE) >= _PAGE:
                pass

    async def _is_ours(self, owner: Ownership) -> bool:
        async def compared() -> bool:
            return True

        was_foreign = owner.foreign
        if (ours := await owner.check(sees_ours=compared)) and was_foreign:
            while await self._queue.wake((Reason.STORE_NOT_OURS,), _PAGE) == _PAGE:
                pass
        return ours

    async def _update(self, *, wanted: bool) -> None:
        if not self._location or not self._owner:
            return
        async with self._turn:
            state = await self._tables.state()
            started = time.monotonic()
            if started < self._rest_until and not self._is_urgent(state, wanted):
                return
            self._last_began = started
            try:
                is_ours = partial(self._is_ours, self._owner)
                lost = (await synchronize(self._tables, self._location, state, is_ours)).lost
                self._note(Fault.BEHIND if lost else None)
            except JournalError as error:
                self._note(error.fault, **describe(error))
            self._queue.admission = "" if self.fault else state.permit
            # A database that is far behind has a long listing every time.
            took = time.monotonic() - started
            self._rest_until = started + max(_COMPARE_SECONDS, 10 * took if self.fault is Fault.BEHIND else 0)

    def _is_urgent(self, state: JournalState, wanted: bool) -> bool:
        if self.fault is Fault.BEHIND:
            return (state.pending and not (self._owner and self._owner.foreign)) or not state.lost
        return not self.fault and (wanted or state.pending or not state.compared)

    def _note(self, fault: Fault | None, **facts: str) -> None:
        if fault is not self.fault:
            if fault:
                log.error("journal_stopped", reason=fault.value, **facts)
            else:
                log.info("journal_resumed")
        self.fault = fault
