"""Opens the configured stores."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from reconciler.settings import Settings
from reconciler.storage.breaker import CircuitBreaker
from reconciler.storage.local.store import LocalStore
from reconciler.storage.locators import LocalPath, LocatorParser, S3Key
from reconciler.storage.store import Trust
from reconciler.telemetry.metrics import Metrics

Stores = dict[type, CircuitBreaker]


@asynccontextmanager
async def open_stores(settings: Settings, metrics: Metrics, trust: Trust) -> AsyncIterator[Stores]:
    """The breaker for each kind of locator whose store is configured."""
    stores: Stores = {}
    if settings.local_root:
        parser = LocatorParser.of(settings)
        local = LocalStore(settings.local_root, settings.storage_timeout_seconds, metrics.storage_latency, parser)
        stores[LocalPath] = CircuitBreaker(local, settings, metrics)
    if settings.s3_bucket:
        # Imported here, because the SDK is slow to load and large.
        from reconciler.storage.s3.store import S3Store

        stores[S3Key] = CircuitBreaker(S3Store(settings, metrics.storage_latency, trust), settings, metrics)
    async with AsyncExitStack() as stack:
        for breaker in stores.values():
            stack.push_async_callback(breaker.store.close)
        yield stores
