"""Uploads by the thousand. Unsigned requests cost a fraction of the SDK's."""

import asyncio
import json
from urllib.parse import quote

import aiohttp
from yarl import URL


def allow_unsigned_uploads(bucket):
    statement = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:PutObject",
        "Resource": f"arn:aws:s3:::{bucket.name}/*",
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    bucket.client.put_bucket_policy(Bucket=bucket.name, Policy=policy)


async def upload(bucket, keys, written=None):
    """MinIO dates the objects `written`, as it does for a mirror of another bucket."""
    headers = {"X-Minio-Source-Mtime": written.isoformat()} if written else {}
    pending = iter(keys)

    async def work(session):
        for key in pending:
            url = URL(f"{bucket.endpoint}/{bucket.name}/{quote(key)}", encoded=True)
            async with session.put(url, data=b"x", raise_for_status=True):
                pass

    async with aiohttp.ClientSession(headers=headers) as session:
        await asyncio.gather(*(work(session) for _ in range(8)))
