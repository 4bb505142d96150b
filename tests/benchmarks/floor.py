"""The floor: python -m tests.benchmarks.floor JOB_FILE. FLOOR_BATCH and FLOOR_WORKERS are for tuning it."""

import asyncio
import os

from tests.benchmarks.bare import contend

BATCH = int(os.environ.get("FLOOR_BATCH", 1000))
WORKERS = int(os.environ.get("FLOOR_WORKERS", 3))


async def work(bare, items):
    batches = (items[start : start + BATCH] for start in range(0, len(items), BATCH))

    async def worker():
        for batch in batches:
            await bare.delete(batch)

    await asyncio.gather(*(worker() for _ in range(WORKERS)))


contend(work, WORKERS)
