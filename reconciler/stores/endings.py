"""What a live locator may still mean when it leads to no object: any object whose path it ends with. Pure."""

from collections import defaultdict
from collections.abc import Collection
from unicodedata import normalize
from urllib.parse import unquote, unquote_plus

from reconciler.stores.locators import Locator, Written, text_of

# Unicode's white space, and the two invisible spaces that come with pasted text. locator_key() has the same list.
WHITE_SPACE = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u200b\u2028\u2029\u202f\u205f\u3000\ufeff"
)


def trimmed(locator: Written) -> Written:
    text = text_of(locator).strip(WHITE_SPACE)
    return text if isinstance(locator, str) else locator._replace(text=text)


def forms(locator: Written) -> set[Written]:
    """White space around a live locator is ignored, but an object's name can have some too."""
    return {form for form in (locator, trimmed(locator)) if text_of(form)}


def loose_paths(locator: Written) -> set[str]:
    """The locator read as a path and as a web address, whatever it starts with."""
    texts = set(map(text_of, forms(locator)))
    # An address that was never encoded can have either mark in its name, before the one that ends its path.
    texts |= {
        cut(mark)[0] for text in texts for mark in "?#" if mark in text for cut in (text.partition, text.rpartition)
    }
    return {_plain(path) for text in texts for path in {text, unquote(text), unquote_plus(text)}}


def ended_with(objects: Collection[Locator], locators: Collection[Written]) -> dict[Locator, set[Written]]:
    """For each object, the locators that end with its path from a slash on, if there are any."""
    by_path: defaultdict[str, list[Locator]] = defaultdict(list)
    for found in objects:
        by_path[_plain(found.path)].append(found)
    depths = {path.count("/") + 1 for path in by_path}
    matches: defaultdict[Locator, set[Written]] = defaultdict(set)
    for locator in locators if depths else ():
        for path in loose_paths(locator):
            segments = path.rsplit("/", max(depths))
            for depth in depths:
                for found in by_path.get("/".join(segments[-depth:]), ()):
                    matches[found].add(locator)
    return dict(matches)


def _plain(path: str) -> str:
    segments = normalize("NFC", path).replace("\\", "/").split("/")
    return "/".join(segment for segment in segments if segment not in ("", "."))
