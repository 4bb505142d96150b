"""What a `vectors` rule would do for some deleted rows."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from uuid import UUID

from reconciler.hosts.model import glance
from reconciler.hosts.model.comparisons import EXACT
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.reader import Compared, text
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.glance import Count, Item
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, always
from reconciler.stores.records import Selection, Shares

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.vectors import VectorsRule

# A reason, and the end of a sentence.
_Why = tuple[str, str]

_UUID = re.compile("[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


async def explain(rule: "VectorsRule", scene: Scene, rows: Sequence[Row]) -> dict[Row, list[Node]]:
    read = await scene.reader.read(rows, [text(rule.table, each) for each in rule.templates], tuple(rule.reads))
    pairs = [(row, item) for row, item in read if None not in item]
    pairs = pairs[: scene.take(len(pairs))]
    items = {item for _, item in pairs}
    counts = await _counts(rule, scene, items)
    shares = await _shares(rule, scene, [item for item, count in counts.items() if isinstance(count, int)])
    others = {_item(owner) for each in shares.values() for owners in each for owner in owners}
    kept = await _kept(rule, scene, items | others)
    nodes: defaultdict[Row, list[Node]] = defaultdict(list)
    for row, item in pairs:
        nodes[row].append(node := _node(rule, item, count := counts[item]))
        if count is None:
            node.fate = "absent"
        elif item in kept:
            node.stay(*kept[item])
        elif isinstance(count, Reason):
            node.stay(count.value, f"it cannot be removed with these settings ({count})")
        elif item in shares:
            nodes[row][-1:] = _by_owners(node, item, shares[item], kept)
    return nodes


def _item(selection: Selection) -> Item:
    return selection.collection, *selection.values


def _by_owners(whole: Node, item: Item, shares: Shares, kept: Mapping[Item, _Why]) -> Iterator[Node]:
    """An owner without a live row counts as deleted, so that a doubt shows as a removal."""
    if (alone := (whole.count or 0) - shares.total()) > 0:
        yield replace(whole, count=alone)
    for owners, count in shares.items():
        node = replace(whole, name=f"{whole.name}, among other owners", count=count, identity=owners or (item, owners))
        if not owners:
            node.stay("still_owned", "it has another owner, which the rule cannot name")
        elif keepers := kept.keys() & map(_item, owners):
            node.stay(*kept[min(keepers)])
        yield node


async def _shares(rule: "VectorsRule", scene: Scene, items: Collection[Item]) -> dict[Item, Shares]:
    if rule.drop or not items:
        return {}
    selections = [Selection(item[0], rule.keys, item[1:]) for item in items]
    try:
        found = await scene.stores.records[rule.store].records.shares(selections, always)
    except Outage:
        scene.reader.complete = False
        return {}
    scene.reader.complete &= not any(isinstance(each, Reason) for each in found.values())
    return {_item(selection): each for selection, each in found.items() if not isinstance(each, Reason) and each}


async def _counts(rule: "VectorsRule", scene: Scene, items: Collection[Item]) -> dict[Item, Count]:
    if not (store := scene.stores.records.get(rule.store)):
        return dict.fromkeys(items, Reason.STORE_NOT_CONFIGURED)
    try:
        return await glance.count(store.records, rule.keys, items)
    except Outage as outage:
        scene.reader.complete = False
        return dict.fromkeys(items, outage.reason)


async def _kept(rule: "VectorsRule", scene: Scene, items: Collection[Item]) -> dict[Item, _Why]:
    reserved = rule.reserved(scene.model)
    kept = {item: ("keep", "another rule names it as fixed text") for item in items if item[0] in reserved}
    spelled = [(item, each) for item in items for each in _respellings(item)]
    for other, templates in rule.keepers(scene.model):
        compared = [Compared(template, EXACT) for template in templates]
        owners = await scene.reader.keepers(other.table, compared, {each for _, each in spelled}, scene.gone)
        for item, each in spelled:
            if owner := owners.get(each):
                kept.setdefault(item, ("still_owned", f"{owner.label} still owns it, by {other.place}"))
    return kept


def _respellings(item: Item) -> Iterator[Item]:
    """As respellings() in SQL."""
    yield item
    for n, value in enumerate(item[1:], 1):
        if _UUID.fullmatch(value):
            for lower in (str(UUID(value)), UUID(value).hex):
                yield from ((*item[:n], each, *item[n + 1 :]) for each in (lower, lower.upper()))


def _node(rule: "VectorsRule", item: Item, count: Count) -> Node:
    place, collection = f"{item[0]} in {rule.store}", (rule.store, item[0])
    size = count if isinstance(count, int) else 0
    if rule.drop:
        records = [Node("record", f"of {place}", "removed", count=size)] if size else []
        return Node("collection", place, "removed", collection, children=records)
    where = " and ".join(f"{key or 'id'} = {value}" for key, value in zip(rule.keys, item[1:], strict=True))
    return Node(
        "record", f"of {place} with {where}", "removed", (rule.store, rule.keys, item), count=size, within=collection
    )
