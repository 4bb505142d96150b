"""The filters with which an application may have turned a value into a part of an object's name."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from reconciler.hosts.model import filters
from reconciler.hosts.model.draft.tokens import Vocabulary, is_generated, is_number
from reconciler.hosts.model.filters import BASENAME, Filter
from reconciler.hosts.model.tables import Field, Template

_STEM = Filter("stem")
_NO_QUERY = Filter("before", ("?",))
_NO_HOST = (Filter("after", ("://",)), Filter("after", ("/",)))
_REPLACEMENTS = [Filter("replace", pair) for pair in [("-", "_"), ("-", ""), ("_", "-"), (" ", "_"), (" ", "-")]]
_REPLACEMENTS += [Filter("replace", ("/", "-")), Filter("replace", ("/", "_"))]
_SCHEME = re.compile(r"file:(?://)?(?=/)|(?!https?:|s3:)[a-z][a-z0-9+.-]{1,30}:/+")
_SHARD = re.compile(r"([0-9A-Za-z_-]{1,4})/")
_MARKERS = 4

Filters = tuple[Filter, ...]


def with_filters(field: Field, *more: Filter) -> Field:
    return field._replace(filters=(*field.filters, *more))


def applied(field: Field, value: str) -> str:
    return filters.apply(field.filters, value)


def is_web_address(value: str) -> bool:
    return value.startswith(("http://", "https://"))


def is_address(field: Field) -> bool:
    return any(each.name in ("after", "before") for each in field.filters)


def is_partial(field: Field) -> bool:
    """Whether it gives only the few characters that spread objects over folders."""
    return any(each.name == "slice" and each.arguments[1] is not None for each in field.filters)


def of_addresses(values: Sequence[str], vocabulary: Vocabulary) -> list[Filters]:
    """The ways to cut off what stands before a path in these values, and a query after it."""
    schemes = dict.fromkeys(found[0] for value in values if (found := _SCHEME.match(value)))
    cuts: list[Filters] = [(Filter("after", (scheme,)),) for scheme in list(schemes)[:_MARKERS]]
    if any(map(is_web_address, values)):
        cuts.append(_NO_HOST)
    folders = Counter(
        marker for value in values for marker in dict.fromkeys(re.findall(r"(?=((?:^|(?<!/)/)[\w-]+/))", value))
    )
    # A folder that few values have, or that is a value itself, may be a user's.
    common = [
        marker
        for marker, count in folders.items()
        if count * 2 >= len(values) and (count >= 3 or vocabulary.knows(marker))
        if vocabulary.censored(marker) == marker
    ]
    cuts += [(Filter("after", (marker,)),) for marker in common[-_MARKERS:]]
    if any("?" in value and "/" in value for value in values):
        return [(_NO_QUERY,), *((*cut, _NO_QUERY) for cut in cuts), (_NO_QUERY, BASENAME)]
    return cuts


def spellings(field: Field, value: str, cuts: Sequence[Filters]) -> dict[str, Field]:
    """The texts that the value can become, each by the fewest filters."""
    found: dict[str, Field] = {}
    for cut in [(), *cuts, (BASENAME,)] if "/" in value else [()]:
        for ending in ((), (_STEM,)):
            for replacement in ((), *((each,) for each in _REPLACEMENTS if str(each.arguments[0]) in value)):
                each = with_filters(field, *cut, *ending, *replacement)
                found.setdefault(applied(each, value), each)
    found.pop("", None)
    return found


def spelled_at(rest: str, field: Field, text: str) -> Iterator[tuple[int, Template]]:
    """Each way in which `rest` begins with the text, be it padded, grouped or sharded, with the length that takes."""
    if rest.startswith(text):
        yield len(text), (field,)
    if is_number(text):
        yield from _numbers(rest, field, text)
    if is_generated(text) or (is_number(text) and len(text) > 2):
        yield from _shards(rest, field, text)


def _numbers(rest: str, field: Field, number: str) -> Iterator[tuple[int, Template]]:
    groups = found[0].split("/") if (found := re.match(r"[0-9]+(?:/[0-9]+)*", rest)) else []
    for count in range(1, len(groups) + 1):
        digits, size = "".join(groups[:count]), len(groups[0])
        padding = [Filter("pad", (len(digits),))] if len(digits) > len(number) else []
        each = with_filters(field, *padding, *([Filter("groups", (size,))] if count > 1 else []))
        if each != field and len(digits) <= 40 and applied(each, number) == "/".join(groups[:count]):
            yield len(digits) + count - 1, (each,)


def _shards(rest: str, field: Field, text: str) -> Iterator[tuple[int, Template]]:
    parts: Template = ()
    position = used = 0
    while len(parts) < 12 and (shard := _SHARD.match(rest, position)):
        # Each folder has either the next few characters, or ever more of the first.
        start = used if text.startswith(shard[1], used) else 0
        if not text.startswith(shard[1], start):
            return
        position, used = shard.end(), start + len(shard[1])
        parts = (*parts, with_filters(field, Filter("slice", (start, used))), "/")
        if rest.startswith(text, position):
            yield position + len(text), (*parts, field)
        elif len(text) - used >= 8 and rest.startswith(text[used:], position):
            yield position + len(text) - used, (*parts, with_filters(field, Filter("slice", (used, None))))
        elif text in rest[position:]:
            yield position - 1, parts[:-1]
