"""Looking up and deleting the files of a volume."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

import anyio.to_thread

from reconciler.reasons import Reason
from reconciler.stores.aliases import Aliases
from reconciler.stores.calls import NotPermitted, Outage, Permit, Timer, for_each
from reconciler.stores.local.address import VolumeAddress
from reconciler.stores.local.names import AsPath, linked_paths, named_files, respellings
from reconciler.stores.local.volume import Volume, outage
from reconciler.stores.locators import Locator, Written
from reconciler.stores.spellings import undecorated
from reconciler.stores.store import Misspelled, Outcome, Result
from reconciler.stores.threads import Threads

T = TypeVar("T")
# Deletes one file. None leaves it without a result.
Delete = Callable[[Volume, Locator, Permit], Result | None]

# An unlink mostly waits for the disk or the file server, so the files of one call are divided between threads.
_THREADS_PER_DELETE = 4
_FILES_PER_THREAD = 50
_THREADS = 4 * _THREADS_PER_DELETE
_PATHS_AT_ONCE = 2000
# For each thread. Together they stay well below the usual limit of 1,024 open files.
OPEN_FOLDERS = 480 // _THREADS
_NEVER_THE_FILE = (Reason.OBJECT_NOT_A_FILE, Reason.LOCATOR_IS_ROOT)
_UNPROVEN = (Reason.VOLUME_NOT_TRUSTED, Reason.VOLUME_MOUNT_AWAY)


class VolumeObjects:
    def __init__(self, address: VolumeAddress, as_path: AsPath, timer: Timer) -> None:
        self._address = address
        self._root = address.root
        self._as_path = as_path
        self._timer = timer
        # The recorded mounts that a look has found away since their events were last called back.
        self.away: set[str] = set()
        self._threads = Threads(_THREADS)
        self._begun: dict[Locator | str, float] = {}

    async def identify(self, locators: Collection[Locator], permit: Permit) -> dict[Locator, Locator | Reason]:
        return {locator: locator for locator in locators}

    async def named_by(self, objects: Collection[Locator], live: Collection[Written], permit: Permit) -> set[Locator]:
        if not live or not objects:
            return set()
        return await self.run(lambda _: named_files(self._root, self._as_path, objects, live, permit))

    async def find_aliases(self, live: Collection[Written], permit: Permit, aliases: Aliases) -> None:
        def find_in(some: list[Written], _volume: Volume) -> list[tuple[str, str]]:
            return linked_paths(self._root, self._as_path, some, permit)

        paths = list(live)
        # In runs that a slow volume finishes within the time limit.
        for start in range(0, len(paths), _PATHS_AT_ONCE):
            find = partial(find_in, paths[start : start + _PATHS_AT_ONCE])
            for written, real in await self.run(find):
                aliases.add(written, real)

    async def follow(self, locators: Collection[Locator]) -> list[Locator]:
        def follow_all() -> list[Locator]:
            real = os.path.realpath(self._root)
            links = (each for each in locators if os.path.islink(self._address.spell(each.path)))
            return [each.at(os.path.relpath(os.path.realpath(self._address.spell(each.path)), real)) for each in links]

        return await anyio.to_thread.run_sync(follow_all, abandon_on_cancel=True)

    async def exists(self, locator: Locator, permit: Permit) -> bool:
        return isinstance(await self.run(lambda volume: volume.find(locator)), tuple)

    async def ages(self, objects: Collection[Locator], permit: Permit) -> dict[Locator, float | Reason]:
        files = deque(objects)
        ages: dict[Locator, float | Reason] = {}

        def look_at_some(volume: Volume) -> None:
            until = time.monotonic() + self._timer.seconds / 10
            while files and time.monotonic() < until and volume.open_folders <= OPEN_FOLDERS:
                if not permit():
                    raise NotPermitted
                if (age := volume.age(file := files.popleft())) is not None:
                    ages[file] = age

        while files:
            await self.run(look_at_some)
        return ages

    async def count_undeletable(self, objects: Collection[Locator]) -> int:
        """The folders in which this user may not delete one of these files."""

        def look_at(some: list[Locator], volume: Volume) -> set[str]:
            return {file.path.rpartition("/")[0] for file in some if volume.forbids_deleting(file)}

        files, folders = list(objects), set[str]()
        for start in range(0, len(files), OPEN_FOLDERS):
            folders |= await self.run(partial(look_at, files[start : start + OPEN_FOLDERS]))
        return len(folders)

    async def delete(
        self,
        objects: Collection[Locator],
        permit: Permit,
        results: dict[Locator, Result],
        written_by: float = math.inf,
        *,
        absent: Collection[Locator] = (),
        doubt: bool = False,
    ) -> None:
        await self.delete_all(self._delete, objects, permit, results)

    async def delete_all(
        self, delete: Delete, objects: Collection[Locator], permit: Permit, results: dict[Locator, Result]
    ) -> None:
        delete_share = partial(self.delete_in_order, delete, permit, results)
        files = sorted(objects, key=lambda file: file.path)
        size = max(math.ceil(len(files) / _THREADS_PER_DELETE), _FILES_PER_THREAD)
        await for_each((deque(files[start : start + size]) for start in range(0, len(files), size)), delete_share)
        # Another file may have vouched for the volume, or for their mount.
        await delete_share(deque(file for file in files if results.get(file) in _UNPROVEN))

    async def delete_in_order(
        self, delete: Delete, permit: Permit, results: dict[Locator, Result], files: deque[Locator]
    ) -> None:
        while files:
            if not permit():
                raise NotPermitted
            results.update(await self.run(partial(self._delete_some, delete, files, permit)))

    async def probe(self) -> None:
        await self.run(Volume.require_writable)
        if not await self.run(lambda volume: volume.trusted):
            raise Outage(Reason.VOLUME_NOT_TRUSTED)

    async def record_mounts(self) -> set[str]:
        """Returns the recorded mount points where nothing is mounted."""

        def record(volume: Volume) -> set[str]:
            volume.record_mounts()
            return volume.recorded - volume.mounted

        return await self.run(record)

    async def run(self, job: Callable[[Volume], T]) -> T:
        def on_volume() -> T:
            with Volume(self._root) as volume:
                return job(volume)

        try:
            with self._timer.call():
                return await self._threads.run(on_volume)
        except OSError as error:
            raise outage(error) from error

    def close(self) -> None:
        self._threads.close()

    def _delete_some(
        self, delete: Delete, files: deque[Locator], permit: Permit, volume: Volume
    ) -> dict[Locator, Result]:
        """Stops well within the time limit, so that a slow volume is not taken for a hung one."""
        until = time.monotonic() + self._timer.seconds / 10
        results: dict[Locator, Result] = {}
        volume.record_mounts()
        self.away = self.away | (volume.recorded - volume.mounted)
        while files and permit():
            file = files.popleft()
            now = time.monotonic()
            scope = volume.mount_of(file) or file
            if now - self._begun.setdefault(scope, now) > self._timer.seconds / 2:
                # An earlier call for this file, or its mount, still hangs and must not take another thread.
                results[file] = Reason.VOLUME_UNAVAILABLE
                continue
            try:
                if result := delete(volume, file, permit):
                    results[file] = result
            except NotPermitted:
                files.append(file)
            finally:
                self._begun.pop(scope, None)
            if now > until or volume.open_folders > OPEN_FOLDERS:
                break
        volume.flush()
        return results

    def _delete(self, volume: Volume, file: Locator, permit: Permit) -> Result:
        found = volume.find(file)
        if isinstance(found, tuple):
            volume.vouch(file)
            if not permit():
                raise NotPermitted
            return volume.unlink(file, *found[:2])
        if found is Outcome.MISSING or found is file.refusal:
            return self._explain_absence(volume, file) or found
        return found

    def _explain_absence(self, volume: Volume, file: Locator) -> Misspelled | Reason | None:
        """None if the file is really gone."""
        paths = [file, *map(self._address.parse, [*respellings(self._root, file.path), *undecorated(file.path)])]
        forms = {form for path in paths if isinstance(path, Locator) for form in volume.forms(path)}
        others = {form: volume.find(form) for form in sorted(forms) if form.path != file.path}
        existing = tuple(form for form, found in others.items() if isinstance(found, tuple))
        for form in existing:
            volume.vouch(form)
        for form in (file, *others):
            if reason := volume.distrust(form):
                return reason
        if existing:
            return Misspelled(existing)
        # What we could not look at may be the file.
        obstacles = (found for found in others.values() if isinstance(found, Reason))
        return next((each for each in obstacles if each not in _NEVER_THE_FILE), None)
