"""What may follow a `|` in a template. Each filter is here once, as SQL and as the same in Python for sampled values.

The SQL runs inside the application's writes, so it fails on no value. It calls only PostgreSQL's own immutable
functions, so it needs no grant, and serves before anything of ours is installed.
"""

import math
import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from reconciler.hosts.model.mistakes import quoted, suggestion
from reconciler.hosts.model.quoting import literal

MAX_FILTERS = 8
# A filter that is costly gives nothing for a longer value.
MAX_BYTES = 65_536
# PostgreSQL's regular expressions count no further.
_MAX_COUNT = 255
_MAX_POSITION = 99_999
_MAX_GROWTH = 256
# An index's definition has to fit in one page of the catalog.
_MAX_REPEATING = 3

_TOKEN = re.compile(r"\\.?|[:|]|[^\\:|]+", re.DOTALL)
_ESCAPED = re.compile(r"[\\:|{}]")


class Filter(NamedTuple):
    """Such as `Filter("slice", (2, 4))`, `Filter("slice", (4, None))` or `Filter("after", ("/media/",))`."""

    name: str
    arguments: tuple[Any, ...] = ()

    @property
    def written(self) -> str:
        """As a template has it, without the `|`."""
        texts = ("" if each is None else _ESCAPED.sub(r"\\\g<0>", str(each)) for each in self.arguments)
        return ":".join([self.name, *texts])

    @property
    def growth(self) -> float:
        """By at most what factor it lengthens a long value."""
        if self.name == "replace":
            old, new = (len(each.encode()) for each in self.arguments)
            return max(new / old, 1)
        return 1 + 1 / int(self.arguments[0]) if self.name == "groups" else 1

    @property
    def is_costly(self) -> bool:
        """Whether it needs more memory than the value takes."""
        return self.growth > 1 or self.name == "stem"


BASENAME = Filter("basename")


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= _MAX_COUNT:
        raise ValueError(f"needs a number from 1 to {_MAX_COUNT}")
    return int(text)


def _start(text: str) -> int:
    if not re.fullmatch("[0-9]{0,9}", text) or int(text or 0) > _MAX_POSITION:
        raise ValueError(f"needs positions from 0 to {_MAX_POSITION}")
    return int(text or 0)


def _end(text: str) -> int | None:
    return _start(text) if text else None


def _any_text(text: str) -> str:
    if len(text) > _MAX_COUNT:
        raise ValueError(f"takes a text of at most {_MAX_COUNT} characters")
    return text


def _text(text: str) -> str:
    if not text:
        raise ValueError("needs a text to look for")
    return _any_text(text)


class _Kind(NamedTuple):
    example: str
    # What reads each argument.
    readers: Sequence[Callable[[str], object]]
    # Both take the value and then the arguments. In SQL, NULL and the empty text both stand for nothing.
    sql: Callable[..., str]
    python: Callable[..., str]
    # Whether its SQL has the value twice.
    repeats: bool = False


_KINDS = {
    "basename": _Kind("basename", [], lambda x: f"split_part({x}, '/', -1)", lambda x: x.rpartition("/")[2]),
    "slice": _Kind(
        "slice:2:4",
        [_start, _end],
        lambda x, start, end: f"substr({x}, {start + 1}{'' if end is None else f', {end - start}'})",
        lambda x, start, end: x[start:end],
    ),
    "pad": _Kind(
        "pad:9",
        [_count],
        lambda x, width: f"(repeat('0', {width} - nullif(length({x}), 0)) || {x})",
        lambda x, width: x.rjust(width, "0"),
        repeats=True,
    ),
    "groups": _Kind(
        "groups:3",
        [_count],
        lambda x, size: rf"regexp_replace({x}, '.{{{size}}}(?=.)', E'\\&/', 'g')",
        lambda x, size: "/".join(x[start : start + size] for start in range(0, len(x), size)),
    ),
    "after": _Kind(
        "after:/media/",
        [_text],
        lambda x, text: f"substr({x}, nullif(strpos({x}, {literal(text)}), 0) + {len(text)})",
        lambda x, text: x.partition(text)[2],
        repeats=True,
    ),
    "before": _Kind(
        "before:?",
        [_text],
        lambda x, text: f"split_part({x}, {literal(text)}, 1)",
        lambda x, text: x.partition(text)[0],
    ),
    # The dots with which a name starts begin no extension.
    "stem": _Kind(
        "stem",
        [],
        lambda x: rf"regexp_replace({x}, '([^./][.]*)[.][^./]*$', E'\\1')",
        lambda x: posixpath.splitext(x)[0],
    ),
    "replace": _Kind(
        "replace:-:_",
        [_text, _any_text],
        lambda x, old, new: f"replace({x}, {literal(old)}, {literal(new)})",
        lambda x, old, new: x.replace(old, new),
    ),
}


def parse(text: str) -> tuple[Filter, ...]:
    """For a chain such as `pad:9|groups:3`. Raises ValueError."""
    chain = [[""]]
    for token in _TOKEN.findall(text):
        if token == "|":
            chain.append([""])
        elif token == ":":
            chain[-1].append("")
        elif token[0] == "\\" and not _ESCAPED.fullmatch(token[1:]):
            raise ValueError("a backslash in a filter escapes only :, |, a brace or another backslash")
        else:
            chain[-1][-1] += token.removeprefix("\\")
    if len(chain) > MAX_FILTERS:
        raise ValueError(f"a column may have at most {MAX_FILTERS} filters")
    filters = tuple(_read(name, texts) for name, *texts in chain)
    if sum(_KINDS[each.name].repeats for each in filters) > _MAX_REPEATING:
        raise ValueError(f'at most {_MAX_REPEATING} of a column\'s filters may be "after" or "pad"')
    if math.prod(each.growth for each in filters) > _MAX_GROWTH:
        raise ValueError(f"these filters could make a value over {_MAX_GROWTH} times as long")
    return filters


def _read(name: str, texts: list[str]) -> Filter:
    if not (kind := _KINDS.get(name)):
        nearest = suggestion(name, _KINDS) or f"; the filters are {', '.join(_KINDS)}"
        raise ValueError(f"there is no filter {quoted(name)}{nearest}")
    usage = f"write it as in {quoted(kind.example)}"
    if len(texts) != len(kind.readers):
        escape = ", with a backslash before each colon in its text" * (len(texts) > 1 and _text in kind.readers)
        raise ValueError(f"the filter {quoted(name)} has the wrong number of arguments; {usage}{escape}")
    try:
        found = Filter(name, tuple(read(text) for read, text in zip(kind.readers, texts, strict=True)))
    except ValueError as error:
        raise ValueError(f"the filter {quoted(name)} {error}; {usage}") from None
    if name == "slice" and found.arguments[1] is not None and found.arguments[1] <= found.arguments[0]:
        raise ValueError(f'the filter "slice" takes a start and a later end, and no length; {usage}')
    return found


def as_sql(filters: Sequence[Filter], text: str) -> str:
    """`text` is an expression with the collation "C"."""
    for each, is_bounded in _with_bound(filters):
        if is_bounded:
            text = f"CASE WHEN octet_length({text}) <= {MAX_BYTES} THEN {text} END"
        text = _KINDS[each.name].sql(text, *each.arguments)
    return text


def apply(filters: Sequence[Filter], text: str) -> str:
    """Empty if the filters give nothing."""
    for each, is_bounded in _with_bound(filters):
        if not text or (is_bounded and len(text.encode(errors="replace")) > MAX_BYTES):
            return ""
        text = _KINDS[each.name].python(text, *each.arguments)
    return text


def _with_bound(filters: Sequence[Filter]) -> list[tuple[Filter, bool]]:
    """Only the first costly one needs the bound, since the growth of the whole chain is limited."""
    first = next((place for place, each in enumerate(filters) if each.is_costly), None)
    return [(each, place == first) for place, each in enumerate(filters)]
