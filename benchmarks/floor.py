"""The floor: python -m benchmarks.floor JOB_FILE. FLOOR_BATCH and FLOOR_WORKERS are for tuning it."""

import asyncio
import os

from benchmarks.bare import contend

BATCH = int(os.environ.get("FLOOR_BATCH", 1000))
WORKERS = int(os.environ.get("FLOOR_WORKERS", 4))


async def work(bare, items):
    # At least three batches for each worker, so that storage and SQL overlap and no core idles at the end.
    size = min(BATCH, -(-len(items) // (3 * WORKERS)))
    starts, events = iter(range(0, len(items), size)), bare.job["events"]

    async def worker():
        for start in starts:
            # With events, this is the least that any worker must add: one write to lease each, and one to end it.
            if events:
                await bare.pool.execute("SELECT bare_mark($1, 'leased')", events[start : start + size])
            await bare.delete(items[start : start + size])
            if events:
                await bare.pool.execute("SELECT bare_mark($1, 'succeeded')", events[start : start + size])

    await asyncio.gather(*(worker() for _ in range(WORKERS)))


contend(work, WORKERS)
