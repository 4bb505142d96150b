"""A backlog whose vectors are in Chroma. FLOOR_BATCH and FLOOR_WORKERS tune the floor."""

import asyncio
import os
import shutil
import time
from contextlib import closing, contextmanager

import aiohttp

from benchmarks import comparison, drain, model_data
from benchmarks.data import Workload
from benchmarks.figures import in_turns, spread
from benchmarks.hosts import Model
from tests.support.chroma import Chroma, chroma_url

BATCH = int(os.environ.get("FLOOR_BATCH", 500))
WORKERS = int(os.environ.get("FLOOR_WORKERS", 4))

_WORKLOAD = Workload("Chroma: 20,000 rows, one transaction each", 20_000, deletes="rows")
# These rows are not deleted, and their records must stay.
_LIVE = 100
_COLLECTION = "chunks"
_TABLE = "CREATE TABLE public.file (id uuid PRIMARY KEY, tenant uuid NOT NULL)"
_MODEL = f"""
[tables.file]
tenant = "tenant"
vectors = [{{ store = "rag", collection = "{_COLLECTION}", where = {{ file_id = "{{id}}" }} }}]
"""


async def chroma(rig, repeats):
    """Each contender gets its own copy of the same database and of the same folder of Chroma's."""
    workload = rig.scaled(_WORKLOAD)
    keys = await _fill_database(rig, workload)
    deleted, live = keys[: workload.documents], keys[workload.documents :]
    shutil.rmtree(template := rig.postgres.folder / "chroma", ignore_errors=True)
    with chroma_url(template) as url, closing(Chroma(url)) as store:
        store.add(_COLLECTION, records := _records(keys))
    staying = {id for id, fields in records.items() if fields["file_id"] in live}

    race = comparison.Race()
    for _, contender in in_turns(["floor", "reconciler"], repeats):
        with _copy(template, store.database) as copy:
            async with rig.copy("workload") as db:
                await rig.settle(db)
                run = await (_floor(copy, deleted) if contender == "floor" else _reconciler(rig, workload, db, copy))
            assert copy.ids(_COLLECTION) == staying, f"{contender} left or lost records"
        race.runs[contender].append(run)
    times = f"{spread(race.seconds('reconciler'))} against {spread(race.seconds('floor'))}"
    yield f"{_WORKLOAD.name}, against the plain floor", f"{race.of('floor')}: {times}; the target is 70%"
    memory = max(run.memory for run in race.runs["reconciler"])
    yield f"{_WORKLOAD.name}: peak memory", f"{memory:.0f} MiB; the target is 100 MiB"


async def _fill_database(rig, workload):
    """Returns the rows' keys, with the deleted ones first."""
    async with rig.copy(await rig.with_model(_TABLE, _MODEL), "workload") as db:
        rows = await db.fetch(
            """INSERT INTO file SELECT md5('d' || n)::uuid, md5('o' || n % 100)::uuid FROM generate_series(1, $1) n
               RETURNING id::text""",
            workload.documents + rig.size(_LIVE),
        )
        await model_data.request_deletes(db, workload)
        await db.execute("VACUUM (ANALYZE, FREEZE)")
    return [key for (key,) in rows]


def _records(keys):
    return {f"{key}-{page}": {"file_id": key, "page": page} for key in keys for page in range(_WORKLOAD.chunks)}


@contextmanager
def _copy(template, database):
    folder = shutil.copytree(template, template.with_name("chroma-run"))
    try:
        with chroma_url(folder) as url, closing(Chroma(url, database)) as store:
            # The first write loads the index, which a server in use has done long ago.
            store.add(_COLLECTION, {"warm": {}})
            store.call("POST", f"/{store.create(_COLLECTION)}/delete", {"ids": ["warm"]})
            yield store
    finally:
        shutil.rmtree(folder)


async def _floor(store, keys):
    """It is given the keys for free, and neither looks first nor reads back."""
    collections = f"{store.endpoint}/api/v2/tenants/default_tenant/databases/{store.database}/collections"
    url, starts = f"{collections}/{store.create(_COLLECTION)}/delete", iter(range(0, len(keys), BATCH))

    async def worker(session):
        for start in starts:
            async with session.post(url, json={"where": {"file_id": {"$in": keys[start : start + BATCH]}}}) as reply:
                await reply.read()

    started = time.monotonic()
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(worker(session) for _ in range(WORKERS)))
    return drain.Run(time.monotonic() - started)


async def _reconciler(rig, workload, db, store):
    run = await drain.timed(rig, workload, db, local_root=None, store_rag_url=store.url)
    counted = await db.fetchval(f"SELECT sum((safe_metadata -> 'vectors_deleted')::int) FROM {Model.events}")
    assert counted == workload.documents * workload.chunks, counted
    return run
