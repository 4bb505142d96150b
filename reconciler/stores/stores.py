"""Opens the configured stores."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from reconciler.settings import Settings
from reconciler.stores.breaker import CircuitBreaker
from reconciler.stores.calls import Timer
from reconciler.stores.parser import LocatorParser
from reconciler.stores.registry import Context, kind_of, store_urls
from reconciler.stores.store import Store, Trust, Wake
from reconciler.telemetry.metrics import Metrics


class Stores(dict[str, Store]):
    """The open stores by their names, each with a breaker, and the parser that finds a locator's store."""

    def __init__(self, parser: LocatorParser) -> None:
        self.parser = parser
        self.breakers: dict[str, CircuitBreaker] = {}

    def chores(self, wake: Wake) -> dict[str, Callable[[], Awaitable[float]]]:
        return {name: partial(chore, wake) for store in self.values() for name, chore in store.chores.items()}


def parser_for(settings: Settings) -> LocatorParser:
    addresses = {name: kind_of(url).parse_url(name, url) for name, url in store_urls(settings).items()}
    return LocatorParser(addresses, settings.s3_prefix)


@asynccontextmanager
async def open_stores(settings: Settings, metrics: Metrics, trust: Trust) -> AsyncIterator[Stores]:
    stores = Stores(parser := parser_for(settings))
    async with AsyncExitStack() as stack:
        for name, url in store_urls(settings).items():
            timer = Timer(settings.storage_timeout_seconds, metrics.storage_latency.labels(name))
            opening = kind_of(url).open_store(parser.addresses[name], Context(timer, trust, parser))
            stores[name] = await stack.enter_async_context(opening)
            stores.breakers[name] = CircuitBreaker(stores[name], settings, metrics)
        yield stores
