"""Opens the configured stores."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from reconciler.settings import Settings
from reconciler.stores.breaker import CircuitBreaker
from reconciler.stores.local.markers import FolderMarkers
from reconciler.stores.local.store import LocalStore
from reconciler.stores.locators import LocalPath, LocatorParser, S3Key
from reconciler.stores.store import Trust
from reconciler.telemetry.metrics import Metrics

Stores = dict[type, CircuitBreaker]


@asynccontextmanager
async def open_stores(settings: Settings, metrics: Metrics, trust: Trust) -> AsyncIterator[Stores]:
    """The breaker for each kind of locator whose store is configured."""
    stores: Stores = {}
    timeout = settings.storage_timeout_seconds
    if settings.local_root:
        parser = LocatorParser.of(settings)
        local = LocalStore(settings.local_root, timeout, metrics.storage_latency, parser)
        stores[LocalPath] = CircuitBreaker(local, FolderMarkers(settings.local_root, timeout), settings, metrics)
    if settings.s3_bucket:
        # Imported here, because the SDK is slow to load and large.
        from reconciler.stores.s3.markers import BucketMarkers
        from reconciler.stores.s3.store import S3Store

        s3 = S3Store(settings, metrics.storage_latency, trust)
        markers = BucketMarkers(s3.bucket.client, s3.trust.name, settings.s3_prefix, timeout, s3.trust.holds)
        stores[S3Key] = CircuitBreaker(s3, markers, settings, metrics)
    async with AsyncExitStack() as stack:
        for breaker in stores.values():
            stack.push_async_callback(breaker.store.close)
            stack.push_async_callback(breaker.markers.close)
        yield stores
