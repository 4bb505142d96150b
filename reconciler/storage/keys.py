"""The index keys under which a row that names an object can stand. locator_key() computes each row's in SQL."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from urllib.parse import unquote_to_bytes

from reconciler.storage.spellings import other_spellings

KEY_DIGITS = 32
NAME_DIGITS = KEY_DIGITS // 2


def name_prefixes(path: str) -> set[str]:
    """The first half of the key of any row that names a file of this name, in any folder."""
    return {_hash(segments[-1]) for segments in _readings(path)}


def path_keys(paths: Iterable[str], bases: Iterable[str]) -> set[str]:
    """The key of any row that names one of these paths, below any of the bases or through a `..`."""
    readings = [segments for path in paths for base in bases for segments in _readings(posixpath.join(base, path))]
    # A folder and a name need not be in the same Unicode form.
    folders = {_hash(b"/".join(segments[:-1])) for segments in readings} | {_hash(b"..")}
    return {name + folder for name in {_hash(segments[-1]) for segments in readings} for folder in folders}


def _readings(path: str) -> Iterator[list[bytes]]:
    spellings = [path, *other_spellings(path)]
    if "?" in path or "#" in path:
        # In a URL that was never encoded, the rest of such a name looks like a query.
        spellings += [each[: mark.start()] for each in spellings for mark in re.finditer("[?#]", each)]
    for spelling in spellings:
        yield _segments(spelling.encode())
        if "%" in spelling:
            yield _segments(unquote_to_bytes(re.sub("%(?:25)+", "%", spelling)))


def _segments(path: bytes) -> list[bytes]:
    segments = path.lower().replace(b"\\", b"/").translate(None, b" +").split(b"/")
    return [segment for segment in segments if segment not in (b"", b".")] or [b""]


def _hash(part: bytes) -> str:
    return sha256(part).hexdigest()[:NAME_DIGITS]
