"""Blocking file operations below one open root, which never follow a symbolic link."""

import errno
import os
import stat
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Self

from reconciler.reasons import Reason
from reconciler.storage.locators import MARKER, LocalPath
from reconciler.storage.store import Outage, Outcome, Result

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
_DENIED = (errno.EACCES, errno.EPERM)


def outage(error: OSError) -> Outage:
    read_only = error.errno in (errno.EROFS, *_DENIED)
    return Outage(Reason.VOLUME_READ_ONLY if read_only else Reason.VOLUME_UNAVAILABLE)


class Volume(ExitStack):
    """Every look goes through one descriptor, so the marker vouches for the very mount that lacked a file."""

    def __init__(self, root: str) -> None:
        super().__init__()
        self._path = root
        self._folders: dict[str, int | Reason] = {}

    def __enter__(self) -> Self:
        self._folders[""] = self._root = self._open(self._path, _FOLDER)
        return self

    @cached_property
    def trusted(self) -> bool:
        try:
            os.lstat(MARKER, dir_fd=self._root)
        except FileNotFoundError:
            return False
        return True

    def adopt(self) -> None:
        if not self.trusted:
            with suppress(FileExistsError):
                os.close(os.open(MARKER, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=self._root))
            os.fsync(self._root)
            self.trusted = True

    def require_writable(self) -> None:
        os.fstatvfs(self._root)
        if not os.access(".", os.W_OK | os.X_OK, dir_fd=self._root):
            raise Outage(Reason.VOLUME_READ_ONLY)
        # Some mounts allow what access() asks and refuse only the real thing.
        with suppress(FileNotFoundError):
            os.unlink(f".reconciler-probe-{os.urandom(16).hex()}", dir_fd=self._root)

    def find(self, file: LocalPath) -> tuple[int, bytes] | Result:
        """The folder and name of a regular file, or what there is instead."""
        parent, _, name = file.path.rpartition("/")
        try:
            folder = self._folder(parent)
            if isinstance(folder, Reason):
                return folder
            mode = os.lstat(name.encode(), dir_fd=folder).st_mode
        except OSError as error:
            if error.errno not in _ABSENT:
                return self._failure(error)
            if file.doubt and file.path.partition("/")[0] not in self._folders:
                return file.doubt
            return Outcome.MISSING
        if stat.S_ISREG(mode):
            return folder, name.encode()
        return Reason.OBJECT_BEHIND_LINK if stat.S_ISLNK(mode) else Reason.OBJECT_NOT_A_FILE

    def unlink(self, folder: int, name: bytes) -> Result:
        try:
            os.unlink(name, dir_fd=folder)
        except FileNotFoundError:
            return Outcome.MISSING
        except OSError as error:
            return self._failure(error)
        return Outcome.DELETED

    def flush(self) -> None:
        """Until this returns, a power cut could bring back files that we, or an earlier try, unlinked."""
        for folder in self._folders.values():
            try:
                if isinstance(folder, int):
                    os.fsync(folder)
            except OSError as error:
                if error.errno != errno.EINVAL:  # The file system has no such thing for folders.
                    raise

    def _failure(self, error: OSError) -> Reason:
        """It is the object's own failure only if the volume as a whole works."""
        self.require_writable()
        if error.errno == errno.EROFS:
            return Reason.VOLUME_READ_ONLY
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT):
            return Reason.VOLUME_UNAVAILABLE
        return Reason.OBJECT_DENIED if error.errno in _DENIED else Reason.OBJECT_FAILED

    def _folder(self, path: str) -> int | Reason:
        if path in self._folders:
            return self._folders[path]
        folder: int | Reason = self._root
        walked = ""
        for name in path.split("/"):
            walked = f"{walked}/{name}".lstrip("/")
            if walked not in self._folders and isinstance(folder, int):
                if stat.S_ISLNK(os.lstat(name.encode(), dir_fd=folder).st_mode):
                    self._folders[walked] = Reason.OBJECT_BEHIND_LINK
                else:
                    self._folders[walked] = self._open(name.encode(), _FOLDER | os.O_NOFOLLOW, folder)
            folder = self._folders.get(walked, folder)
        return folder

    @property
    def open_folders(self) -> int:
        return len(self._folders)

    def _open(self, name: str | bytes, flags: int, parent: int | None = None) -> int:
        descriptor = os.open(name, flags, dir_fd=parent)
        self.callback(os.close, descriptor)
        return descriptor
