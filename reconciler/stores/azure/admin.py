"""What `doctor` and `adopt-volume` do with a container: our permissions, what it keeps, and its trust."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress

from reconciler.errors import ReconcilerError
from reconciler.finding import Finding
from reconciler.postgres.connection import DatabaseError
from reconciler.setting_names import store_variable
from reconciler.stores.azure.address import ContainerAddress
from reconciler.stores.azure.container import Container
from reconciler.stores.azure.errors import AzureError
from reconciler.stores.calls import Outage, always
from reconciler.stores.locators import Locator
from reconciler.stores.store import Adopted
from reconciler.stores.trust import StoreTrust

_SAMPLE = 100


class ContainerAdmin:
    def __init__(self, address: ContainerAddress, container: Container, trust: StoreTrust) -> None:
        self._address = address
        self._container = container
        self._trust = trust
        self._url, self._key = (store_variable(address.name, part) for part in ("URL", "KEY"))
        self.missing_fix = f"Check {self._url}."

    async def examine(self) -> AsyncIterator[Finding]:
        try:
            await self._container.confirm_up(always)
            page = await self._container.page(self._address.prefix, _SAMPLE, always)
        except Outage as outage:
            yield outage.finding("container", self._fix(outage.__cause__))
            return
        except AzureError as error:
            yield error.outage.finding("container", self._fix(error))
            return
        yield Finding(
            "container", "ok", "The container allows listing and deleting, tried on a blob that cannot exist."
        )
        if any(blob.version or not blob.is_current for blob in page.blobs):
            detail = "The account keeps versions or soft-deleted blobs. Receipts count them as objects_version_kept."
            fix = "Have a lifecycle rule delete earlier versions, and keep the retention of soft delete short."
            yield Finding("versions", "warning", detail, fix)
        # A database that cannot be asked has a finding of its own.
        with suppress(DatabaseError):
            yield await self._trust_finding()

    async def examine_look_ups(self, found: Collection[Locator]) -> list[Finding]:
        return []

    async def examine_ages(self) -> list[Finding]:
        """Ages come from listings, without which `examine` finds a problem."""
        return []

    async def adopt(self) -> Adopted:
        try:
            await self._container.page(self._address.prefix, 1, always)
        except AzureError as error:
            raise ReconcilerError(f"cannot reach the store {self._address.name}. {self._fix(error)}") from None
        await self._trust.add()
        return Adopted(f"The store {self._address.name} is trusted, and waiting events will finish.", [])

    async def _trust_finding(self) -> Finding:
        if await self._trust.holds():
            return Finding("trust", "ok", "The container is trusted.")
        detail = "The container is not trusted yet: an absent blob will wait, unless its locator names the container."
        fix = f"If it holds the application's uploads, run `reconciler adopt-volume`. If not: {self.missing_fix}"
        return Finding("trust", "warning", detail, fix)

    def _fix(self, error: BaseException | None) -> str:
        if isinstance(error, AzureError) and error.denied:
            return (
                f"Check {self._key} or the identity, the account's firewall and this machine's clock. An "
                "identity needs the role Storage Blob Data Contributor, and a SAS the permissions rwdl."
            )
        if isinstance(error, AzureError) and error.code == "ContainerNotFound":
            return f"The account has no such container. {self.missing_fix}"
        return f"Check {self._url} and the network."
