"""The peer, PgQueuer: python -m benchmarks.peer JOB_FILE. PEER_BATCH and PEER_CONNECTIONS are for tuning it."""

import json
import os
import time

import asyncpg
from pgqueuer import Queries, QueueManager
from pgqueuer.domain.types import QueueExecutionMode

from benchmarks.bare import contend

BATCH = int(os.environ.get("PEER_BATCH", 1000))
CONNECTIONS = int(os.environ.get("PEER_CONNECTIONS", 16))


async def enqueue(db, items):
    queries = Queries.from_asyncpg_connection(db)
    await queries.install()
    await queries.enqueue(["delete"] * len(items), [json.dumps(item).encode() for item in items], [0] * len(items))
    await db.execute("ANALYZE pgqueuer")


async def work(bare, _items):
    """Returns when the last document was deleted, so that the queue's own winding down is not counted."""
    manager = QueueManager(Queries.from_asyncpg_connection(await asyncpg.connect(bare.job["dsn"])))
    finished = None

    @manager.entrypoint("delete")
    async def delete(job):
        nonlocal finished
        await bare.delete([json.loads(job.payload)])
        finished = time.monotonic()

    await manager.run(batch_size=BATCH, max_concurrent_tasks=5 * BATCH, mode=QueueExecutionMode.drain)
    return finished


if __name__ == "__main__":
    contend(work, CONNECTIONS)
