"""Keys by which a sweep compares a collection's name and a record's values with what a row renders.

A store may have changed their spelling, as a PostgreSQL column of the type uuid or an unquoted name does.
"""

import re
from collections.abc import Sequence
from unicodedata import normalize

from reconciler.sweep.inventory import packed

_UUID = re.compile(r"\{?(?:[0-9a-f]{4}-?){7}[0-9a-f]{4}\}?", re.IGNORECASE)
_NUMBER = re.compile(r"\+?(-?)0*([0-9]+?)(?:\.0*|(\.[0-9]*[1-9])0*)?")
_TABLE_NAME_BYTES = 63


def exact(values: Sequence[str]) -> str:
    """Equal for values that surely name the same."""
    return packed([re.sub("[-{}]", "", each).lower() if _UUID.fullmatch(each) else each for each in values])


def loose(values: Sequence[str]) -> str:
    """Equal for values that may."""
    texts = (normalize("NFC", each).casefold().strip() for each in values)
    return exact([number.expand(r"\1\2\3") if (number := _NUMBER.fullmatch(each)) else each for each in texts])


def stored(values: Sequence[str]) -> set[str]:
    """The loose keys that a row's vectors can have. Its collection comes first."""
    cut = values[0].encode()[:_TABLE_NAME_BYTES].decode(errors="ignore")
    return {loose([name, *values[1:]]) for name in {values[0], cut}}
