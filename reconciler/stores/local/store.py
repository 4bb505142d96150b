"""The upload volume as a Store."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple, TypeVar

import anyio
from prometheus_client import Histogram

from reconciler.reasons import Reason
from reconciler.stores.links import Links
from reconciler.stores.local.names import linked_paths, named_files, respellings
from reconciler.stores.local.threads import Threads
from reconciler.stores.local.volume import Volume, outage
from reconciler.stores.locators import LocalPath, LocatorParser, Written
from reconciler.stores.store import Misspelled, NotPermitted, Outage, Outcome, Permit, Result, for_each

T = TypeVar("T")

# An unlink mostly waits for the disk or the file server, so the files of one call are divided between threads.
_THREADS_PER_DELETE = 4
_FILES_PER_THREAD = 50
_THREADS = 4 * _THREADS_PER_DELETE
_PATHS_AT_ONCE = 2000
# For each thread. Together they stay well below the usual limit of 1,024 open files.
_OPEN_FOLDERS = 480 // _THREADS
_NEVER_THE_FILE = (Reason.OBJECT_NOT_A_FILE, Reason.LOCATOR_IS_ROOT)
_UNPROVEN = (Reason.VOLUME_NOT_TRUSTED, Reason.VOLUME_MOUNT_AWAY)


class Mount(NamedTuple):
    """A file system below the root. `point` is relative to the root."""

    point: str
    mounted: bool
    recorded: bool
    trusted: bool


class LocalStore:
    name = "local"
    has_links = True
    wait_reasons: tuple[Reason, ...] = (
        Reason.VOLUME_NOT_CONFIGURED,
        Reason.VOLUME_NOT_TRUSTED,
        Reason.VOLUME_MOUNT_AWAY,
        Reason.VOLUME_UNAVAILABLE,
        Reason.VOLUME_READ_ONLY,
    )

    def __init__(self, root: str, timeout: float, latency: Histogram, parser: LocatorParser | None = None) -> None:
        """`parser` tells which live locators name an object of another store. Without it, none does."""
        self.bases: tuple[str, ...] = ("", root)
        self._root = root
        self._path_parser = LocatorParser(root, None, "")
        self._parser = parser or self._path_parser
        self._timeout = timeout
        self._latency = latency.labels(self.name)
        # The recorded mounts that a look has found away since their events were last called back.
        self.away: set[str] = set()
        self._threads = Threads(_THREADS)
        self._begun: dict[LocalPath | str, float] = {}

    async def identify(self, locators: Collection[LocalPath], permit: Permit) -> dict[LocalPath, LocalPath | Reason]:
        return {locator: locator for locator in locators}

    async def named_by(
        self, objects: Collection[LocalPath], file_paths: Collection[Written], permit: Permit
    ) -> set[LocalPath]:
        if not file_paths or not objects:
            return set()
        return await self._run(lambda _: named_files(self._root, self._parser, objects, file_paths, permit))

    async def find_links(self, file_paths: Collection[Written], permit: Permit, links: Links) -> None:
        def find_in(some: list[Written], _volume: Volume) -> list[tuple[str, str]]:
            return linked_paths(self._root, self._parser, some, permit)

        paths = list(file_paths)
        # In runs that a slow volume finishes within the time limit.
        for start in range(0, len(paths), _PATHS_AT_ONCE):
            find = partial(find_in, paths[start : start + _PATHS_AT_ONCE])
            for written, real in await self._run(find):
                links.add(written, real)

    async def exists(self, locator: LocalPath, permit: Permit) -> bool:
        return isinstance(await self._run(lambda volume: volume.find(locator)), tuple)

    async def ages(self, objects: Collection[LocalPath], permit: Permit) -> dict[LocalPath, float | Reason]:
        files = deque(objects)
        ages: dict[LocalPath, float | Reason] = {}

        def look_at_some(volume: Volume) -> None:
            until = time.monotonic() + self._timeout / 10
            while files and time.monotonic() < until and volume.open_folders <= _OPEN_FOLDERS:
                if not permit():
                    raise NotPermitted
                if (age := volume.age(file := files.popleft())) is not None:
                    ages[file] = age

        while files:
            await self._run(look_at_some)
        return ages

    async def delete(
        self,
        objects: Collection[LocalPath],
        permit: Permit,
        results: dict[LocalPath, Result],
        written_by: float = math.inf,
    ) -> None:
        async def delete_share(files: deque[LocalPath]) -> None:
            while files:
                if not permit():
                    raise NotPermitted
                results.update(await self._run(partial(self._delete_some, files, permit)))

        files = sorted(objects, key=lambda file: file.path)
        size = max(math.ceil(len(files) / _THREADS_PER_DELETE), _FILES_PER_THREAD)
        await for_each((deque(files[start : start + size]) for start in range(0, len(files), size)), delete_share)
        # Another file may have vouched for the volume, or for their mount.
        await delete_share(deque(file for file in files if results[file] in _UNPROVEN))

    async def probe(self) -> None:
        await self._run(Volume.require_writable)
        if not await self._run(lambda volume: volume.trusted):
            raise Outage(Reason.VOLUME_NOT_TRUSTED)

    async def adopt(self) -> None:
        """Trusts the root and what is mounted below it now. A mount that is away stays away."""

        def adopt_all(volume: Volume) -> None:
            volume.adopt()
            volume.record_mounts()
            for point in volume.mounted:
                volume.adopt_mount(point)

        await self._run(adopt_all)

    async def record_mounts(self) -> set[str]:
        """Returns the recorded mount points where nothing is mounted."""

        def record(volume: Volume) -> set[str]:
            volume.record_mounts()
            return volume.recorded - volume.mounted

        return await self._run(record)

    async def mounts(self) -> list[Mount]:
        """Changes nothing."""
        return await self._run(
            lambda volume: [
                Mount(point, point in volume.mounted, point in volume.recorded, volume.mount_trusted(point))
                for point in sorted(volume.mount_points)
            ]
        )

    async def forget_mount(self, point: str) -> None:
        await self._run(lambda volume: volume.forget_mount(point))

    async def close(self) -> None:
        self._threads.close()

    def _delete_some(self, files: deque[LocalPath], permit: Permit, volume: Volume) -> dict[LocalPath, Result]:
        """Stops well within the time limit, so that a slow volume is not taken for a hung one."""
        until = time.monotonic() + self._timeout / 10
        results: dict[LocalPath, Result] = {}
        volume.record_mounts()
        self.away = self.away | (volume.recorded - volume.mounted)
        while files and permit():
            file = files.popleft()
            now = time.monotonic()
            scope = volume.mount_of(file) or file
            if now - self._begun.setdefault(scope, now) > self._timeout / 2:
                # An earlier call for this file, or its mount, still hangs and must not take another thread.
                results[file] = Reason.VOLUME_UNAVAILABLE
                continue
            try:
                results[file] = self._delete(volume, file, permit)
            except NotPermitted:
                files.append(file)
            finally:
                self._begun.pop(scope, None)
            if now > until or volume.open_folders > _OPEN_FOLDERS:
                break
        volume.flush()
        return results

    def _delete(self, volume: Volume, file: LocalPath, permit: Permit) -> Result:
        found = volume.find(file)
        if isinstance(found, tuple):
            volume.vouch(file)
            if not permit():
                raise NotPermitted
            return volume.unlink(file, *found)
        if found is Outcome.MISSING or found is file.without_folder:
            return self._explain_absence(volume, file) or found
        return found

    def _explain_absence(self, volume: Volume, file: LocalPath) -> Misspelled | Reason | None:
        """None if the file is really gone."""
        paths = [file, *map(self._path_parser.parse, respellings(self._root, file.path))]
        forms = {form for path in paths if isinstance(path, LocalPath) for form in volume.unicode_forms(path.path)}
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

    async def _run(self, job: Callable[[Volume], T]) -> T:
        def on_volume() -> T:
            with Volume(self._root) as volume:
                return job(volume)

        try:
            with self._latency.time(), anyio.fail_after(self._timeout):
                return await self._threads.run(on_volume)
        except OSError as error:
            raise outage(error) from error
