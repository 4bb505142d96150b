"""Single requests to one container: bounded in number and time, never retried, with errors we can classify."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any, NamedTuple, TypeVar

import anyio
from azure.core import MatchConditions
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from azure.storage.blob import BlobProperties
from azure.storage.blob.aio import ContainerClient

from reconciler.stores.azure.address import ContainerAddress
from reconciler.stores.azure.credentials import Credential
from reconciler.stores.azure.errors import AzureError
from reconciler.stores.calls import CALLS_AT_ONCE, NotPermitted, Permit, Timer
from reconciler.stores.clock import clock_offset, least_age, time_in
from reconciler.stores.markers import MAX_BYTES

T = TypeVar("T")

# The SDK would log each request's URL, and so a locator.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class Blob(NamedTuple):
    """An item of a listing."""

    name: str
    etag: str
    size: int
    # By the store's clock: when it was written, and when it was listed.
    modified: float
    now: float
    # When it was written, by our monotonic clock.
    written: float
    version: str | None
    # Otherwise it is an earlier version, or soft-deleted.
    is_current: bool
    # A directory of a hierarchical namespace, or Hadoop's imitation of one. Its name has no slash at the end.
    is_directory: bool

    @property
    def path(self) -> str:
        return f"{self.name.removesuffix('/')}/" if self.is_directory else self.name

    @property
    def age(self) -> float:
        return least_age(self.now, self.modified)


class Page(NamedTuple):
    blobs: list[Blob]
    # Where the next page starts. One can be empty without being the last.
    marker: str | None


# Whether a delete was for good, None if Azure does not say, or why it failed.
Reply = bool | None | AzureError


class _Headers(dict[str, str]):
    """A reply's headers, under names in lower case."""

    def take_in(self, reply: Any) -> None:
        self.update(_lowered(reply.http_response.headers))


class AzureClient:
    def __init__(self, address: ContainerAddress, credential: Credential | None, timer: Timer) -> None:
        self._address = address
        self._credential = credential
        self._timer = timer
        self._turns = anyio.Semaphore(CALLS_AT_ONCE, fast_acquire=True)
        self._stack = AsyncExitStack()
        self._sdk: ContainerClient | None = None

    async def list_page(
        self,
        prefix: str,
        size: int,
        permit: Permit,
        marker: str | None = None,
        also: Sequence[str] = (),
        start: str = "",
    ) -> Page:
        """`also` names the items that are not current, as Azure does. The page begins with `start` at the earliest."""

        async def request(sdk: ContainerClient) -> Page:
            headers, asked_at = _Headers(), time.monotonic()
            pages: Any = sdk.list_blobs(
                prefix or None,
                ["metadata", *also],
                results_per_page=size,
                start_from=start or None,
                raw_response_hook=headers.take_in,
            ).by_page(marker)
            items = [item async for item in await anext(pages)]
            following = pages.continuation_token
            # A foreign reply must not pass for the end of the listing, nor a repeated page go on for ever.
            foreign = not pages.container or not all(item.name.startswith(prefix) for item in items)
            if foreign or (following and following == marker):
                raise AzureError
            date = headers.get("date", "")
            now, offset = time_in(date), clock_offset(date, asked_at)
            return Page([_blob(item, now, offset, "versions" in also) for item in items], following)

        return await self.call(request, permit)

    async def delete(self, blob: Blob, permit: Permit) -> Reply:
        headers = _Headers()
        try:
            await self.call(
                lambda sdk: sdk.delete_blob(blob.name, **_terms(blob), raw_response_hook=headers.take_in), permit
            )
        except AzureError as error:
            return error
        return _is_permanent(headers)

    async def delete_batch(self, blobs: Sequence[Blob], permit: Permit) -> list[Reply]:
        """HTTP 202 confirms nothing: each blob has a status of its own."""

        async def request(sdk: ContainerClient) -> list[Reply]:
            # The SDK knows an emulator only by a loopback address.
            account: dict[str, Any] = {"url_prepend": self._address.account} if self._address.is_emulated else {}
            deletes = ({"name": blob.name, **_terms(blob)} for blob in blobs)
            parts = [part async for part in await sdk.delete_blobs(*deletes, raise_on_any_failure=False, **account)]
            if len(parts) != len(blobs):
                raise AzureError(parts[0].status_code if parts else 0)
            return [_read_part(part.status_code, _lowered(part.headers)) for part in parts]

        return await self.call(request, permit)

    async def call(self, request: Callable[[ContainerClient], Awaitable[T]], permit: Permit) -> T:
        async with self._turns:
            if not permit():
                raise NotPermitted
            try:
                with self._timer.call():
                    return await request(self._sdk or self._open())
            except AzureError:
                raise
            except HttpResponseError as error:
                raise _translate(error) from error
            except Exception as error:
                # Transport and parser errors have no common base class.
                raise AzureError from error

    async def close(self) -> None:
        """The next call gets a new client, which looks for its credentials anew."""
        self._sdk = None
        with anyio.move_on_after(1, shield=True):
            await self._stack.pop_all().aclose()

    def _open(self) -> ContainerClient:
        self._sdk = ContainerClient(
            self._address.account_url,
            self._address.container,
            self._credential or self._usual_chain(),
            # A retry inside the SDK would be a storage call that no permit was asked for.
            retry_total=0,
            permit_redirects=False,
            logger=_SILENT,
            connection_timeout=self._timer.seconds,
            read_timeout=self._timer.seconds,
            max_single_get_size=MAX_BYTES,
        )
        self._stack.push_async_callback(self._sdk.close)
        return self._sdk

    def _usual_chain(self) -> Any:
        # It is slow to load, and a store with a key has no use for it.
        from azure.identity.aio import DefaultAzureCredential

        chain = DefaultAzureCredential()
        self._stack.push_async_callback(chain.close)
        return chain


def _blob(item: BlobProperties, now: float, offset: float, among_versions: bool) -> Blob:
    modified = item.last_modified.timestamp()
    is_earlier = among_versions and item.version_id and not item.is_current_version
    flag = _lowered(item.metadata or {}).get("hdi_isfolder") or ""
    return Blob(
        item.name,
        item.etag,
        item.size or 0,
        modified,
        now,
        modified + offset,
        item.version_id,
        is_current=not (item.deleted or item.snapshot or is_earlier),
        is_directory=flag.lower() == "true" and not item.size,
    )


def _terms(blob: Blob) -> dict[str, Any]:
    """The ETag ties a delete to the blob that was listed, whatever was uploaded since or Azure makes of its name."""
    snapshots = None if blob.is_directory else "include"
    return {"etag": blob.etag, "match_condition": MatchConditions.IfNotModified, "delete_snapshots": snapshots}


def _read_part(status: int, headers: Mapping[str, str]) -> Reply:
    return _is_permanent(headers) if status == 202 else AzureError(status, headers.get("x-ms-error-code", ""))


def _is_permanent(headers: Mapping[str, str]) -> bool | None:
    return {"true": True, "false": False}.get(headers.get("x-ms-delete-type-permanent", "").lower())


def _translate(error: HttpResponseError) -> AzureError:
    reply: Any = error.response
    code = _lowered(reply.headers).get("x-ms-error-code", "") if reply is not None else ""
    if isinstance(error, ClientAuthenticationError) and not code:
        # No token was to be had, so the status says nothing about the container.
        return AzureError(401)
    return AzureError(error.status_code or 0, code)


def _lowered(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}
