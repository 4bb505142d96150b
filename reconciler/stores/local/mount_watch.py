"""Records the mounts below the root while they are there, and calls back waiting events when they change."""

from contextlib import suppress

from reconciler.reasons import Reason
from reconciler.stores.calls import Outage
from reconciler.stores.local.objects import VolumeObjects
from reconciler.stores.store import Wake

_PAGE = 1000
_INTERVAL = 5


async def watch_mounts(objects: VolumeObjects, wake: Wake) -> float:
    # Reporting an outage is left to the work that it holds up.
    with suppress(Outage):
        away = await objects.record_mounts()
        if objects.away - away and await wake((Reason.VOLUME_MOUNT_AWAY,), _PAGE) == _PAGE:
            return 0
        objects.away = away
    return _INTERVAL
