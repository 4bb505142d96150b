"""File systems that are mounted below the root: which there are now, and which the root remembers.

A mount point is a path relative to the root. Nothing here touches the mounted file systems, which may hang.
"""

import hashlib
import os
import re
import stat
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

RECORDS = ".reconciler-mounts"

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MOUNT_ID = re.compile(rb"^mnt_id:\s*(\d+)", re.MULTILINE)
_ESCAPE = re.compile(rb"\\([0-7]{3})")


def mount_id(descriptor: int) -> bytes | None:
    """Unlike the device number, this tells a bind mount from the file system around it."""
    if sys.platform != "linux":
        return None
    found = _MOUNT_ID.search(Path(f"/proc/self/fdinfo/{descriptor}").read_bytes())
    return found[1] if found else None


def mounted(root: int) -> set[str]:
    """Follows the tree of mounts from the root's own, which leaves out those that the root's mount hides."""
    if (own := mount_id(root)) is None:
        return set()
    prefix = os.readlink(b"/proc/self/fd/%d" % root).rstrip(b"/") + b"/"
    children: dict[bytes, list[tuple[bytes, bytes]]] = {}
    for child, parent, _, _, point in _mount_table():
        if point.startswith(prefix) and point != prefix:
            children.setdefault(parent, []).append((child, point.removeprefix(prefix)))
    points, parents = set(), [own]
    while parents:
        for child, point in children.pop(parents.pop(), []):
            parents.append(child)
            # No locator can name a folder whose name is not UTF-8.
            with suppress(UnicodeDecodeError):
                points.add(point.decode())
    return points


def places(root: str) -> set[str]:
    """Where the folder's files really lie: its path without links, and on Linux the folders of file systems.

    A bind mount, such as a `subPath` in Kubernetes, shows one of those under an unrelated path.
    """
    real = os.path.realpath(root)
    found = {os.path.join(real, "")}
    with suppress(OSError):
        folder = os.open(real, _FOLDER)
        try:
            own, below = mount_id(folder), mounted(folder)
        finally:
            os.close(folder)
        for mount, _, device, top, point in _mount_table() if own else ():
            inside = os.path.relpath(real, os.fsdecode(point)) if mount == own else "."
            if mount == own or os.path.relpath(os.fsdecode(point), real) in below:
                path = os.path.normpath(os.path.join(os.fsdecode(top), inside))
                found.add(f"{device.decode()} {os.path.join(path, '')}")
    return found


def recorded(root: int) -> set[str]:
    try:
        folder = os.open(RECORDS, _FOLDER, dir_fd=root)
    except FileNotFoundError:
        return set()
    points = set()
    try:
        for name in os.listdir(folder):
            with suppress(FileNotFoundError), open(name, "rb", opener=partial(os.open, dir_fd=folder)) as file:
                point = file.read(4096).decode(errors="replace")
                if name == _record_name(point):
                    points.add(point)
    finally:
        os.close(folder)
    return points


def record(root: int, point: str) -> None:
    """Each mount has a file of its own, so that replicas need no lock. Its name proves that it is complete."""
    with suppress(FileExistsError):
        os.mkdir(RECORDS, dir_fd=root)
    folder = os.open(RECORDS, _FOLDER, dir_fd=root)
    try:
        # The daemon must be able to use what an administrator's `adopt-volume` made.
        like = os.fstat(root)
        with suppress(PermissionError):
            os.fchmod(folder, stat.S_IMODE(like.st_mode))
            os.fchown(folder, like.st_uid, like.st_gid)
        descriptor = os.open(_record_name(point), os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644, dir_fd=folder)
        with open(descriptor, "wb", buffering=0) as file:
            with suppress(PermissionError):
                os.fchmod(descriptor, 0o644)
            file.write(point.encode())
            os.fsync(descriptor)
        os.fsync(folder)
        os.fsync(root)
    finally:
        os.close(folder)


def forget(root: int, point: str) -> None:
    os.unlink(f"{RECORDS}/{_record_name(point)}", dir_fd=root)


def _mount_table() -> list[list[bytes]]:
    """Each mount's id, its parent's, its device, its folder on that, and its mount point."""
    return [
        [_ESCAPE.sub(lambda escape: bytes([int(escape[1], 8)]), field) for field in line.split(b" ")[:5]]
        for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]
    ]


def _record_name(point: str) -> str:
    return hashlib.sha256(point.encode()).hexdigest()
