"""A bucket as a test sees it, through a client of its own."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import botocore.session
from botocore.exceptions import BotoCoreError, ClientError

from reconciler.stores.markers import PREFIX


def s3_client(endpoint):
    """Waits for the server, which listens a moment before it serves."""
    client = botocore.session.get_session().create_client("s3", endpoint_url=endpoint)
    deadline = time.monotonic() + 60
    while True:
        try:
            client.list_buckets()
            return client
        except (BotoCoreError, ClientError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


class Bucket:
    def __init__(self, client, name=None, **options):
        self.client = client
        self.endpoint = client.meta.endpoint_url
        self.name = name or f"test-{uuid.uuid4().hex[:12]}"
        client.create_bucket(Bucket=self.name, **options)

    def url(self, key):
        """The locator that the host writes today."""
        return f"https://{self.name}.s3.ap-northeast-2.amazonaws.com/{quote(key)}"

    def put(self, *keys):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda key: self.client.put_object(Bucket=self.name, Key=key, Body=b"x"), keys))

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return {item["Key"] for page in pages for item in page.get("Contents", ()) if PREFIX not in item["Key"]}

    def versions(self, owners=False):
        """The key of every version and delete marker: of the objects, or else of the owners' markers."""
        pages = self.client.get_paginator("list_object_versions").paginate(Bucket=self.name)
        kinds = ("Versions", "DeleteMarkers")
        keys = (item["Key"] for page in pages for kind in kinds for item in page.get(kind, ()))
        return sorted(key for key in keys if (PREFIX in key) == owners)

    def set_versioning(self, status="Enabled"):
        self.client.put_bucket_versioning(Bucket=self.name, VersioningConfiguration={"Status": status})
