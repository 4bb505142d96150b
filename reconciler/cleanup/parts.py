"""Splits a batch into parts that need one store each, so that a slow store holds up only its own."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from reconciler.cleanup.rounds import Document, Round

# A document, or an event that has none: a version's cleanup, an empty KB, a target that is gone.
Item = Document | Round


def round_of(item: Item) -> Round:
    return item.round if isinstance(item, Document) else item


@dataclass
class Part:
    locator_type: Any
    items: list[Item]


def split(items: Iterable[Item], size: int) -> list[Part]:
    by_store: defaultdict[type | None, list[Item]] = defaultdict(list)
    for item in items:
        if isinstance(item, Round):
            by_store[None].append(item)
        elif not item.finished:
            by_store[type(item.locator) if item.locator else None].append(item)
    return [
        Part(locator_type, alike[start : start + size])
        for locator_type, alike in by_store.items()
        for start in range(0, len(alike), size)
    ]
