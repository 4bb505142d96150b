"""`min_age` goes by when an object got its name."""

import asyncio
import os
import time
from email.utils import formatdate

import pytest

from tests.support.bucket import Bucket
from tests.support.s3_proxy import s3_proxy

TABLES = "CREATE TABLE post (image text)"
MODEL = 'min_age = "{}"\n[tables.post]\nfiles = [{{ at = "{{image}}", store = "{}" }}]'
YOUNG = [("retry_scheduled", "object_too_young")]


async def test_a_file_that_is_moved_onto_a_deleted_rows_name_is_new(application):
    app = application
    await app.install(MODEL.format("1h", "local"), TABLES)
    await app.app.execute("INSERT INTO post VALUES ('a.pdf'); DELETE FROM post")
    os.utime(file := app.file("incoming"), (0, 0))
    file.rename(app.root / "a.pdf")
    await app.drain()
    assert (await app.states(), app.files()) == (YOUNG, {"a.pdf"})


async def test_an_mtime_in_the_future_delays_nothing(application):
    app = application
    await app.install(MODEL.format("1s", "local"), TABLES)
    os.utime(app.file("a.pdf"), (time.time() + 86_400,) * 2)
    await app.app.execute("INSERT INTO post VALUES ('a.pdf'); DELETE FROM post")
    await asyncio.sleep(1.1)
    await app.clean()
    assert app.files() == set()


@pytest.mark.slow
async def test_a_version_that_is_uploaded_after_the_look_up_of_its_age_stays(application, s3):
    app, bucket = application, Bucket(s3)
    await app.install(MODEL.format("2s", "s3"), TABLES)
    bucket.set_versioning()
    bucket.put("uploads/a", "uploads/b")
    await app.app.execute("INSERT INTO post VALUES ('uploads/a'), ('uploads/b'); DELETE FROM post")
    await asyncio.sleep(4)

    async def upload_again(request):
        if request.operation == "head_object" and request.keys == ["uploads/a"]:
            reply = await request.forward()
            s3.put_object(Bucket=bucket.name, Key="uploads/a", Body=b"new")
            return reply

    async with s3_proxy(bucket.endpoint) as proxy:
        app.use_bucket(bucket, proxy)
        proxy.rule = upload_again
        await app.drain()
    assert (await app.states(), "uploads/b" in bucket.versions()) == (YOUNG, False)
    assert s3.get_object(Bucket=bucket.name, Key="uploads/a")["Body"].read() == b"new"


async def test_a_versions_age_goes_by_the_stores_clock(world, bucket, proxy):
    async def run_behind(request):
        if request.operation == "list_versions":
            reply = await request.forward()
            reply.headers["Date"] = formatdate(time.time() - 600, usegmt=True)
            return reply

    bucket.set_versioning()
    bucket.put("uploads/a")
    event = await world.deleted("uploads/a")
    proxy.rule = run_behind
    await world.drain()
    assert ([await world.state(event)], bucket.keys()) == (YOUNG, {"uploads/a"})
