"""The index keys under which a row that names an object can stand. locator_key() computes each row's in SQL."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from urllib.parse import unquote_to_bytes

from reconciler.stores.endings import WHITE_SPACE
from reconciler.stores.spellings import other_spellings

KEY_DIGITS = 32
NAME_DIGITS = KEY_DIGITS // 2
# The digits for a path's last folder, for its last two, and so on. The rest of the key is for all of its folders.
_ENDING_DIGITS = (4, 3, 3, 3)
_IGNORED = re.compile(b"|".join(re.escape(character.encode()) for character in WHITE_SPACE))


def name_prefixes(path: str) -> set[str]:
    """The first half of the key of any row that names a file of this name, in any folder."""
    return {_hash(segments[-1]) for segments in _readings(path)}


def ending_prefixes(paths: Iterable[str]) -> set[str]:
    """The start of the key of any row whose locator ends with one of these paths, or passes through a `..`."""
    return _keys(paths, lambda folders: "".join(_folder_digits(folders)[:-1][: len(folders)]))


def path_keys(paths: Iterable[str], bases: Iterable[str]) -> set[str]:
    """The key of any row that names one of these paths, below any of the bases or through a `..`."""
    below = (posixpath.join(base, path) for path in paths for base in bases)
    return _keys(below, lambda folders: "".join(_folder_digits(folders)))


def _keys(paths: Iterable[str], digits_of: Callable[[list[bytes]], str]) -> set[str]:
    readings = [segments for path in paths for segments in _readings(path)]
    # A folder and a name need not be in the same Unicode form.
    folders = {digits_of(segments[:-1]) for segments in readings} | {"".join(_folder_digits([b".."]))}
    return {name + folder for name in {_hash(segments[-1]) for segments in readings} for folder in folders}


def _folder_digits(folders: list[bytes]) -> list[str]:
    endings = [_hash(b"/".join(folders[-depth:]))[:digits] for depth, digits in enumerate(_ENDING_DIGITS, 1)]
    return [*endings, _hash(b"/".join(folders))[: KEY_DIGITS - NAME_DIGITS - sum(_ENDING_DIGITS)]]


def _readings(path: str) -> Iterator[list[bytes]]:
    spellings = [path, *other_spellings(path)]
    if "?" in path or "#" in path:
        # Where it is not encoded, the rest of such a name looks like a query or a fragment.
        spellings += [each[: mark.start()] for each in spellings for mark in re.finditer("[?#]", each)]
    for spelling in spellings:
        # A name in a volume's listing need not be UTF-8.
        yield _segments(encoded := spelling.encode(errors="surrogateescape"))
        if "%" in spelling:
            yield _segments(unquote_to_bytes(re.sub(b"%(?:25)+", b"%", encoded)))


def _segments(path: bytes) -> list[bytes]:
    segments = _IGNORED.sub(b"", path.lower().replace(b"\\", b"/").translate(None, b" +")).split(b"/")
    return [segment.rstrip(b".") or segment for segment in segments if segment not in (b"", b".")] or [b""]


def _hash(part: bytes) -> str:
    return sha256(part).hexdigest()[:NAME_DIGITS]
