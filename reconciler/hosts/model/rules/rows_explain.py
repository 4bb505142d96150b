"""What a `rows` rule would do for some deleted rows."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from reconciler.hosts.model import comparisons
from reconciler.hosts.model.explain.mentions import mentions
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.reader import Compared, Values, text
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.tables import Field, fields

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.rows import RowsRule

# A reason, and the end of a sentence.
_Why = tuple[str, str]


async def explain(
    rule: "RowsRule", co_owners: Sequence["RowsRule"], scene: Scene, rows: Sequence[Row]
) -> dict[Row, list[Node]]:
    read = await scene.reader.read(rows, [text(rule.table, each) for each in rule.templates], tuple(rule.reads))
    items = [(row, values) for row, values in read if None not in values]
    compared = [Compared((field,), comparisons.of(rule.target, field)) for field, _ in rule.compared]
    found = await scene.reader.find(rule.target, compared, {values for _, values in items})
    owned = await _owned(co_owners, scene, found)
    kept = await _kept(rule, scene, list({each: None for values in found.keys() - owned for each in found[values]}))

    nodes: defaultdict[Row, list[Node]] = defaultdict(list)
    for row, values in items:
        targets = found.pop(values, [])
        for target in targets[: scene.take(len(targets))]:
            nodes[row].append(node := Node.of(target))
            if why := owned.get(values) or kept.get(target):
                node.stay(*why)
        # A row for which the rule does not apply must not hide these from the next.
        found[values] = targets if rule.when else []
    return nodes


async def _owned(rules: Sequence["RowsRule"], scene: Scene, wanted: Collection[Values]) -> dict[Values, _Why]:
    owned: dict[Values, _Why] = {}
    for rule in rules:
        compared = []
        for field, template in rule.compared:
            alone = len(template) == 1 and fields(template)
            own = comparisons.of(rule.table, alone[0]) if alone else comparisons.of_whole(rule.table, template)
            compared.append(Compared(template, own | comparisons.of(rule.target, field)))
        for values, owner in (await scene.reader.keepers(rule.table, compared, wanted, scene.gone)).items():
            owned.setdefault(values, ("still_owned", f"{owner.label} still owns it, by {rule.place}"))
    return owned


async def _kept(rule: "RowsRule", scene: Scene, rows: list[Row]) -> dict[Row, _Why]:
    """Why links and mentions keep some of these rows of the target."""
    if not rule.key or not (rule.unless or rule.unless_mentioned):
        return {}
    field = Field(rule.key)
    keys = {row: key for row, (key,) in await scene.reader.read(rows, [text(rule.target, (field,))]) if key}
    kept: dict[Row, _Why] = {}
    for column in rule.unless:
        link = Field(column.name)
        compared = Compared((link,), comparisons.of_link(column.table, link, rule.target, field))
        links = await scene.reader.keepers(column.table, [compared], {(key,) for key in keys.values()}, scene.gone)
        for row, key in keys.items():
            if linking := links.get((key,)):
                kept.setdefault(row, ("linked", f"{linking.label} links to it in {column.label}"))

    leaving = {row: key for row, key in keys.items() if row not in kept}
    found = {each: await mentions(scene, each, set(leaving.values()), leaving) for each in rule.unless_mentioned}
    # Rows that mention only each other go together.
    while staying := {
        row: ("mentioned", f"{other.label} mentions it in {column.label}")
        for row, key in leaving.items()
        for column, mentioning in found.items()
        for other in mentioning.get(key, ())
        if other not in leaving
    }:
        kept |= staying
        leaving = {row: key for row, key in leaving.items() if row not in staying}
    return kept
