"""Step 6. Puts the events that have not succeeded back in the queue, or ends them."""

from collections.abc import Collection, Sequence
from functools import partial

import anyio

from reconciler.engine.batch import Batch
from reconciler.engine.queue import Verdict
from reconciler.engine.verdict import verdict
from reconciler.reasons import Reason

_TRIES = 10
# Without a `min_age`, how long the row of an upload that arrived during the cleanup has to be committed.
_NEW_UPLOAD_SECONDS = 300


def judge(batch: Batch, events: Collection[str]) -> dict[str, Verdict]:
    """An event that has succeeded gets no verdict."""
    verdicts = {}
    for event in events:
        if event in batch.succeeded:
            batch.tally.note_success(batch.pages[event][0])
        else:
            found = verdict(batch.pages[event], batch.states)
            young = found.reason is Reason.OBJECT_TOO_YOUNG
            verdicts[event] = found._replace(seconds=_seconds_to_ripen(batch, event)) if young else found
    return verdicts


async def record(batch: Batch, verdicts: dict[str, Verdict]) -> None:
    async def attempt(events: Sequence[str]) -> None:
        for _ in range(_TRIES):
            some = {event: verdicts[event] for event in events}
            settled = await batch.lease.retry(partial(batch.worker.queue.settle, batch.lease.fence, some))
            for row in settled:
                batch.tally.note_verdict(row, verdicts[row.event])
            if not (events := [row.event for row in settled if row.status is None]):
                return
            await anyio.sleep(0.1)

    # One that cannot be settled is left for its lease to expire.
    await batch.find_failures(list(verdicts), attempt)


def _seconds_to_ripen(batch: Batch, event: str) -> float:
    pages = batch.pages[event]
    known = [batch.ripe_in[item.locator] for page in pages for item in page.items if item.locator in batch.ripe_in]
    return max(known, default=pages[0].min_age or _NEW_UPLOAD_SECONDS)
