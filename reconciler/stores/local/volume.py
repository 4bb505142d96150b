"""Blocking file operations below one open root, which never follow a symbolic link."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import islice
from typing import Self
from unicodedata import normalize

from reconciler.reasons import Reason
from reconciler.stores.calls import Outage
from reconciler.stores.local import mounts
from reconciler.stores.local.address import MARKER
from reconciler.stores.locators import Locator
from reconciler.stores.spellings import usual_cases
from reconciler.stores.store import Outcome, Result

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
_DENIED = (errno.EACCES, errno.EPERM)
# So much of a folder is read for a name in another letter case. More could pass for a volume that hangs.
_NAMES_READ = 100_000

# A file's open folder, its name there, and what lstat() said of it.
Found = tuple[int, bytes, os.stat_result]


def outage(error: OSError) -> Outage:
    read_only = error.errno in (errno.EROFS, *_DENIED)
    return Outage(Reason.VOLUME_READ_ONLY if read_only else Reason.VOLUME_UNAVAILABLE)


def _has_marker(folder: int) -> bool:
    try:
        os.lstat(MARKER, dir_fd=folder)
    except FileNotFoundError:
        return False
    return True


def _write_marker(folder: int) -> None:
    with suppress(FileExistsError):
        os.close(os.open(MARKER, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder))
    os.fsync(folder)


def _fold(name: str) -> str:
    return normalize("NFC", name).lower()


def _bytes(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _names(folder: int) -> Iterator[str]:
    """Starts with an empty name, by which time it has a descriptor of its own."""
    with os.scandir(folder) as entries:
        yield ""
        for entry in entries:
            # Names on the volume are UTF-8, whatever the locale of this process.
            yield os.fsencode(entry.name).decode(errors="surrogateescape")


def _try_unlink(folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(f".reconciler-probe-{os.urandom(16).hex()}", dir_fd=folder)


class Volume(ExitStack):
    """Every look goes through one descriptor, so the marker vouches for the very mount that lacked a file."""

    def __init__(self, root: str) -> None:
        super().__init__()
        self._path = root
        self._folders: dict[str, int | Reason] = {}
        self._vouched: set[str] = set()
        self._cased: dict[str, dict[str, list[str]]] = {}

    def __enter__(self) -> Self:
        self._folders[""] = self._root = self._open(self._path, _FOLDER)
        return self

    @cached_property
    def trusted(self) -> bool:
        return _has_marker(self._root)

    def adopt(self) -> None:
        if not self.trusted:
            _write_marker(self._root)
            self.trusted = True

    @cached_property
    def mounted(self) -> set[str]:
        return mounts.mounted(self._root)

    @cached_property
    def recorded(self) -> set[str]:
        return mounts.recorded(self._root)

    @cached_property
    def mount_points(self) -> set[str]:
        return self.mounted | self.recorded

    def identity(self) -> tuple[str, str | None]:
        """The marker's time is the same on every machine that mounts the volume, which the folder's ids need not be."""
        points = sorted(self.mount_points)
        folder = ascii((os.fstatvfs(self._root).f_fsid, os.fstat(self._root).st_ino, points))
        return folder, ascii((os.lstat(MARKER, dir_fd=self._root).st_mtime_ns, points)) if self.trusted else None

    def record_mounts(self) -> None:
        for point in self.mounted - self.recorded:
            # A full disk must not stop the deletes that would make room. `doctor` reports what is unrecorded.
            with suppress(OSError):
                mounts.record(self._root, point)

    def forget_mount(self, point: str) -> None:
        mounts.forget(self._root, point)

    def mount_of(self, file: Locator) -> str | None:
        """The innermost mount point above the file, whether or not anything is mounted there now."""
        if not self.mount_points:
            return None
        return max((point for point in self.mount_points if file.path.startswith(f"{point}/")), key=len, default=None)

    def mount_trusted(self, point: str) -> bool:
        try:
            folder = self._folder(point)
            return isinstance(folder, int) and _has_marker(folder)
        except OSError:
            return False

    def adopt_mount(self, point: str) -> None:
        """Never marks a bare mount point, where the host may have put new files while the mount was away."""
        # One that cannot be marked stays untrusted, which is no reason to keep the files that we find on it.
        with suppress(OSError):
            folder, parent = self._folder(point), self._folder(point.rpartition("/")[0])
            if isinstance(folder, Reason) or isinstance(parent, Reason) or _has_marker(folder):
                return
            if mounts.mount_id(folder) != mounts.mount_id(parent):
                _write_marker(folder)

    def vouch(self, file: Locator) -> None:
        """One of our files was found, so this is the right volume, and the right mount below it."""
        self.adopt()
        if (point := self.mount_of(file)) and point not in self._vouched:
            self._vouched.add(point)
            self.adopt_mount(point)

    def distrust(self, file: Locator) -> Reason | None:
        """Why it proves nothing that this file is not there."""
        if not self.trusted:
            return Reason.VOLUME_NOT_TRUSTED
        if (point := self.mount_of(file)) and not self.mount_trusted(point):
            return Reason.VOLUME_MOUNT_AWAY
        return None

    def require_writable(self) -> None:
        os.fstatvfs(self._root)
        if not os.access(".", os.W_OK | os.X_OK, dir_fd=self._root):
            raise Outage(Reason.VOLUME_READ_ONLY)
        # Some mounts allow what access() asks and refuse only the real thing.
        _try_unlink(self._root)

    def find(self, file: Locator) -> Found | Result:
        """A regular file, or what there is instead."""
        parent, _, name = file.path.rpartition("/")
        if parent == mounts.RECORDS or (name == MARKER and parent in self.mount_points):
            return Reason.LOCATOR_IS_ROOT
        try:
            folder = self._folder(parent)
            if isinstance(folder, Reason):
                return folder
            facts = os.lstat(encoded := name.encode(), dir_fd=folder)
        except OSError as error:
            if error.errno not in _ABSENT:
                return self._failure(error, file)
            # Without its first folder, the path is more likely a key. A replay agrees, since we remove no folder.
            if file.refusal and file.path.partition("/")[0] not in self._folders:
                return file.refusal
            return Outcome.MISSING
        if stat.S_ISREG(facts.st_mode):
            return folder, encoded, facts
        return Reason.OBJECT_BEHIND_LINK if stat.S_ISLNK(facts.st_mode) else Reason.OBJECT_NOT_A_FILE

    def look_at(self, entry: Locator) -> os.stat_result | Reason | None:
        """Whatever has this path, or None."""
        parent, _, name = entry.path.removesuffix("/").rpartition("/")
        try:
            folder = self._folder(parent)
            return folder if isinstance(folder, Reason) else os.lstat(_bytes(name), dir_fd=folder)
        except OSError as error:
            return None if error.errno in _ABSENT else self._failure(error, entry)

    def read(self, folder: Locator) -> Iterator[str] | Reason:
        """The names in a folder, which can still be read after this volume has been closed."""
        try:
            opened = self._folder(folder.path.removesuffix("/"))
            if isinstance(opened, Reason):
                return opened
            names = _names(opened)
            next(names)
        except OSError as error:
            return iter(()) if error.errno in _ABSENT else self._failure(error, folder)
        return names

    def remove(self, entry: Locator) -> Result | None:
        """Whatever has this path, or with a final slash an empty folder. None for one that is not empty."""
        parent, _, name = entry.path.removesuffix("/").rpartition("/")
        try:
            if isinstance(folder := self._folder(parent), Reason):
                return folder
            (os.rmdir if entry.path.endswith("/") else os.unlink)(_bytes(name), dir_fd=folder)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                return None
            return Outcome.MISSING if error.errno in _ABSENT else self._failure(error, entry)
        return Outcome.DELETED

    def age(self, file: Locator) -> float | Reason | None:
        """None if there is no such file. It goes by the ctime, since a move or a copy keeps the mtime."""
        found = self.find(file)
        if not isinstance(found, tuple):
            return found if isinstance(found, Reason) else None
        return time.time() - found[2].st_ctime

    def forbids_deleting(self, file: Locator) -> bool:
        if not isinstance(found := self.find(file), tuple):
            return False
        folder, _, file_facts = found
        if not os.access(".", os.W_OK | os.X_OK, dir_fd=folder):
            return True
        facts = os.fstat(folder)
        return bool(facts.st_mode & stat.S_ISVTX) and os.geteuid() not in (0, facts.st_uid, file_facts.st_uid)

    def forms(self, file: Locator) -> Iterator[Locator]:
        """The path in other Unicode forms and letter cases, of which each folder may have its own.

        Only folders that exist are followed, which bounds the search.
        """
        pending = [("", file.path)]
        while pending:
            walked, rest = pending.pop()
            name, _, rest = rest.partition("/")
            cases = self._other_cases(walked.removesuffix("/"), name)
            for form in dict.fromkeys((name, normalize("NFC", name), normalize("NFD", name), *cases)):
                if rest and self._is_folder(walked + form):
                    pending.append((f"{walked}{form}/", rest))
                else:
                    yield file.at(f"{walked}{form}/{rest}".rstrip("/"))

    def unlink(self, file: Locator, folder: int, name: bytes) -> Result:
        try:
            os.unlink(name, dir_fd=folder)
        except FileNotFoundError:
            return Outcome.MISSING
        except OSError as error:
            return self._failure(error, file)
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

    def _other_cases(self, parent: str, name: str) -> list[str]:
        """The names in a folder that differ from this one only in letter case."""
        folder = self._folder(parent)
        if isinstance(folder, Reason):
            return []
        if parent not in self._cased:
            cased = self._cased[parent] = {}
            with os.scandir(folder) as entries:
                for entry in islice(entries, _NAMES_READ):
                    # Names on the volume are UTF-8, whatever the locale of this process.
                    found = os.fsencode(entry.name).decode(errors="replace")
                    # Most names are in lower case. Those are asked for, and so need not be remembered.
                    if found != found.lower():
                        cased.setdefault(_fold(found), []).append(found)
        usual = [each for each in usual_cases(name) if os.access(each.encode(), os.F_OK, dir_fd=folder)]
        return [*self._cased[parent].get(_fold(name), ()), *usual]

    def _is_folder(self, path: str) -> bool:
        try:
            return isinstance(self._folder(path), int)
        except OSError:
            return False

    def _failure(self, error: OSError, file: Locator) -> Reason:
        """It is the object's own failure only if the volume as a whole works."""
        self.require_writable()
        if error.errno == errno.EROFS:
            return Reason.VOLUME_READ_ONLY
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT):
            return Reason.VOLUME_UNAVAILABLE
        if (point := self.mount_of(file)) and error.errno not in _DENIED and not self._mount_works(point):
            return Reason.VOLUME_MOUNT_AWAY
        return Reason.OBJECT_DENIED if error.errno in _DENIED else Reason.OBJECT_FAILED

    def _mount_works(self, point: str) -> bool:
        try:
            if isinstance(folder := self._folder(point), int):
                _try_unlink(folder)
        except OSError as error:
            return error.errno in _DENIED
        return True

    def _folder(self, path: str) -> int | Reason:
        if path in self._folders:
            return self._folders[path]
        folder: int | Reason = self._root
        walked = ""
        for name in path.split("/"):
            walked = f"{walked}/{name}".lstrip("/")
            if walked not in self._folders and isinstance(folder, int):
                if stat.S_ISLNK(os.lstat(_bytes(name), dir_fd=folder).st_mode):
                    self._folders[walked] = Reason.OBJECT_BEHIND_LINK
                else:
                    self._folders[walked] = self._open(_bytes(name), _FOLDER | os.O_NOFOLLOW, folder)
            folder = self._folders.get(walked, folder)
        return folder

    @property
    def open_folders(self) -> int:
        return len(self._folders)

    def _open(self, name: str | bytes, flags: int, parent: int | None = None) -> int:
        descriptor = os.open(name, flags, dir_fd=parent)
        self.callback(os.close, descriptor)
        return descriptor
