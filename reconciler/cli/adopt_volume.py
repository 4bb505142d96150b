import os
import sys

import anyio

from reconciler.errors import ReconcilerError, UsageError
from reconciler.settings import Settings
from reconciler.storage.local.store import LocalStore
from reconciler.storage.locators import MARKER
from reconciler.storage.store import Outage
from reconciler.telemetry.metrics import Metrics


def adopt_volume() -> None:
    """Trust the mounted volume.

    From then on a file that is missing there counts as deleted, so first make sure that it is the right one.

    \b
    Example:
      RECONCILER_LOCAL_ROOT=/app/uploads reconciler adopt-volume
    """
    settings = Settings.load()
    if not settings.local_root:
        raise UsageError("RECONCILER_LOCAL_ROOT is not set")
    store = LocalStore(settings.local_root, settings.storage_timeout_seconds, Metrics().storage_latency)
    try:
        anyio.run(store.adopt)
    except Outage as outage:
        raise ReconcilerError(f"cannot write {MARKER} in RECONCILER_LOCAL_ROOT. {outage.reason.remedy}") from None
    print(f"The volume is trusted, and waiting events will finish. To undo this, remove {MARKER} from its root.")
    with os.scandir(settings.local_root) as entries:
        if all(entry.name in (MARKER, "lost+found") for entry in entries):
            print("warning: it is empty. If the mount is missing, undo this now.", file=sys.stderr)
