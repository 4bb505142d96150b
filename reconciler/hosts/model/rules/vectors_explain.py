"""What a `vectors` rule would do for some deleted rows."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from reconciler.hosts.model import glance
from reconciler.hosts.model.comparisons import EXACT
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.reader import Compared, text
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.glance import Count, Item
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.vectors import VectorsRule

# A reason, and the end of a sentence.
_Why = tuple[str, str]


async def explain(rule: "VectorsRule", scene: Scene, rows: Sequence[Row]) -> dict[Row, list[Node]]:
    read = await scene.reader.read(rows, [text(rule.table, each) for each in rule.templates], tuple(rule.reads))
    pairs = [(row, item) for row, item in read if None not in item]
    pairs = pairs[: scene.take(len(pairs))]
    items = {item for _, item in pairs}
    counts, kept = await _counts(rule, scene, items), await _kept(rule, scene, items)
    nodes: defaultdict[Row, list[Node]] = defaultdict(list)
    for row, item in pairs:
        nodes[row].append(node := _node(rule, item, count := counts[item]))
        if count is None:
            node.fate = "absent"
        elif item in kept:
            node.stay(*kept[item])
        elif isinstance(count, Reason):
            node.stay(count.value, f"it cannot be removed with these settings ({count})")
    return nodes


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
    for other, templates in rule.keepers(scene.model):
        compared = [Compared(template, EXACT) for template in templates]
        for item, owner in (await scene.reader.keepers(other.table, compared, items, scene.gone)).items():
            kept.setdefault(item, ("still_owned", f"{owner.label} still owns it, by {other.place}"))
    return kept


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
