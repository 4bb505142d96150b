"""Which rules delete data that can be computed again."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from reconciler.hosts.model.relations import ForeignKey
from reconciler.hosts.model.tables import Table

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.rows import RowsRule


def is_derived(
    rule: "RowsRule", rules: Sequence["RowsRule"], declared: Collection[Table], keys: Sequence[ForeignKey]
) -> bool:
    """Unless the file says so, it is not if a foreign key ties its rows to others that get the long period."""

    def on_its_face(each: "RowsRule") -> bool:
        if each.said_derived is not None:
            return each.said_derived
        has_vectors = any(column.kind == "vector" for column in each.target.columns.values())
        return has_vectors and each.target not in declared

    if rule.said_derived is not None or not on_its_face(rule):
        return on_its_face(rule)
    others = (each for each in rules if each.target != rule.target)
    lasting = {table.sql for table in declared} | {each.target.sql for each in others if not on_its_face(each)}
    reached, pending = {rule.target.sql}, [rule.target.sql]
    while pending:
        table = pending.pop()
        for key in keys:
            if key.target == table and key.source in lasting:
                return False
            if key.target == table and key.cascades and key.source not in reached:
                reached.add(key.source)
                pending.append(key.source)
    return True
