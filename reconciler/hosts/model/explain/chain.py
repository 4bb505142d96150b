"""Follows one delete through the cascades and the rules, once, given what earlier passes have found out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.hosts.model.explain.barriers import Barriers
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.reader import Key, text
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.rules import Rule
from reconciler.hosts.model.tables import Column, Table

_LEVELS = 200
# The reasons for which a child keeps its parent even if its foreign key would let that go.
_OWN_REASONS = ("still_owned", "linked", "mentioned", "on_hold", "paused")

# A reason, and the end of a sentence.
Why = tuple[str, str]


class _Step(NamedTuple):
    node: Node
    # The seconds until the row goes, or None if the application's own statement deletes it.
    after: float | None
    # The row by whose delete PostgreSQL removes it, or itself.
    origin: Row


class Chain:
    def __init__(self, scene: Scene, barriers: Barriers, keys: Sequence[Key], blocked: Mapping[Row, Why]) -> None:
        self._scene = scene
        self._barriers = barriers
        self._keys = keys
        self._blocked = blocked
        self._steps: dict[Row, _Step] = {}
        self._held: dict[Row, Why] = {}
        self._staying: dict[Row, Node] = {}
        # Each deleted row with a row that refers to it by a key that does not cascade.
        self._ties: list[tuple[Key, Row, Row]] = []
        # The columns that the application's statement would set to NULL or to their defaults.
        self._detached: defaultdict[Row, set[Column]] = defaultdict(set)

    async def follow(self, root: Row) -> Node:
        self._steps[root] = _Step(Node.of(root), None, root)
        level = [root]
        for _ in range(_LEVELS):
            if not (level := await self._with_cascades(level)):
                break
            held = await self._stopped(level)
            self._held |= held
            # A row that is held back goes on keeping what it names.
            self._scene.gone |= set(level) - held.keys()
            rules = self._scene.model.rules
            pairs = [(rule, rows) for table, rows in _by_table(level) for rule in rules if rule.table == table]
            level = [row for rule, rows in pairs for row in await self._carry_out(rule, rows)]
        self._scene.reader.complete &= not level
        return self._steps[root].node

    def refusals(self) -> list[Key]:
        """The keys for which PostgreSQL would refuse the application's own delete."""
        own = {row for row, step in self._steps.items() if step.after is None}
        found = (key for key, row, other in self._ties if key.action in "ar" and row in own and other not in own)
        return list({key.label: key for key in found}.values())

    def blocked(self) -> dict[Row, Why]:
        """The rows that a rule could not delete after all, because of what refers to them."""
        above: defaultdict[Row, list[Row]] = defaultdict(list)
        pending = [(row, why) for row, why in self._held.items() if self._steps[row].after is not None]
        for key, row, other in self._ties:
            child = self._staying.get(other)
            if self._steps[row].after is None:
                continue
            if other in self._steps:
                above[other].append(row)
            elif other in self._blocked or (child and child.reason in _OWN_REASONS):
                detail = self._blocked[other][1] if other in self._blocked else child and child.detail
                if child or key.action in "ar":
                    pending.append((row, ("child_stays", f"its child {other.label} stays, because {detail}"[:400])))
            elif key.action in "ar" and self._scene.reader.complete:
                pending.append((row, ("row_referenced", f"{other.label} refers to it in {key.label}")))
        found: dict[Row, Why] = {}
        while pending:
            row, why = pending.pop()
            if (origin := self._steps[row].origin) not in found:
                found[origin] = why
                upward = "child_stays", f"a row below it, {row.label}, stays, because {why[1]}"
                pending += ((parent, why if why[1].startswith("a row below") else upward) for parent in above[origin])
        return found

    async def _with_cascades(self, rows: list[Row]) -> list[Row]:
        every = list(rows)
        while rows:
            pairs = [(key, alike) for table, alike in _by_table(rows) for key in self._keys if key.target == table]
            rows = [row for key, alike in pairs for row in await self._follow_key(key, alike)]
            every += rows
        return every

    async def _follow_key(self, key: Key, rows: Sequence[Row]) -> list[Row]:
        """Returns the rows that go by it."""
        branches: dict[Row, Node] = {}
        found = []
        for row, other in await self._scene.reader.referrers(key, rows):
            step = self._steps[row]
            if key.action != "c":
                self._ties.append((key, row, other))
                if key.action in "nd" and step.after is None:
                    self._detached[other] |= {Column(key.source, name) for name in key.columns}
            elif other not in self._steps and self._scene.take(1):
                if row not in branches:
                    step.node.children.append(branches.setdefault(row, Node("cascade", key.label)))
                branches[row].children.append(node := Node.of(other))
                self._steps[other] = step._replace(node=node)
                found.append(other)
        return found

    async def _carry_out(self, rule: Rule, rows: Sequence[Row]) -> list[Row]:
        """Returns the rows that it deletes."""
        nodes = await rule.explain(self._scene, rows)
        applies = {row for row, (met,) in await self._scene.reader.read(rows, [rule.applies(installed=False)]) if met}
        held = await self._stopped(each.identity for row in nodes for each in nodes[row])
        deleted = []
        for row in (each for each in rows if nodes.get(each)):
            step = self._steps[row]
            waited = step.after
            if waited is None:
                waited = self._barriers.derived if rule.derived else self._barriers.grace
            after = max(waited, self._scene.model.graces.get(rule.table, 0))
            step.node.children.append(branch := Node("rule", rule.place, after_seconds=after))
            for node in nodes[row]:
                if node.identity in self._steps:
                    continue
                branch.children.append(node)
                if why := self._overruled(rule, row, node, row in applies, held):
                    node.stay(*why)
                if isinstance(target := node.identity, Row) and node.fate == "removed":
                    self._steps[target] = _Step(node, after, target)
                    deleted.append(target)
                elif isinstance(target, Row):
                    self._staying[target] = node
        return deleted

    def _overruled(self, rule: Rule, row: Row, node: Node, applies: bool, held: Mapping[Row, Why]) -> Why | None:
        """Why the rule does not get to remove this thing of the row."""
        if not rule.owns:
            return "not_owned", "the rule has `owns = false`"
        if not applies:
            return "when", "the row does not meet the rule's `when`"
        if row in self._held and node.fate != "absent" and node.reason != "keep":
            return self._held[row]
        if not isinstance(target := node.identity, Row) or node.fate != "removed":
            return None
        if not self._detached.get(target, set()).isdisjoint(rule.columns()):
            return "detached", "its foreign key would be changed by the delete, so the rule would not find it"
        return held.get(target) or self._blocked.get(target)

    async def _stopped(self, things: Iterable[object]) -> dict[Row, Why]:
        stops, rows = self._barriers.stops, [each for each in things if isinstance(each, Row)]
        if "" in stops:
            return dict.fromkeys(rows, stops[""])
        found: dict[Row, Why] = {}
        for table, alike in _by_table(rows) if stops else ():
            if field := self._scene.model.tenants.get(table):
                tenants = await self._scene.reader.read(
                    alike, [f"knowledge_lifecycle.tenant_of({text(table, (field,))})"]
                )
                found |= {row: stops[tenant] for row, (tenant,) in tenants if tenant in stops}
        return found


def _by_table(rows: Iterable[Row]) -> Iterator[tuple[Table, list[Row]]]:
    tables: defaultdict[Table, list[Row]] = defaultdict(list)
    for row in rows:
        tables[row.table].append(row)
    return iter(tables.items())
