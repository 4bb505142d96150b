"""A row that counts as deleted is still in its table, where its foreign key can refuse a rule's delete.

The row that it refers to then stays as a linked one does, and goes when the application really deletes the other.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from reconciler.hosts.model.lookups import Lookups
from reconciler.hosts.model.relations import ForeignKey
from reconciler.hosts.model.rules.rule import RuleRow
from reconciler.hosts.model.tables import Column

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.rows import RowsRule


class Referrer(NamedTuple):
    column: Column
    # The column of the rule's target that it holds.
    key: str


def referrers(rule: "RowsRule", rules: Sequence["RowsRule"], keys: Sequence[ForeignKey]) -> Iterator[Referrer]:
    """Among its owners and links, whose live rows keep anyway. A row's own children go before it, and are left out."""
    owners = (
        Column(other.table, each.column) for other in rules if other.target == rule.target for each in other.reads
    )
    children = {other.target for other in rules if other.table == rule.target and not other.when}
    used = {column.name for column in rule.columns() if column.table == rule.target}
    refusing = [key for key in keys if key.refuses and key.target == rule.target.sql]
    for column in dict.fromkeys([*rule.unless, *owners]):
        if column.table.deleted_when and column.table not in (rule.target, *children):
            own = (key for key in refusing if (key.source, key.columns) == (column.table.sql, [column.name]))
            yield from (Referrer(column, key.target_columns[0]) for key in own if key.target_columns[0] in used)


def with_referrers(rule: "RowsRule", row: RuleRow, lookups: Lookups) -> RuleRow:
    purpose = f"finds the deleted rows that a foreign key ties to those of {rule.place}"
    for (table, name), key in rule.referrers:
        condition = lookups.refers_to(table, "u.", name, rule.target, key, purpose, live=False)
        row = row._replace(linked=f"({row.linked} OR EXISTS (SELECT FROM {table.sql} u WHERE {condition} OFFSET 0))")
    return row
