"""Loads the kind of store that a URL's scheme stands for. No other module imports a kind."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from pydantic import SecretStr

from reconciler.errors import UsageError
from reconciler.store_settings import StoreSetting
from reconciler.stores.calls import Timer
from reconciler.stores.parser import LocatorParser
from reconciler.stores.store import Location, RecordStore, Store
from reconciler.stores.trust import Trust


class Context(NamedTuple):
    """What a kind is given to open a store with."""

    timer: Timer
    trust: Trust
    # It knows all stores of files, and so can tell that a live locator names an object of another.
    parser: LocatorParser
    key: SecretStr | None = None
    # The variable that declares the store, for messages.
    setting: str = "the store's URL"


class Kind(Protocol):
    """The module `kind` in a kind's folder. Each `address` is what its own `parse_url` returned."""

    def parse_url(self, name: str, url: str) -> Any:
        """An Address or a RecordAddress. The settings have checked what schemes.py says of the URL.

        For any other mistake it raises ValueError, with words that follow the setting's name and show no value.
        """

    def open_store(self, address: Any, context: Context) -> AbstractAsyncContextManager[Store | RecordStore]:
        """Sends no request, so that a store which is away keeps nothing from starting."""

    def extent(self, address: Any) -> Collection[str]:
        """Two stores overlap if one's text starts with another's. It may block. The default is the URL's path."""

    def open_journal(self, address: Any, timer: Timer) -> Location:
        """Only a kind that RECONCILER_JOURNAL can name needs this."""


def kind_of(store: StoreSetting) -> Kind:
    """A kind is imported only once a URL asks for it, because an SDK is slow to load and large."""
    try:
        return cast(Kind, import_module(f"reconciler.stores.{store.scheme.kind}.kind"))
    except ImportError:
        if not (extra := store.scheme.extra):
            raise
        raise UsageError(
            f"{store.setting}: this kind of store needs the extra `{extra}`. "
            f"Install it from reconciler's checkout with `pip install -c constraints.txt '.[{extra}]'`."
        ) from None


def address_of(store: StoreSetting) -> Any:
    try:
        return kind_of(store).parse_url(store.name, store.url)
    except ValueError as error:
        raise UsageError(f"{store.setting}: {error}") from None
