"""A journal in a folder. The folder itself is never created, since its absence may be a missing mount."""

import errno
import os
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from reconciler.journal.faults import Fault, JournalError
from reconciler.journal.segments import FOLDER_DIGITS, MAX_BYTES, foreign, name_at, path_of
from reconciler.stores.calls import Timer
from reconciler.stores.local.markers import FolderMarkers
from reconciler.stores.markers import PREFIX
from reconciler.stores.threads import Threads

T = TypeVar("T")

# What a crash leaves here is written again from the database.
_PARTIAL = ".partial"


class FolderJournal:
    def __init__(self, root: str, timer: Timer) -> None:
        self._root = Path(root)
        self._timer = timer
        self._threads = Threads(16)
        self.markers = FolderMarkers(root, timer)

    async def sizes(self, start: str) -> dict[str, int]:
        found: dict[str, int] = {}
        for folder in await self._run(self._folders):
            if folder >= start[:FOLDER_DIGITS]:
                found |= await self._run(partial(self._sizes_in, folder, start))
        return found

    async def read(self, name: str) -> bytes:
        def read() -> bytes:
            with open(self._root / path_of(name), "rb") as file:
                return file.read(MAX_BYTES)

        return await self._run(read)

    async def write(self, name: str, data: bytes) -> None:
        await self._run(partial(self._write, self._root / path_of(name), data))

    async def close(self) -> None:
        self.markers.close()
        self._threads.close()

    def _folders(self) -> list[str]:
        with os.scandir(self._root) as entries:
            found = [
                entry
                for entry in entries
                if entry.name not in (_PARTIAL, "lost+found") and not entry.name.startswith(PREFIX)
            ]
        for entry in found:
            if not (len(entry.name) == FOLDER_DIGITS and entry.name.isdecimal() and entry.is_dir()):
                raise foreign(entry.name)
        return [entry.name for entry in found]

    def _sizes_in(self, folder: str, start: str) -> dict[str, int]:
        sizes = {}
        with os.scandir(self._root / folder) as entries:
            for entry in entries:
                if not entry.is_file():
                    raise foreign(f"{folder}/{entry.name}")
                if (name := name_at(f"{folder}/{entry.name}")) > start:
                    sizes[name] = entry.stat().st_size
        return sizes

    def _write(self, path: Path, data: bytes) -> None:
        draft = self._root / _PARTIAL / uuid.uuid4().hex
        for folder in (draft.parent, path.parent):
            folder.mkdir(exist_ok=True)
        try:
            with open(draft, "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        for folder in (path.parent, self._root):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    async def _run(self, job: Callable[[], T]) -> T:
        try:
            with self._timer.call():
                return await self._threads.run(job)
        except OSError as error:
            cause = os.strerror(error.errno or errno.ETIMEDOUT)
            raise JournalError(Fault.UNAVAILABLE, f"The file system says: {cause}.") from error
