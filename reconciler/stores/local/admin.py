"""What `doctor` and `adopt-volume` do with a volume and the mounts below its root."""

import os
from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from reconciler.errors import ReconcilerError
from reconciler.finding import Finding
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage
from reconciler.stores.local.address import MARKER
from reconciler.stores.local.mounts import RECORDS
from reconciler.stores.local.objects import VolumeObjects
from reconciler.stores.local.volume import Volume
from reconciler.stores.locators import Locator
from reconciler.stores.markers import PREFIX
from reconciler.stores.store import Adopted


class Mount(NamedTuple):
    """A file system below the root. `point` is relative to the root."""

    point: str
    mounted: bool
    recorded: bool
    trusted: bool


class VolumeAdmin:
    def __init__(self, root: str, objects: VolumeObjects, setting: str) -> None:
        self.missing_fix = f"Check that {setting} is the application's volume, and that it is mounted."
        self._setting = setting
        self._root = root
        self._objects = objects

    async def examine(self) -> AsyncIterator[Finding]:
        yield (volume := await self._examine_root())
        if volume.level == "problem":
            return
        try:
            mounts = await self._objects.run(_list_mounts)
        except Outage as outage:
            yield outage.finding("mounts", "A file system that is mounted below the root hangs or fails. Repair it.")
        else:
            if mounts:
                yield _judge(mounts)

    async def examine_look_ups(self, found: Collection[Locator]) -> list[Finding]:
        try:
            folders = await self._objects.count_undeletable(found)
        except Outage as outage:
            return [outage.finding("folders")]
        detail = f"Folders that hold sampled files, and in which this user may not delete them: {folders}."
        fix = "Let the daemon's user write to each folder below the root. `find -type d ! -writable` lists the others."
        return [Finding("folders", "problem", detail, fix)] if folders else []

    async def examine_ages(self) -> list[Finding]:
        return []

    async def adopt(self) -> Adopted:
        try:
            await self._objects.run(_adopt)
            away = await self._objects.record_mounts()
        except Outage as outage:
            raise ReconcilerError(f"cannot write {MARKER} in {self._setting}. {outage.remedy(self._setting)}") from None
        warnings = ["a mount below the root is away. See `reconciler doctor` and --forget-mount."] if away else []
        with os.scandir(self._root) as entries:
            if all(entry.name in (MARKER, "lost+found") or entry.name.startswith(PREFIX) for entry in entries):
                warnings.append("it is empty. If the mount is missing, undo this now.")
        message = f"The volume is trusted, and waiting events will finish. To undo this, remove {MARKER} from its root."
        return Adopted(message, warnings)

    async def forget(self, folder: str) -> None:
        point = os.path.relpath(os.path.join(self._root, folder), self._root)
        try:
            if point not in await self._objects.record_mounts():
                raise ReconcilerError("no mount is away from that folder. `reconciler doctor` lists the mounts.")
            await self._objects.run(lambda volume: volume.forget_mount(point))
        except Outage as outage:
            raise ReconcilerError(f"cannot forget the mount. {outage.remedy(self._setting)}") from None

    async def identity(self) -> tuple[str, str | None]:
        return await self._objects.run(Volume.identity)

    async def _examine_root(self) -> Finding:
        try:
            await self._objects.probe()
        except Outage as outage:
            if outage.reason is not Reason.VOLUME_NOT_TRUSTED:
                return outage.finding("volume")
            fix = (
                "If the root holds the application's uploads, run `reconciler adopt-volume`. If not, restore the mount."
            )
            return Finding("volume", "warning", "Writable, but without the marker: a missing file will wait.", fix)
        return Finding("volume", "ok", "Writable, and it has the marker.")


def _adopt(volume: Volume) -> None:
    """Trusts the root and what is mounted below it now. A mount that is away stays away."""
    volume.adopt()
    volume.record_mounts()
    for point in volume.mounted:
        volume.adopt_mount(point)


def _list_mounts(volume: Volume) -> list[Mount]:
    return [
        Mount(point, point in volume.mounted, point in volume.recorded, volume.mount_trusted(point))
        for point in sorted(volume.mount_points)
    ]


def _judge(mounts: list[Mount]) -> Finding:
    detail = f"Mounts below the root: {'; '.join(f'{mount.point!r} {_state(mount)}' for mount in mounts)}."
    if any(not mount.mounted and not mount.trusted for mount in mounts):
        fix = "Restore the mount. If it is gone for good, run `reconciler adopt-volume --forget-mount FOLDER`."
        return Finding("mounts", "problem", detail, fix)
    if not all(mount.trusted and mount.recorded for mount in mounts):
        fix = (
            "If these are the right file systems, run `reconciler adopt-volume`. "
            f"It must be able to write to the top of each, and to {RECORDS} in the root."
        )
        return Finding("mounts", "warning", detail, fix)
    return Finding("mounts", "ok", detail)


def _state(mount: Mount) -> str:
    if not mount.trusted:
        return "has no marker, so a missing file there will wait" if mount.mounted else "is away, so its files wait"
    return "has the marker" if mount.recorded else "is not recorded yet, so its loss would go unnoticed"
