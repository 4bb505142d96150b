"""Listing and removing what lies below a prefix on a volume. No link is followed, and no mount is entered."""

import math
import os
import stat
import time
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from reconciler.reasons import Reason
from reconciler.stores.calls import NotPermitted, Permit, Timer
from reconciler.stores.local.address import MARKER
from reconciler.stores.local.objects import OPEN_FOLDERS, VolumeObjects
from reconciler.stores.local.volume import Volume
from reconciler.stores.locators import Locator
from reconciler.stores.store import Entry, FolderPage, Outcome, Result

# A folder with fewer names is read at once, and holds no descriptor between pages.
_NAMES_AT_ONCE = 256
_MAX_DEPTH = 200


@dataclass
class _Level:
    """A folder that is being listed."""

    # With a final slash, or empty for the root.
    path: str
    unread: Iterator[str] | None
    names: deque[str] = field(default_factory=deque)
    # The latest ctime of the prefix's folders down to this one, since moving a folder leaves its files' as they were.
    changed: float = -math.inf


class _Cursor:
    def __init__(self, prefix: Locator) -> None:
        self._prefix = prefix
        self.levels: list[_Level] | None = None
        self._has_shown_a_file = False

    def advance(self, page: FolderPage, size: int, ours_since: float, seconds: float, volume: Volume) -> set[str]:
        """Adds to the page for a bounded time. Returns the recorded mounts that are away."""
        until = time.monotonic() + seconds
        if self.levels is None:
            self.levels = self._begin(volume, page)
        while self.levels and len(page.entries) < size:
            self._step(volume, self.levels, page, ours_since)
            if time.monotonic() > until or volume.open_folders > OPEN_FOLDERS:
                break
        if not self.levels and not self._has_shown_a_file:
            page.obstacle = page.obstacle or volume.distrust(self._prefix)
            volume.flush()
        return volume.recorded - volume.mounted

    def _begin(self, volume: Volume, page: FolderPage) -> list[_Level]:
        path = self._prefix.path
        if below := {point for point in volume.mount_points if point.startswith(path)}:
            page.obstacle = Reason.FOLDER_HAS_MOUNT if below & volume.mounted else Reason.VOLUME_MOUNT_AWAY
        parent, slash, name = path.removesuffix("/").rpartition("/")
        if path.endswith("/"):
            return [_Level(parent + slash, None, deque([name]))]
        if isinstance(names := volume.read(self._prefix.at(parent + slash)), Reason):
            page.obstacle = names
            return []
        return [_Level(parent + slash, names)]

    def _step(self, volume: Volume, levels: list[_Level], page: FolderPage, ours_since: float) -> None:
        level = levels[-1]
        if level.names:
            self._visit(volume, levels, level.path + level.names.popleft(), page, ours_since)
        elif level.unread:
            names = list(islice(level.unread, _NAMES_AT_ONCE))
            level.unread = level.unread if len(names) == _NAMES_AT_ONCE else None
            start = self._prefix.path[len(level.path) :]
            marker = MARKER if level.path.removesuffix("/") in volume.mount_points else None
            level.names.extend(name for name in names if name.startswith(start) and name != marker)
        else:
            levels.pop()
            if levels and level.path.removesuffix("/") not in volume.mount_points:
                page.entries.append(Entry(level.path, _age(level.changed)))

    def _visit(self, volume: Volume, levels: list[_Level], path: str, page: FolderPage, ours_since: float) -> None:
        is_own_folder = f"{path}/" == self._prefix.path
        if path in volume.mount_points and not is_own_folder:
            page.obstacle = page.obstacle or Reason.FOLDER_HAS_MOUNT
        elif isinstance(facts := volume.look_at(self._prefix.at(path)), Reason):
            page.obstacle = facts
        elif facts and stat.S_ISDIR(facts.st_mode):
            names = volume.read(self._prefix.at(f"{path}/")) if len(levels) < _MAX_DEPTH else Reason.OBJECT_FAILED
            if isinstance(names, Reason):
                page.obstacle = names
            else:
                changed = max(levels[-1].changed, _changed_by_others(facts, ours_since))
                levels.append(_Level(f"{path}/", names, changed=changed))
        elif facts and (not is_own_folder or stat.S_ISLNK(facts.st_mode)):
            self._has_shown_a_file = True
            page.entries.append(Entry(path, _age(max(levels[-1].changed, facts.st_ctime))))


def _changed_by_others(folder: os.stat_result, ours_since: float) -> float:
    """A delete sets both of its folder's times, and a move of the folder only the ctime."""
    ours = folder.st_ctime >= ours_since and folder.st_ctime_ns == folder.st_mtime_ns
    return -math.inf if ours else folder.st_ctime


def _age(changed: float) -> float:
    return max(time.time() - changed, 0)


class VolumeFolders:
    def __init__(self, objects: VolumeObjects, timer: Timer) -> None:
        self._objects = objects
        # Well within the time limit, so that a slow volume is not taken for a hung one.
        self._seconds = timer.seconds / 40

    async def page(
        self, prefix: Locator, cursor: object | None, size: int, permit: Permit, ours_since: float = math.inf
    ) -> FolderPage:
        cursor = cursor if isinstance(cursor, _Cursor) else _Cursor(prefix)
        page, until = FolderPage(), time.monotonic() + self._seconds
        while True:
            if not permit():
                raise NotPermitted
            away = await self._objects.run(partial(cursor.advance, page, size, ours_since, self._seconds))
            self._objects.away = self._objects.away | away
            if not cursor.levels or len(page.entries) >= size or time.monotonic() > until:
                page.cursor = cursor if cursor.levels else None
                return page

    async def remove(
        self, entries: Collection[Locator], permit: Permit, results: dict[Locator, Result], written_by: float
    ) -> None:
        folders = {entry for entry in entries if entry.path.endswith("/")}
        remove_file = partial(_remove_file, written_by + time.time() - time.monotonic())
        await self._objects.delete_all(remove_file, set(entries) - folders, permit, results)
        inner_first = deque(sorted(folders, key=lambda folder: folder.path, reverse=True))
        await self._objects.delete_in_order(_remove_folder, permit, results, inner_first)


def _remove_file(written_by: float, volume: Volume, file: Locator, permit: Permit) -> Result | None:
    facts = volume.look_at(file)
    if facts is None or isinstance(facts, Reason):
        return facts or Outcome.MISSING
    # It was written again since its listing. The ctime alone also changes when we remove another hard link to it.
    if min(facts.st_mtime, facts.st_ctime) > written_by:
        return Reason.OBJECT_TOO_YOUNG
    volume.vouch(file)
    if not permit():
        raise NotPermitted
    return volume.remove(file)


def _remove_folder(volume: Volume, folder: Locator, permit: Permit) -> Result | None:
    return volume.distrust(folder) or volume.remove(folder)
