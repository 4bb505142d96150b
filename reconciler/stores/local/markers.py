"""Owners' markers in a folder. The folder itself is never created, since its absence may be a missing mount."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, Timer
from reconciler.stores.local.address import MARKER
from reconciler.stores.markers import MAX_BYTES, Changed, Stored, Unwritable
from reconciler.stores.threads import Threads

T = TypeVar("T")

# A full disk must not stop the deletes that would make room.
_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


class FolderMarkers:
    is_global = False

    def __init__(self, root: str, timer: Timer) -> None:
        self.address = root
        self._timer = timer
        self._threads = Threads(4)

    async def read(self, name: str) -> Stored | None:
        return await self._run(partial(_read, name))

    async def write(self, name: str, data: bytes, former: Stored | None) -> None:
        await self._change(partial(_write, name, data, former))

    async def remove(self, name: str) -> None:
        await self._change(partial(_remove, name))

    async def is_writable(self) -> bool:
        return await self._run(lambda folder: os.access(".", os.W_OK | os.X_OK, dir_fd=folder))

    async def is_trusted(self) -> bool:
        return await self._run(lambda folder: os.access(MARKER, os.F_OK, dir_fd=folder))

    def close(self) -> None:
        self._threads.close()

    async def _change(self, job: Callable[[int], None]) -> None:
        try:
            await self._run(job)
        except Outage as outage:
            if getattr(outage.__cause__, "errno", None) in _REFUSALS:
                raise Unwritable from outage
            raise

    async def _run(self, job: Callable[[int], T]) -> T:
        def in_folder() -> T:
            folder = os.open(self.address, os.O_RDONLY | os.O_DIRECTORY)
            try:
                return job(folder)
            finally:
                os.close(folder)

        try:
            with self._timer.call():
                return await self._threads.run(in_folder)
        except OSError as error:
            raise Outage(Reason.VOLUME_UNAVAILABLE) from error


def _read(name: str, folder: int) -> Stored | None:
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except FileNotFoundError:
        return None
    try:
        return Stored(os.read(descriptor, MAX_BYTES))
    finally:
        os.close(descriptor)


def _write(name: str, data: bytes, former: Stored | None, folder: int) -> None:
    draft = f"{name}.{os.urandom(8).hex()}"
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o644, dir_fd=folder)) as file:
            # The daemon and the commands may run as different users. Not every file system has modes.
            with suppress(OSError):
                os.fchmod(file.fileno(), 0o644)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if _read(name, folder) != former:
            raise Changed
        if former or not _link(draft, name, folder):
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)
    _flush(folder)


def _link(draft: str, name: str, folder: int) -> bool:
    """Of two first writers, only one succeeds. False if the file system has no hard links."""
    try:
        os.link(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except FileExistsError:
        raise Changed from None
    except OSError:
        return False
    return True


def _remove(name: str, folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
    _flush(folder)


def _flush(folder: int) -> None:
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno != errno.EINVAL:  # The file system has no such thing for folders.
            raise
