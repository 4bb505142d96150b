"""Which selections can share one filter, and how their texts compare with a record's values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from reconciler.stores.records import Selection

# Chroma fails at about 32,000 values and ids in one request.
_LARGEST_GROUP = 1000
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")

# Selections of one collection that differ in one key at most, so that a list of values for each key matches no others.
Group = Sequence[Selection]


def grouped(selections: Iterable[Selection]) -> list[list[Group]]:
    """A list of groups for each set of keys. No record belongs to two groups of one list."""
    alike: defaultdict[tuple[str, ...], list[Selection]] = defaultdict(list)
    for selection in dict.fromkeys(selections):
        alike[selection.keys].append(selection)
    return [min((_varying(same, n) for n in range(len(keys))), key=len) for keys, same in alike.items()]


def _varying(selections: list[Selection], free: int) -> list[Group]:
    groups: defaultdict[tuple[str, ...], list[Selection]] = defaultdict(list)
    for selection in selections:
        groups[selection.collection, *selection.values[:free], *selection.values[free + 1 :]].append(selection)
    return [group[n : n + _LARGEST_GROUP] for group in groups.values() for n in range(0, len(group), _LARGEST_GROUP)]


def wanted(group: Group) -> dict[str, list[str]]:
    """The texts for each key. Neither they nor the keys are ever none."""
    return {key: list(dict.fromkeys(each.values[n] for each in group)) for n, key in enumerate(group[0].keys)}


def integers(texts: Iterable[str], within: range = range(-(2**63), 2**63)) -> list[int]:
    """The numbers that are spelled exactly so. A store would round a larger one, and then match its neighbours."""
    return [number for text in texts if _INTEGER.fullmatch(text) and (number := int(text)) in within]


def text_of(value: object) -> str | None:
    """The text that equals a record's value, if any does."""
    if isinstance(value, str):
        return value
    # Beyond that size a float stands for several integers.
    if type(value) is int or (isinstance(value, float) and value.is_integer() and abs(value) < 2**53):
        return str(int(value))
    return None
