"""The volume, walked through descriptors so that no link is followed."""

import errno
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress

import anyio.lowlevel

from reconciler.errors import ReconcilerError
from reconciler.reasons import Reason
from reconciler.stores.local.names import AsPath, path_reader
from reconciler.stores.local.volume import Volume, outage
from reconciler.stores.locators import Locator, Written
from reconciler.stores.store import OURS, Listed, ListingPage

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_MAX_DEPTH = 200
_PAGE = 2000


class VolumeListing:
    title = "the volume"
    all_too_young = (
        "Every file on the volume is too young to list. A file's age goes by its ctime, which a copy, a restore, "
        "chown and chmod all reset. Wait, or lower --older-than."
    )

    def __init__(self, root: str, as_path: AsPath, setting: str) -> None:
        self._setting = setting
        self._root = root
        self._as_path = as_path

    async def pages(self) -> AsyncIterator[ListingPage]:
        with _reading(self._setting):
            page = ListingPage()
            for count, found in enumerate(_walk(os.open(self._root, _FOLDER), ""), 1):
                if isinstance(found, Listed):
                    page.objects.append(found)
                elif found:
                    page.links.append(found)
                else:
                    page.unreadable_folders += 1
                if not count % _PAGE:
                    yield page
                    page = ListingPage()
                    await anyio.lowlevel.checkpoint()
            yield page

    def reader(self) -> Callable[[Written], set[str]]:
        return path_reader(self._root, self._as_path)

    async def look_up(self, locator: Locator) -> bool | Reason:
        try:
            with Volume(self._root) as volume:
                found = volume.find(locator)
        except OSError as error:
            raise outage(error) from error
        return found if isinstance(found, Reason) else isinstance(found, tuple)


def _walk(folder: int, prefix: str) -> Iterator[Listed | str | None]:
    """Each file, the path of each link, and None for each folder that cannot be entered. Closes the folder."""
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(OURS) or entry.name == "lost+found":
                    continue
                # Names on the volume are UTF-8, whatever the locale of this process.
                path = prefix + os.fsencode(entry.name).decode(errors="surrogateescape")
                with suppress(FileNotFoundError):
                    if entry.is_symlink():
                        yield path
                    elif entry.is_file(follow_symlinks=False):
                        facts = entry.stat(follow_symlinks=False)
                        # A move or a copy keeps the mtime, so only the ctime tells how long the file has been here.
                        yield Listed(path, facts.st_mtime, max(time.time() - facts.st_ctime, 0), facts.st_size)
                    elif entry.is_dir(follow_symlinks=False):
                        yield from _enter(folder, entry.name, path)
    finally:
        os.close(folder)


def _enter(parent: int, name: str, path: str) -> Iterator[Listed | str | None]:
    try:
        if path.count("/") < _MAX_DEPTH:
            yield from _walk(os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=parent), f"{path}/")
            return
    except (PermissionError, NotADirectoryError):
        pass
    yield None


@contextmanager
def _reading(setting: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        code = errno.errorcode.get(error.errno or 0, "unknown")
        raise ReconcilerError(f"cannot read the volume ({code}): check {setting} and its mounts") from None
