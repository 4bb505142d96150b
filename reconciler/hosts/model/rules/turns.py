"""The order in which one transaction carries out its `rows` rules. That of the file plays no part."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from reconciler.hosts.model.relations import ForeignKey

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.rows import RowsRule


def turns(rules: Sequence["RowsRule"], keys: Sequence[ForeignKey]) -> dict[str, int]:
    """For each target, a number that is higher than those of the targets whose rows may refer to its own."""
    referrers: dict[str, set[str]] = {rule.target.sql: set() for rule in rules}
    guards = ((each.table.sql, rule.target.sql) for rule in rules for each in (*rule.unless, *rule.unless_mentioned))
    for source, target in (*((key.source, key.target) for key in keys), *guards):
        if source != target and source in referrers and target in referrers:
            referrers[target].add(source)
    while True:
        graph = {table: sorted(referrers[table]) for table in sorted(referrers)}
        try:
            order = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            source, target, *_ = error.args[1]
            referrers[target].remove(source)
        else:
            break
    numbers: dict[str, int] = {}
    for table in order:
        numbers[table] = max((numbers[each] + 1 for each in referrers[table]), default=0)
    return numbers
