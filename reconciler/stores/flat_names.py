"""The names of a flat store, such as a bucket: which may be deleted by, and which a URL can mean. Pure."""

import posixpath
from collections.abc import Callable
from urllib.parse import unquote

from reconciler.reasons import Reason
from reconciler.stores.locators import Locator
from reconciler.stores.markers import is_owner_marker


def refuse_name(name: str, prefix: str) -> Reason | None:
    segments = name.split("/")
    if ".." in segments:
        return Reason.LOCATOR_TRAVERSAL
    if name in ("", prefix, prefix[:-1]) or is_owner_marker(segments[-1]):
        return Reason.LOCATOR_IS_ROOT
    if not name.startswith(prefix):
        return Reason.LOCATOR_OUTSIDE_PREFIX
    if not segments[-1]:
        return Reason.OBJECT_NOT_A_FILE
    # Some stores and proxies tidy such a name into another one.
    if "" in segments or "." in segments or "\0" in name:
        return Reason.LOCATOR_MALFORMED
    return None


def read_url_path(store: str, written: str, refuse: Callable[[str], Reason | None]) -> Locator | Reason:
    """The locator of all readings that are not refused."""
    if "?" in written:
        return Reason.LOCATOR_QUERY
    readings = _readings(written)
    refusal = refuse(readings[0])
    if allowed := [reading for reading in readings if refuse(reading) is None]:
        return Locator(store, allowed[0], tuple(allowed[1:]), refusal)
    return refusal or Reason.LOCATOR_MALFORMED


def loose_readings(written: str) -> set[str]:
    """Every name that the path of a live URL can be read as."""
    paths = {written, written.partition("?")[0]}
    paths |= {path.partition("#")[0] for path in paths}
    return with_tidied({reading for path in paths for reading in _readings(path)})


def with_tidied(names: set[str]) -> set[str]:
    return names | {posixpath.normpath(name).lstrip("/") for name in names}


def without_default_port(scheme: str, host: str) -> str:
    return host.lower().removesuffix(":443" if scheme == "https" else ":80")


def _readings(written: str) -> list[str]:
    """A URL's path decoded, as written (old URLs were never encoded), and as Amazon's console writes a space."""
    spaced = written.replace("+", " ")
    try:
        readings = [unquote(written, errors="strict"), written, unquote(spaced, errors="strict")]
    except UnicodeDecodeError:
        readings = [written, spaced]
    return list(dict.fromkeys(readings))
