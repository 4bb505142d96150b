"""Opens the configured stores."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from reconciler.setting_names import naming
from reconciler.settings import Settings
from reconciler.store_settings import StoreSetting
from reconciler.stores.breaker import CircuitBreaker
from reconciler.stores.calls import Timer
from reconciler.stores.overlap import refuse_overlaps
from reconciler.stores.parser import S3, LocatorParser
from reconciler.stores.registry import Context, address_of, kind_of
from reconciler.stores.store import RecordStore, Store, Wake
from reconciler.stores.trust import StoreTrust, Trust
from reconciler.telemetry.metrics import Metrics


class Stores(dict[str, Store]):
    """The open stores of files by their names, and the parser that finds a locator's store."""

    def __init__(self, parser: LocatorParser, declared: Mapping[str, StoreSetting]) -> None:
        self.parser = parser
        self.declared = declared
        # The stores of vectors.
        self.records: dict[str, RecordStore] = {}
        # For the stores of both sorts.
        self.breakers: dict[str, CircuitBreaker] = {}

    @property
    def every(self) -> dict[str, Store | RecordStore]:
        return {**self, **self.records}

    @property
    def stalled(self) -> int:
        """How many parts of batches are in stores that have stopped answering."""
        return sum(breaker.stalled for breaker in self.breakers.values())

    def has_tables(self, name: str) -> bool:
        """Whether this store's collections are tables, and so may be anyone's."""
        return name in self.records and self.declared[name].scheme.kind == "postgresql"

    def advice(self, name: str, text: str) -> str:
        """A remedy, with this store's own setting in place of any store's."""
        return naming(self.declared[name].setting, text)

    def chores(self, wake: Wake) -> dict[str, Callable[[], Awaitable[float]]]:
        return {
            f"{loop}_{name}": partial(chore, wake)
            for name, store in self.items()
            for loop, chore in store.chores.items()
        }


def parser_for(settings: Settings) -> LocatorParser:
    addresses = {name: address_of(store) for name, store in settings.stores.items() if not store.scheme.has_vectors}
    return LocatorParser(addresses, addresses[S3].prefix if S3 in addresses else settings.s3_prefix)


@asynccontextmanager
async def open_stores(settings: Settings, metrics: Metrics, trust: Trust) -> AsyncIterator[Stores]:
    stores = Stores(parser := parser_for(settings), settings.stores)
    await refuse_overlaps([*settings.stores.values(), *filter(None, [settings.journal_store])])
    async with AsyncExitStack() as stack:
        for name, declared in settings.stores.items():
            timer = Timer(settings.storage_timeout_seconds, metrics.storage_latency.labels(name))
            context = Context(timer, trust, parser, declared.key, declared.setting)
            address = parser.addresses.get(name) or address_of(declared)
            store = await stack.enter_async_context(kind_of(declared).open_store(address, context))
            if isinstance(store, RecordStore):
                store.trust = StoreTrust(store.address.fingerprint(""), trust)
                stores.records[name] = store
            else:
                stores[name] = store
            stores.breakers[name] = CircuitBreaker(store, settings, metrics)
        yield stores
