"""Splits a batch into parts that need one store each, so that a slow store holds up only its own."""

from collections import defaultdict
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


def split(rounds: list[Round], size: int) -> list[Part]:
    by_store: defaultdict[type | None, list[Item]] = defaultdict(list)
    for round in rounds:
        if round.reason:
            continue
        if not round.documents:
            by_store[None].append(round)
        for document in round.documents:
            if not document.finished:
                by_store[type(document.locator) if document.locator else None].append(document)
    return [
        Part(locator_type, items[start : start + size])
        for locator_type, items in by_store.items()
        for start in range(0, len(items), size)
    ]
