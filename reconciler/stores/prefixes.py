"""Prefixes: which may be deleted by, and which can cover an object. Pure.

A prefix is read strictly when its row is deleted, and generously while it is live.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

from reconciler.reasons import Reason
from reconciler.stores.endings import WHITE_SPACE
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.store import OURS

# A name that no listing has. A prefix and a path are the same if this name leads to the same place after both, so
# whatever compares locators with objects can compare prefixes too.
ANY_NAME = f"{OURS}any"
# Before the name of a folder, in a prefix that only keeps, it stands for whatever lies above that folder.
ANY_DEPTH = "*/"

_FILE_URL = re.compile(r"file:(?://(?:localhost)?)?(/.*)", re.DOTALL | re.IGNORECASE)
_SCHEME_AND_REST = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*://|)(.*)", re.DOTALL)


def parse_prefix(written: Declared, parse: Callable[[Declared], Locator | Reason | None]) -> Locator | Reason:
    """`parse` reads an object's locator, and so refuses a store's root and whatever lies outside it."""
    text = written.text
    if url := _FILE_URL.fullmatch(text):
        if "\0" in unquote(url[1]):
            return Reason.LOCATOR_MALFORMED
        decoded, plain = (parse_prefix(written._replace(text=each), parse) for each in (unquote(url[1]), url[1]))
        if isinstance(decoded, Locator) and isinstance(plain, Locator) and decoded != plain:
            return decoded._replace(others=(plain.path,))
        return decoded
    ((scheme, path),) = _SCHEME_AND_REST.findall(text)[:1]
    segments = path.removeprefix("./").split("/")
    if ".." in segments:
        return Reason.LOCATOR_TRAVERSAL
    # Decoded too, since a URL may be read so.
    if set(segments) <= {"", "."} or any(f"/{OURS}" in f"/{each}" for each in (path, unquote(path))):
        return Reason.LOCATOR_IS_ROOT
    # A value that ends in a slash doubles one. A third, or a dot, stands where a folder's name should.
    if "." in segments or "///" in path:
        return Reason.LOCATOR_MALFORMED
    slash = "/" * path.endswith("/")
    name = path.removeprefix("./").rstrip("/")
    placed = parse(Declared(scheme + name.replace("//", "/"), written.store)) or Reason.LOCATOR_IS_ROOT
    if isinstance(placed, Reason):
        return placed
    others = list(placed.others)
    if "//" in name and isinstance(parse(Declared(scheme + name, written.store)), Reason):
        # In this store a doubled slash makes another name, which the application may have used.
        others.append("".join(re.findall("[^/]+/*", name)[-1 - placed.path.count("/") :]))
    return placed._replace(path=placed.path + slash, others=tuple(each + slash for each in others), is_prefix=True)


def cuts(path: str, endings: str) -> list[str]:
    """Each start of the path that ends in one of these characters."""
    return [path[: place + 1] for place, character in enumerate(path) if character in endings]


def covers_of(path: str, endings: str) -> list[str]:
    """What a live prefix that covers the path can be: a start of it, or one of its folders at any depth."""
    folders = path.split("/")[:-1] if "/" in endings else []
    return [*cuts(path, endings), *(f"{ANY_DEPTH}{folder}/" for folder in folders)]


def tops(bases: Iterable[str], endings: str) -> set[str]:
    """How a prefix can end that covers a whole store. One that ends in `..` may lead anywhere."""
    return {"", "..", *(top for base in bases for top in cuts(f"/{base}/", endings))}


def inside(prefix: Declared) -> set[Declared]:
    """Locators of ANY_NAME right after a live prefix. They ignore white space around a value, and a URL's query."""
    value, ending = prefix.text[:-1], prefix.text[-1:]
    values = {value}
    if (bare := value.strip(WHITE_SPACE)) and not bare.endswith("/"):
        values.add(bare)
    if bare.lower().startswith(("http://", "https://")):
        values.add(bare.partition("?")[0])
    return {Declared(each + ending + ANY_NAME, prefix.store) for each in values}


def from_above(prefix: Declared, bases: Iterable[str], endings: str) -> Iterator[Declared]:
    """Locators of which one leads to ANY_NAME in the store's root, if the prefix lies above that."""
    for base in filter(None, bases):
        path = f"/{base.strip('/')}/"
        for top in cuts(path, endings)[:-1]:
            yield Declared(prefix.text + path.removeprefix(top) + ANY_NAME, prefix.store)
