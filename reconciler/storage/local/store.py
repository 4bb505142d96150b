"""The upload volume as a Store."""

import os
import posixpath
import time
from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

import anyio
from prometheus_client import Histogram

from reconciler.reasons import Reason
from reconciler.storage.local.threads import Threads
from reconciler.storage.local.volume import Volume, outage
from reconciler.storage.locators import LocalPath
from reconciler.storage.store import NotPermitted, Outage, Outcome, Permit, Result

T = TypeVar("T")

_THREADS = 4
_OPEN_FOLDERS = 100


def _delete(volume: Volume, file: LocalPath, permit: Permit) -> Result:
    found = volume.find(file)
    if isinstance(found, tuple):
        volume.adopt()
        if not permit():
            raise NotPermitted
        return volume.unlink(*found)
    if (found is Outcome.MISSING or found is file.doubt) and not volume.trusted:
        return Reason.VOLUME_NOT_TRUSTED
    return found


class LocalStore:
    name = "local"
    wait_reasons: tuple[Reason, ...] = (
        Reason.VOLUME_NOT_CONFIGURED,
        Reason.VOLUME_NOT_TRUSTED,
        Reason.VOLUME_UNAVAILABLE,
        Reason.VOLUME_READ_ONLY,
    )

    def __init__(self, root: str, timeout: float, latency: Histogram) -> None:
        self._root = root
        self._timeout = timeout
        self._latency = latency.labels(self.name)
        self._threads = Threads(_THREADS)
        self._begun: dict[LocalPath, float] = {}

    async def identify(self, locators: Collection[LocalPath], permit: Permit) -> dict[LocalPath, LocalPath | Reason]:
        return {locator: locator for locator in locators}

    async def named_by(
        self, objects: Collection[LocalPath], file_paths: Collection[str], permit: Permit
    ) -> set[LocalPath]:
        if not file_paths:
            return set()
        names = {posixpath.basename(file.path) for file in objects}
        paths = {posixpath.join(self._root, path) for path in file_paths if posixpath.basename(path) in names}
        if not paths:
            return set()

        def compare(_volume: Volume) -> set[LocalPath]:
            # We follow no link when deleting, but the host does when it reads a live document's file.
            named = set()
            for path in paths:
                if not permit():
                    raise NotPermitted
                named |= {os.path.realpath(path.encode()), os.path.realpath(os.path.normpath(path).encode())}
            root = os.path.realpath(os.fsencode(self._root))
            return {file for file in objects if os.path.join(root, file.path.encode()) in named}

        return await self._run(compare)

    async def exists(self, locator: LocalPath, permit: Permit) -> bool:
        return isinstance(await self._run(lambda volume: volume.find(locator)), tuple)

    async def delete(self, objects: Collection[LocalPath], permit: Permit, results: dict[LocalPath, Result]) -> None:
        files = deque(sorted(objects, key=lambda file: file.path))
        untrusted: list[LocalPath] = []
        while files:
            if not permit():
                raise NotPermitted
            done, trusted = await self._run(partial(self._delete_some, files, permit))
            results.update(done)
            untrusted += [file for file, result in done.items() if result is Reason.VOLUME_NOT_TRUSTED]
            if trusted:
                # Another file has since vouched for the volume, so these deserve a second look.
                files.extend(untrusted)
                untrusted.clear()

    async def probe(self) -> None:
        await self._run(Volume.require_writable)
        if not await self._run(lambda volume: volume.trusted):
            raise Outage(Reason.VOLUME_NOT_TRUSTED)

    async def adopt(self) -> None:
        await self._run(Volume.adopt)

    async def close(self) -> None:
        self._threads.close()

    def _delete_some(
        self, files: deque[LocalPath], permit: Permit, volume: Volume
    ) -> tuple[dict[LocalPath, Result], bool]:
        """Stops well within the time limit, so that a slow volume is not taken for a hung one."""
        until = time.monotonic() + self._timeout / 10
        results: dict[LocalPath, Result] = {}
        while files and permit():
            file = files.popleft()
            now = time.monotonic()
            if now - self._begun.setdefault(file, now) > self._timeout / 2:
                # An earlier call for this one file still hangs, and must not take a second thread.
                results[file] = Reason.VOLUME_UNAVAILABLE
                continue
            try:
                results[file] = _delete(volume, file, permit)
            except NotPermitted:
                files.append(file)
            finally:
                self._begun.pop(file, None)
            if now > until or volume.open_folders > _OPEN_FOLDERS:
                break
        volume.flush()
        return results, volume.trusted

    async def _run(self, job: Callable[[Volume], T]) -> T:
        def on_volume() -> T:
            with Volume(self._root) as volume:
                return job(volume)

        try:
            with self._latency.time(), anyio.fail_after(self._timeout):
                return await self._threads.run(on_volume)
        except OSError as error:
            raise outage(error) from error
