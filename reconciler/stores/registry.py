"""Which kind of store a URL's scheme stands for. No other module imports a kind."""

from contextlib import AbstractAsyncContextManager
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast
from urllib.parse import quote, urlencode, urlsplit

from reconciler.settings import Settings
from reconciler.stores.calls import Timer
from reconciler.stores.parser import LOCAL, S3, LocatorParser
from reconciler.stores.store import Address, Location, Store, Trust

# A kind is imported only once a URL asks for it, because an SDK is slow to load and large.
KINDS = {
    "file": "reconciler.stores.local.kind",
    "s3": "reconciler.stores.s3.kind",
}


class Context(NamedTuple):
    """What a kind is given to open a store with."""

    timer: Timer
    trust: Trust
    # It knows all stores, and so can tell that a live locator names an object of another.
    parser: LocatorParser


class Kind(Protocol):
    """The module `kind` in a kind's folder. Each `address` is what its own `parse_url` returned."""

    def parse_url(self, name: str, url: str) -> Address: ...

    def open_store(self, address: Any, context: Context) -> AbstractAsyncContextManager[Store]:
        """Sends no request, so that a store which is away keeps nothing from starting."""

    def open_journal(self, address: Any, timer: Timer) -> Location:
        """Only a kind that RECONCILER_JOURNAL can name needs this."""


def kind_of(url: str) -> Kind:
    return cast(Kind, import_module(KINDS[urlsplit(url).scheme]))


def store_urls(settings: Settings) -> dict[str, str]:
    """The configured stores, by their names."""
    urls = {}
    if settings.local_root:
        urls[LOCAL] = _folder_url(settings.local_root)
    if settings.s3_bucket:
        urls[S3] = _bucket_url(f"{settings.s3_bucket}/{settings.s3_prefix}", settings)
    return urls


def journal_url(place: str, settings: Settings) -> str:
    return _bucket_url(place.removeprefix("s3://"), settings) if place.startswith("s3://") else _folder_url(place)


def _folder_url(path: str) -> str:
    return f"file://{quote(path, errors='surrogateescape')}"


def _bucket_url(place: str, settings: Settings) -> str:
    options = {
        "endpoint": settings.s3_endpoint_url or "",
        "versions": settings.s3_versions,
        "confirm": "true" if settings.s3_confirm else "false",
    }
    return f"s3://{quote(place, errors='surrogateescape')}?{urlencode(options)}"
