"""Owners' markers under a prefix in a container."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from azure.core import MatchConditions
from azure.storage.blob.aio import ContainerClient

from reconciler.stores.azure.address import ContainerAddress
from reconciler.stores.azure.client import AzureClient
from reconciler.stores.azure.errors import AzureError
from reconciler.stores.calls import always
from reconciler.stores.markers import MAX_BYTES, PREFIX, Changed, Stored, Unwritable

# No installation has this id, and no blob this ETag.
_ABSENT = f"{PREFIX}probe"
_NO_ETAG = '"0x1"'
_VERSIONS_AT_ONCE = 10


class ContainerMarkers:
    is_global = True

    def __init__(self, address: ContainerAddress, client: AzureClient, trusted: Callable[[], Awaitable[bool]]) -> None:
        self.address = address.spell(address.prefix)
        self._client = client
        self._prefix = address.prefix
        self._trusted = trusted

    async def read(self, name: str) -> Stored | None:
        async def download(sdk: ContainerClient) -> Stored:
            stream = await sdk.download_blob(self._prefix + name)
            if not stream.properties.etag:
                raise AzureError  # A proxy's page.
            return Stored(b"" if stream.size > MAX_BYTES else await stream.readall(), stream.properties.etag)

        try:
            return await self._client.call(download, always)
        except AzureError as error:
            if error.absent:
                return None
            raise error.outage from error

    async def write(self, name: str, data: bytes, former: Stored | None) -> None:
        async def upload(sdk: ContainerClient) -> dict[str, Any]:
            terms: dict[str, Any] = {"match_condition": MatchConditions.IfMissing}
            if former:
                terms = {"match_condition": MatchConditions.IfNotModified, "etag": former.tag}
            return await sdk.get_blob_client(self._prefix + name).upload_blob(data, overwrite=True, **terms)

        try:
            written = await self._client.call(upload, always)
            if not written.get("etag"):
                raise AzureError
        except AzureError as error:
            if error.changed or error.absent or error.code == "BlobAlreadyExists":
                raise Changed from error
            raise _refusal(error) from error
        if version := written.get("version_id"):
            await self._delete_versions(name, before=version)

    async def remove(self, name: str) -> None:
        try:
            await self._client.call(lambda sdk: sdk.delete_blob(self._prefix + name, "include"), always)
        except AzureError as error:
            if not error.absent:
                raise _refusal(error) from error
        await self._delete_versions(name, before=None)

    async def is_writable(self) -> bool:
        """Sends a write that its condition dooms, and sees which refusal it gets."""
        try:
            await self.write(_ABSENT, b"", Stored(b"", _NO_ETAG))
        except Changed:
            return True
        except Unwritable:
            return False
        await self.remove(_ABSENT)
        return True

    async def is_trusted(self) -> bool:
        return await self._trusted()

    async def _delete_versions(self, name: str, before: str | None) -> None:
        """A role may lack the right to, which only costs room. A version's id is its time."""

        async def delete(version: str, sdk: ContainerClient) -> None:
            await sdk.delete_blob(self._prefix + name, version_id=version)

        with suppress(AzureError):
            page = await self._client.list_page(self._prefix + name, _VERSIONS_AT_ONCE, always, also=["versions"])
            for blob in page.blobs:
                is_former = blob.name == self._prefix + name and not blob.is_current
                if is_former and blob.version and (before is None or blob.version < before):
                    await self._client.call(partial(delete, blob.version), always)


def _refusal(error: AzureError) -> Exception:
    """A wrong key or a firewall answers 403 too, under another code."""
    refused = error.code == "AuthorizationPermissionMismatch" or error.leased or error.immutable
    return Unwritable() if refused else error.outage
