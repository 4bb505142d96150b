"""Which files a locator may mean, besides the one that it spells out."""

import os
import posixpath
import re
import stat
from collections.abc import Callable, Collection, Iterator
from unicodedata import normalize
from urllib.parse import quote, unquote, unquote_plus

from reconciler.stores.calls import NotPermitted, Permit
from reconciler.stores.locators import Locator, Written, text_of
from reconciler.stores.spellings import other_spellings

# The path by which a live locator may reach a file of this volume. None if it names an object of another kind of store.
AsPath = Callable[[Written], str | None]

_FILE_URL = re.compile(r"file:(?://[^/]*)?(/.*)", re.DOTALL | re.IGNORECASE)


def respellings(root: str, path: str) -> list[str]:
    """The other ways to write a path below the root, as absolute paths that may lie anywhere."""
    paths = [path, unquote(path), unquote_plus(path)] if "%" in path else [path, quote(_bytes(path))]
    spellings = dict.fromkeys(each for one in paths for each in (one, *other_spellings(one)))
    return [posixpath.join(root, each) for each in spellings if each != path and "\0" not in each]


def named_files(
    root: str, as_path: AsPath, files: Collection[Locator], locators: Collection[Written], permit: Permit
) -> set[Locator]:
    """Those of the files that these live locators name. Blocks on the volume."""
    resolver = _Resolver(root)
    by_folded_path: dict[str, list[tuple[str, Locator]]] = {}
    for file in files:
        real = posixpath.join(resolver.root, file.path)
        by_folded_path.setdefault(_fold(real), []).append((real, file))
    names = {posixpath.basename(path) for path in by_folded_path}

    def reached(path: str) -> Iterator[tuple[str, str, Locator]]:
        for form in {path, posixpath.normpath(path)}:
            if _fold(posixpath.basename(form)) in names:
                if not permit():
                    raise NotPermitted
                folder, name = posixpath.split(form)
                # A link is named by its own path too.
                for target in {resolver.resolve(form), posixpath.join(resolver.resolve(f"{folder}/"), name)}:
                    for real, file in by_folded_path.get(_fold(target), ()):
                        yield target, real, file

    named = set()
    for path in {path for locator in locators for path in _paths(root, as_path, locator)}:
        # Some file systems ignore case or the Unicode form, and then two spellings are one file.
        named |= {file for target, real, file in reached(path) if target == real or _same_file(target, real)}
        respelled = {
            file
            for spelling in (path, *respellings(root, path.removeprefix(f"{root}/")))
            if spelling != path or not path.isascii()
            for target, real, file in reached(spelling)
            if normalize("NFC", target) == normalize("NFC", real)
        }
        if respelled - named and not os.path.isfile(_bytes(path)):
            named |= respelled
    return named


def linked_paths(root: str, as_path: AsPath, locators: Collection[Written], permit: Permit) -> list[tuple[str, str]]:
    """The paths of those live locators that reach a file below the root through a link, each with that file's.

    Paths are relative to the root where they can be. Blocks on the volume.
    """
    resolver = _Resolver(root)
    found = []
    for locator in locators:
        if not permit():
            raise NotPermitted
        text = text_of(locator)
        for path in (
            _paths(root, as_path, locator) if ":" in text else (posixpath.join(root, as_path(locator) or text),)
        ):
            # The index holds a relative path as it is, whichever volume it starts from.
            written = text if path.endswith(f"/{text}") else path.removeprefix(f"{root}/")
            real = resolver.resolve(path).removeprefix(f"{resolver.root}/")
            if written != real and not real.startswith("/"):
                found.append((written, real))
    return found


def path_reader(root: str, as_path: AsPath) -> Callable[[Written], set[str]]:
    """Gives every path that a live locator leads to, in any spelling. Paths are relative to the root where they can be.

    The function blocks on the volume, and remembers each path that it has looked at.
    """
    resolver = _Resolver(root)

    def read(locator: Written) -> set[str]:
        spellings = {
            form
            for path in _paths(root, as_path, locator)
            for spelling in (path, *respellings(root, path.removeprefix(f"{root}/")))
            for form in (spelling, posixpath.normpath(spelling))
        }
        return {resolver.resolve(spelling).removeprefix(f"{resolver.root}/") for spelling in spellings}

    return read


def _paths(root: str, as_path: AsPath, locator: Written) -> set[str]:
    if url := _FILE_URL.fullmatch(text_of(locator)):
        return {path for path in (url[1], unquote(url[1])) if "\0" not in path}
    return set() if (path := as_path(locator)) is None else {posixpath.join(root, path)}


def _fold(path: str) -> str:
    return normalize("NFC", path).casefold()


def _same_file(one: str, other: str) -> bool:
    """An absent name is the same as itself in the same folder."""
    if posixpath.basename(one) == posixpath.basename(other) and not os.path.lexists(_bytes(one)):
        one, other = posixpath.dirname(one), posixpath.dirname(other)
    try:
        return os.path.samefile(_bytes(one), _bytes(other))
    except OSError:
        return False


class _Resolver:
    """We follow no link when deleting, but the host does when it reads. Each folder is looked at once."""

    def __init__(self, root: str) -> None:
        self.root = _realpath(root)
        self._prefix = f"{root}/"
        self._seen: dict[str, str | None] = {}

    def resolve(self, path: str) -> str:
        """Nothing below an absent folder is looked at or remembered, so the cost is linear in the path."""
        real, rest = (self.root, path[len(self._prefix) :]) if path.startswith(self._prefix) else ("/", path)
        absent: list[str] = []
        for name in rest.split("/"):
            if name == "..":
                if absent:
                    absent.pop()
                else:
                    real = posixpath.dirname(real)
            elif name not in ("", "."):
                if found := not absent and self._follow(f"{real.rstrip('/')}/{name}"):
                    real = found
                else:
                    absent.append(name)
        return "/".join([real.rstrip("/"), *absent]) or "/"

    def _follow(self, path: str) -> str | None:
        if path not in self._seen:
            try:
                self._seen[path] = _realpath(path) if stat.S_ISLNK(os.lstat(_bytes(path)).st_mode) else path
            except OSError:
                self._seen[path] = None
        return self._seen[path]


def _bytes(path: str) -> bytes:
    """Names on the volume are UTF-8, whatever the locale of this process."""
    return path.encode(errors="surrogateescape")


def _realpath(path: str) -> str:
    return os.path.realpath(_bytes(path)).decode(errors="surrogateescape")
