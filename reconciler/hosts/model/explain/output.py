"""An explanation as data and as a tree for the terminal. Both are bounded, and count what they leave out."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text
from rich.tree import Tree

from reconciler.durations import format_duration
from reconciler.hosts.model.explain.explanation import Explanation
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.text import printable

_SIBLINGS = 20
_NODES = 500
_DEPTH = 40
_CHARACTERS = 500
_STYLES = {"removed": "red", "stays": "green", "absent": "dim"}
_INCOMPLETE = "Not everything could be followed, so more may go, and some of what is shown to stay may go too."
_CAVEAT = "This is how things stand now. It leaves out the application's triggers, and deletes that are still waiting."

Data = dict[str, Any]


def as_data(explanation: Explanation) -> Data:
    notes = [*explanation.notes, *[_INCOMPLETE] * (not explanation.complete), _CAVEAT]
    tree = explanation.tree
    return {"tree": _bounded(tree), "totals": _totals([tree]), "complete": explanation.complete, "notes": notes}


def as_text(data: Data) -> Iterator[RenderableType]:
    yield _tree(data["tree"], None)
    yield f"\nIn all: {_sums(data['totals'])}."
    yield from data["notes"]


def _totals(nodes: Iterable[Node]) -> Data:
    """For each fate, how many things of each kind. A folder counts by what it holds, if that was listed."""
    counts: Counter[tuple[str, str]] = Counter()
    for thing in (each for node in nodes for each in node.walk()):
        if thing.fate and (thing.kind != "folder" or not thing.children) and thing.count != 0:
            counts[thing.fate, thing.kind] += thing.count or 1
    return {fate: {f"{kind}s": n for (each, kind), n in counts.items() if each == fate} for fate in _STYLES}


def _bounded(root: Node) -> Data:
    """Level by level, so that the top is always shown. What stays comes first, since it is what needs a reason."""
    tree, room = _fields(root), _NODES
    pending = deque([(root, tree, 1)])
    while pending:
        node, data, depth = pending.popleft()
        size = 0 if depth >= _DEPTH else min(room, _SIBLINGS if node.children[:1] and node.children[0].fate else room)
        children = sorted(node.children, key=lambda each: each.fate != "stays")
        data["children"] = [_fields(each) for each in children[:size]]
        pending += ((each, fields, depth + 1) for each, fields in zip(children, data["children"], strict=False))
        room -= len(data["children"])
        if children[size:]:
            data["omitted"] = _totals(children[size:])
    return tree


def _fields(node: Node) -> Data:
    data: Data = {"kind": node.kind, "name": node.name[:_CHARACTERS]}
    if isinstance(row := node.identity, Row):
        data |= {"table": row.table.label, "key": row.key}
    known = {"fate": node.fate, "reason": node.reason, "detail": node.detail, "after_seconds": node.after_seconds}
    known["count"] = node.count
    return data | {name: value for name, value in known.items() if value is not None}


def _tree(data: Data, parent: Tree | None) -> Tree:
    tree = parent.add(_label(data)) if parent else Tree(_label(data))
    for child in data["children"]:
        _tree(child, tree)
    if "omitted" in data:
        tree.add(Text(f"and more: {_sums(data['omitted'])}", "dim"))
    return tree


def _label(data: Data) -> Text:
    name, fate = printable(data["name"]), data.get("fate")
    if data["kind"] == "cascade":
        return Text(f"by the cascade of {name}", "dim")
    if not fate:
        wait = f"after {format_duration(data['after_seconds'])}" if data["after_seconds"] else "at once"
        return Text(f"by {name}, {wait}", "dim")
    because = f", because {printable(data['detail'])}" if "detail" in data else ""
    kind = data["kind"]
    if (count := data.get("count")) is not None:
        kind = f"{count:,} {kind}{'s' * (count > 1)}" if count else f"{kind}s"
    return Text.assemble(name if kind == "row" else f"{kind} {name}", ": ", (fate, _STYLES[fate]), because)


def _sums(totals: Data) -> str:
    verbs = {"removed": "would be removed", "stays": "would stay", "absent": "not found"}
    return "; ".join(
        f"{' and '.join(f'{n:,} {kind[:-1] if n == 1 else kind}' for kind, n in counts.items())} {verbs[fate]}"
        for fate, counts in totals.items()
        if counts
    )
