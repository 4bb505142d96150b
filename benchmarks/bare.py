"""Deleting with no queue, lease or check: what the floor does in batches and the peer one document at a time."""

import asyncio
import json
import os
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import quote

import asyncpg
import uvloop
from aiobotocore.config import AioConfig
from aiobotocore.session import AioSession

# One call, one transaction, and plans that are made once.
NODEASE_FUNCTIONS = """
    DROP TRIGGER reconciler_hidden_document_awaits_purge ON documents;
    CREATE FUNCTION bare_delete(ids uuid[], kbs uuid[]) RETURNS void LANGUAGE plpgsql
    SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
    BEGIN
        DELETE FROM document_chunks WHERE document_id = ANY (ids);
        DELETE FROM document_versions WHERE legacy_document_id = ANY (ids);
        DELETE FROM documents WHERE id = ANY (ids);
        IF kbs <> '{}' THEN
            DELETE FROM knowledge_bases WHERE id = ANY (kbs);
        END IF;
    END $$;
    CREATE FUNCTION bare_mark(ids uuid[], new_status text) RETURNS void LANGUAGE plpgsql
    SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
    BEGIN
        UPDATE knowledge_ingestion_outbox SET status = new_status, updated_at = now() WHERE id = ANY (ids);
    END $$
"""
# The application has already deleted the rows that owned the chunks.
MODEL_FUNCTIONS = """
    CREATE FUNCTION bare_delete(ids uuid[], kbs uuid[]) RETURNS void LANGUAGE plpgsql
    SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
    BEGIN
        DELETE FROM chunk WHERE file_id = ANY (ids);
    END $$
"""


class Bare:
    def __init__(self, job, pool, s3):
        self.job, self.pool, self.s3 = job, pool, s3
        self.requests = asyncio.Semaphore(32)
        self.root = None if s3 else os.open(job["root"], os.O_RDONLY)

    async def delete(self, items):
        names = [name for _, _, name in items]
        if self.job["folders"]:
            for name in names:
                await self._empty(f"{name}/")
        elif self.s3:
            await self._delete_keys(names)
        elif len(names) == 1:
            self._unlink(names)
        else:
            await asyncio.to_thread(self._unlink, names)
        kbs = [kb for _, kb, _ in items] if self.job["deletes"] == "kbs" else []
        await self.pool.execute("SELECT bare_delete($1, $2)", [document for document, _, _ in items], kbs)

    def _unlink(self, names):
        for name in names:
            os.unlink(name, dir_fd=self.root)

    async def _delete_keys(self, keys):
        if self.job["look_ups"]:
            entries = await asyncio.gather(*map(self._look_at_age if self.job["ages"] else self._look_up, keys))
        else:
            entries = [{"Key": key} for key in keys]
        if len(entries) == 1:
            await self.s3.delete_object(Bucket=self.job["bucket"], **entries[0])
        else:
            await self.s3.delete_objects(Bucket=self.job["bucket"], Delete={"Objects": entries, "Quiet": True})

    async def _empty(self, prefix):
        """It lists on while up to four pages are being deleted, as the other floors have four workers."""
        bucket, deleting = self.job["bucket"], asyncio.Semaphore(4)

        async def delete(page):
            entries = [{"Key": item["Key"]} for item in page["Contents"]]
            await self.s3.delete_objects(Bucket=bucket, Delete={"Objects": entries, "Quiet": True})
            deleting.release()

        async with asyncio.TaskGroup() as tasks:
            async for page in self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
                if page["KeyCount"]:
                    await deleting.acquire()
                    tasks.create_task(delete(page))

    async def _look_at_age(self, key):
        """The one request for each of a model's objects that reconciler makes too."""
        async with self.requests:
            reply = await self.s3.head_object(Bucket=self.job["bucket"], Key=key)
        assert reply["LastModified"].timestamp() < time.time() - 300, "the object is too young"
        return {"Key": key}

    async def _look_up(self, key):
        """The one request for each object that reconciler makes too."""
        async with self.requests:
            if self.job["versioned"]:
                reply = await self.s3.list_object_versions(Bucket=self.job["bucket"], Prefix=key, MaxKeys=200)
                return {"Key": key, "VersionId": reply["Versions"][0]["VersionId"]}
            try:
                await self.s3.head_object(Bucket=self.job["bucket"], Key=quote(key))
            except self.s3.exceptions.ClientError:
                return {"Key": key}


def contend(work, connections):
    """Runs `work(bare, items)` on the job in the file that argv names, and prints the seconds that it took."""
    job = json.loads(Path(sys.argv[1]).read_text())

    async def nothing(_):
        pass

    async def timed():
        started = time.monotonic()
        async with AsyncExitStack() as stack:
            s3 = None
            if job["endpoint"]:
                config = AioConfig(max_pool_connections=64, parameter_validation=False)
                client = AioSession().create_client("s3", endpoint_url=job["endpoint"], config=config)
                s3 = await stack.enter_async_context(client)
            pool = await asyncpg.create_pool(job["dsn"], min_size=connections, max_size=connections, reset=nothing)
            finished = await work(Bare(job, pool, s3), job["items"]) or time.monotonic()
            closing = time.monotonic()
            if job["deletes"] == "one kb":
                await pool.execute("SELECT bare_delete('{}', $1)", [job["items"][0][1]])
            print(finished - started + time.monotonic() - closing)
            pool.terminate()

    uvloop.run(timed())
