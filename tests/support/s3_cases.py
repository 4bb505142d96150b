"""Buckets and replies that several tests of S3 start from."""

from xml.sax.saxutils import escape

from aiohttp import web

from tests.support.bulk import add_documents


async def deleted_kb(world, bucket, keys, stored=None):
    bucket.put(*keys if stored is None else stored)
    await add_documents(world.db, world.kb, keys)
    return await world.org.delete_kb(world.kb)


def keys(count):
    return [f"uploads/{n:04}.pdf" for n in range(count)]


def per_key(bucket, codes):
    """Answers HTTP 200, with an error code for some keys. One whose code is None is left out of the reply."""

    async def rule(request):
        if request.operation != "delete_objects":
            return None
        gone = [key for key in request.keys if key not in codes]
        if gone:
            bucket.client.delete_objects(Bucket=bucket.name, Delete={"Objects": [{"Key": key} for key in gone]})
        items = [f"<Deleted><Key>{escape(key)}</Key></Deleted>" for key in gone] + [
            f"<Error><Key>{key}</Key><Code>{codes[key]}</Code></Error>" for key in request.keys if codes.get(key)
        ]
        return web.Response(text=f"<DeleteResult>{''.join(items)}</DeleteResult>")

    return rule


def history(bucket, key):
    """Two versions under a delete marker."""
    bucket.put(key)
    bucket.put(key)
    bucket.client.delete_object(Bucket=bucket.name, Key=key)
