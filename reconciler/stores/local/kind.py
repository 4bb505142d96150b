"""`file:///srv/media`: a volume."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from urllib.parse import unquote, urlsplit

from reconciler.reasons import Reason
from reconciler.stores.calls import Timer
from reconciler.stores.local.address import VolumeAddress
from reconciler.stores.local.admin import VolumeAdmin
from reconciler.stores.local.folders import VolumeFolders
from reconciler.stores.local.journal import FolderJournal
from reconciler.stores.local.listing import VolumeListing
from reconciler.stores.local.markers import FolderMarkers
from reconciler.stores.local.mount_watch import watch_mounts
from reconciler.stores.local.mounts import places
from reconciler.stores.local.objects import VolumeObjects
from reconciler.stores.registry import Context
from reconciler.stores.store import Location, Store

_WAIT_REASONS = (
    Reason.VOLUME_NOT_TRUSTED,
    Reason.VOLUME_MOUNT_AWAY,
    Reason.VOLUME_UNAVAILABLE,
    Reason.VOLUME_READ_ONLY,
)


def parse_url(name: str, url: str) -> VolumeAddress:
    return VolumeAddress(name, unquote(urlsplit(url).path, errors="surrogateescape"))


@asynccontextmanager
async def open_store(address: VolumeAddress, context: Context) -> AsyncIterator[Store]:
    as_path = partial(context.parser.as_path, address.name)
    with (
        closing(VolumeObjects(address, as_path, context.timer)) as objects,
        closing(FolderMarkers(address.root, Timer(context.timer.seconds))) as markers,
    ):
        admin = VolumeAdmin(address.root, objects, context.setting)
        yield Store(
            address=address,
            objects=objects,
            listing=VolumeListing(address.root, as_path, context.setting),
            folders=VolumeFolders(objects, context.timer),
            markers=markers,
            admin=admin,
            wait_reasons=_WAIT_REASONS,
            not_trusted=Reason.VOLUME_NOT_TRUSTED,
            links=objects,
            mounts=admin,
            chores={"mounts": partial(watch_mounts, objects)},
        )


def extent(address: VolumeAddress) -> set[str]:
    return places(address.root)


def open_journal(address: VolumeAddress, timer: Timer) -> Location:
    return FolderJournal(address.root, timer)
