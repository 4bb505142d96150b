"""`azure+https://account.blob.core.windows.net/container/prefix/`: a prefix in a container of Azure Blob Storage.

An emulator has the account in its path: `azure+http://host:port/account/container/prefix/`.
"""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote, urlsplit

from reconciler.reasons import Reason
from reconciler.stores.azure.address import ContainerAddress
from reconciler.stores.azure.admin import ContainerAdmin
from reconciler.stores.azure.client import AzureClient
from reconciler.stores.azure.container import Container
from reconciler.stores.azure.credentials import credential_of
from reconciler.stores.azure.folders import ContainerFolders
from reconciler.stores.azure.listing import ContainerListing
from reconciler.stores.azure.markers import ContainerMarkers
from reconciler.stores.azure.objects import ContainerObjects
from reconciler.stores.flat_names import without_default_port
from reconciler.stores.locators import AZURE
from reconciler.stores.registry import Context
from reconciler.stores.store import Store
from reconciler.stores.trust import StoreTrust

_ACCOUNT_AND_CONTAINER = re.compile(r"[a-z0-9]+/(?:\$web|[a-z0-9][a-z0-9-]{2,62})")
_WAIT_REASONS = (Reason.STORE_NOT_TRUSTED, Reason.STORE_UNAVAILABLE, Reason.STORE_DENIED)


def parse_url(name: str, url: str) -> ContainerAddress:
    parts = urlsplit(url)
    scheme = parts.scheme.removeprefix("azure+")
    host, segments = without_default_port(scheme, parts.netloc), unquote(parts.path).rstrip("/").split("/")[1:]
    if named := AZURE.fullmatch(host):
        host, segments = host.replace(".dfs.", ".blob.", 1), [named[1], *segments]
    if not _ACCOUNT_AND_CONTAINER.fullmatch("/".join(segments[:2])):
        raise ValueError(
            "must look like azure+https://account.blob.core.windows.net/container/prefix/, "
            "or for an emulator azure+http://host:port/account/container/prefix/"
        )
    account, container, *folders = segments
    if any(not folder or folder.endswith(".") or "\\" in folder for folder in folders):
        raise ValueError("no folder of its prefix may be empty, end in a dot or hold a backslash")
    return ContainerAddress(name, scheme, host, account, container, "".join(f"{folder}/" for folder in folders))


def extent(address: ContainerAddress) -> list[str]:
    """Without the host, since a locator with Azure's own also leads to an emulator."""
    return [f"{address.account}/{address.container}/{address.prefix}"]


@asynccontextmanager
async def open_store(address: ContainerAddress, context: Context) -> AsyncIterator[Store]:
    client = AzureClient(address, credential_of(address, context.key), context.timer)
    container, trust = Container(client, address.prefix), StoreTrust(address.fingerprint(""), context.trust)
    objects = ContainerObjects(address, container, trust)
    try:
        yield Store(
            address=address,
            objects=objects,
            listing=ContainerListing(address, container),
            folders=ContainerFolders(container, objects, trust),
            markers=ContainerMarkers(address, client, trust.holds),
            admin=ContainerAdmin(address, container, trust),
            wait_reasons=_WAIT_REASONS,
            not_trusted=Reason.STORE_NOT_TRUSTED,
        )
    finally:
        await client.close()
