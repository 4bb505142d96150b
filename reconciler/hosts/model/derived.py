"""Which rules delete data that can be computed again."""

from collections.abc import Mapping, Sequence

from reconciler.hosts.model.relations import ForeignKey
from reconciler.hosts.model.rules import Model, RowsRule


def is_derived(rule: RowsRule, model: Model, keys: Sequence[ForeignKey], declared: Mapping[str, bool | None]) -> bool:
    """`declared` has what the file says of each rule.

    Unless that says so, a rule is not derived if a foreign key ties its rows to others that get the long period.
    """

    def on_its_face(each: RowsRule) -> bool:
        if (said := declared[each.place]) is not None:
            return said
        has_vectors = any(column.kind == "vector" for column in each.target.columns.values())
        return has_vectors and each.target not in model.tenants

    if declared[rule.place] is not None or not on_its_face(rule):
        return on_its_face(rule)
    others = (each for each in model.rules if isinstance(each, RowsRule) and each.target != rule.target)
    lasting = {table.sql for table in model.tenants} | {each.target.sql for each in others if not on_its_face(each)}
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
