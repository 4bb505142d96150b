"""A journal under a prefix in S3."""

import base64
import hashlib
from typing import Any

import anyio

from reconciler.journal.faults import Fault, JournalError
from reconciler.journal.segments import MAX_BYTES, name_at, path_of, torn
from reconciler.stores.calls import Timer, always
from reconciler.stores.markers import PREFIX
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.client import S3Client, S3Error
from reconciler.stores.s3.markers import BucketMarkers


async def _never() -> bool:
    """Only a comparison can tell that a place is the journal."""
    return False


class BucketJournal:
    def __init__(self, address: BucketAddress, timer: Timer) -> None:
        self._prefix = address.prefix
        self._timeout = timer.seconds
        self._client = S3Client(address, timer)
        place = f"{address.endpoint}/{address.bucket}"
        self.markers = BucketMarkers(self._client, place, self._prefix, self._timeout, _never)

    async def sizes(self, start: str) -> dict[str, int]:
        found = {}
        page = {"StartAfter": self._prefix + path_of(start)} if start else {}
        while True:
            reply = await self._call("list_objects_v2", "IsTruncated", Prefix=self._prefix, **page)
            for item in reply.get("Contents", ()):
                # Consoles make an empty object for a folder.
                is_folder = not item["Size"] and item["Key"].endswith("/")
                if not is_folder and not item["Key"].startswith(self._prefix + PREFIX):
                    found[name_at(item["Key"].removeprefix(self._prefix))] = item["Size"]
            if not reply["IsTruncated"]:
                return found
            page = {"ContinuationToken": reply["NextContinuationToken"]}

    async def read(self, name: str) -> bytes:
        reply = await self._call("get_object", "ContentLength", Key=self._prefix + path_of(name))
        async with reply["Body"]:
            if reply["ContentLength"] > MAX_BYTES:
                raise torn(name)
            try:
                with anyio.fail_after(self._timeout):
                    return bytes(await reply["Body"].read())
            except Exception as error:
                # Transport errors have no common base class.
                raise JournalError(Fault.UNAVAILABLE, "S3 broke off its reply.") from error

    async def write(self, name: str, data: bytes) -> None:
        # Object Lock demands a checksum, and this is the one that every store knows.
        digest = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        await self._call("put_object", "ETag", Key=self._prefix + path_of(name), Body=data, ContentMD5=digest)

    async def close(self) -> None:
        await self._client.close()

    async def _call(self, operation: str, expected: str, **parameters: object) -> Any:
        """A proxy's page also has the status 200, but lacks the `expected` field."""
        try:
            reply = await self._client.call(operation, always, **parameters)
        except S3Error as error:
            await self._client.close()
            cause = (
                "denied access" if error.denied else f"answered {error.status}" if error.status else "did not answer"
            )
            raise JournalError(Fault.UNAVAILABLE, f"S3 {cause}.") from error
        if expected not in reply:
            raise JournalError(Fault.UNAVAILABLE, "The reply did not come from S3.")
        return reply
