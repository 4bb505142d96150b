from reconciler.engine.trust import StoredTrust
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics


def stores_of(world, **settings):
    """The world's stores as the product opens them."""
    loaded = world.load(**settings)
    return open_stores(loaded, Metrics(), StoredTrust(loaded))
