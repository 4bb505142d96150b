"""Owners' markers under a prefix in S3."""

import base64
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio

from reconciler.stores.calls import always
from reconciler.stores.markers import MAX_BYTES, PREFIX, Changed, Stored, Unwritable
from reconciler.stores.s3.client import S3Client, S3Error
from reconciler.stores.s3.versions import list_versions

# No installation has this id, and a policy for markers covers it.
_ABSENT = f"{PREFIX}probe"


class BucketMarkers:
    is_global = True

    def __init__(
        self, client: S3Client, address: str, prefix: str, timeout: float, trusted: Callable[[], Awaitable[bool]]
    ) -> None:
        self.address = f"{address}/{prefix}"
        self._client = client
        self._prefix = prefix
        self._timeout = timeout
        self._trusted = trusted

    async def read(self, name: str) -> Stored | None:
        """A role that may not list gets 403 for an absent key. If that hides a marker, writing one finds it out."""
        try:
            return await self._get(name)
        except S3Error as error:
            if error.code == "AccessDenied" and await self._hides_absence():
                return None
            raise error.outage from error

    async def write(self, name: str, data: bytes, former: Stored | None) -> None:
        try:
            version = await self._put(name, data, {"IfMatch": former.tag} if former else {"IfNoneMatch": "*"})
            readable = bool(former) or await self._is_readable(name)
        except S3Error as error:
            if error.code == "AccessDenied":
                raise Unwritable from error
            if error.status not in (409, 412) and not error.absent:
                raise error.outage from error
            if not former and not await self.read(name):
                raise S3Error(403).outage from error
            raise Changed from error
        if not readable:
            # It would be an outage of our own making.
            try:
                await self._delete(name, version)
            except S3Error:
                await self.remove(name)
            raise Unwritable
        if version:
            # Object Lock or the policy may keep them, which only costs room.
            with suppress(S3Error):
                await self._delete_versions(name, older_than=version)

    async def remove(self, name: str) -> None:
        try:
            with suppress(S3Error):
                await self._delete_versions(name, older_than=None)
                if not await self._get(name):
                    return
            await self._delete(name, None)
        except S3Error as error:
            raise (Unwritable() if error.denied else error.outage) from error

    async def is_writable(self) -> bool:
        """Sends a write that its checksum and its condition both doom, and sees which refusal it gets."""
        try:
            await self._client.call(
                "put_object", always, Key=self._prefix + _ABSENT, Body=b"a", ContentMD5=_digest(b"b"), IfMatch='"0"'
            )
        except S3Error as error:
            if not error.of_call:
                raise error.outage from error
            return not error.denied
        await self.remove(_ABSENT)
        return True

    async def is_trusted(self) -> bool:
        return await self._trusted()

    async def _get(self, name: str) -> Stored | None:
        try:
            reply = await self._client.call("get_object", always, Key=self._prefix + name)
        except S3Error as error:
            if error.absent:
                return None
            raise
        async with reply["Body"]:
            if "ETag" not in reply:
                raise S3Error  # A proxy's page.
            if reply.get("ContentLength", 0) > MAX_BYTES:
                return Stored(b"", reply["ETag"])
            try:
                with anyio.fail_after(self._timeout):
                    return Stored(bytes(await reply["Body"].read()), reply["ETag"])
            except Exception as error:
                # Transport errors have no common base class.
                raise S3Error from error

    async def _is_readable(self, name: str) -> bool:
        try:
            await self._get(name)
        except S3Error as error:
            if error.code != "AccessDenied":
                raise
            return False
        return True

    async def _hides_absence(self) -> bool:
        try:
            return not await self._is_readable(_ABSENT)
        except S3Error as error:
            raise error.outage from error

    async def _put(self, name: str, data: bytes, condition: dict[str, Any]) -> str | None:
        """Returns the new version's id, if the bucket keeps versions."""
        try:
            reply = await self._client.call(
                "put_object", always, Key=self._prefix + name, Body=data, ContentMD5=_digest(data), **condition
            )
        except S3Error as error:
            if not (condition and error.unsupported):
                raise
            return await self._put(name, data, {})
        if "ETag" not in reply:
            raise S3Error
        version: str | None = reply.get("VersionId")
        return version

    async def _delete_versions(self, name: str, older_than: str | None) -> None:
        found = await list_versions(self._client, self._prefix + name, always)
        # Newest first. Those before ours are another replica's, or a new owner's.
        versions = [entry.version for entry in found.objects]
        if older_than:
            versions = versions[versions.index(older_than) + 1 :] if older_than in versions else []
        for version in (*versions, *(entry.version for entry in found.markers)):
            await self._delete(name, version)

    async def _delete(self, name: str, version: str | None) -> None:
        which = {"VersionId": version} if version else {}
        await self._client.call("delete_object", always, Key=self._prefix + name, **which)


def _digest(data: bytes) -> str:
    """Object Lock demands a checksum, and this is the one that every store knows."""
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
