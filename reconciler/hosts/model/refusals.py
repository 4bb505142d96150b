"""Rules that could not be carried out safely, because their values cannot be read or compared as they should be."""

from collections.abc import Mapping

from reconciler.hosts.model import comparisons
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.rules import Field, RowsRule, Rule, Table, Template, fields, fields_of


def of(rule: Rule, tenants: Mapping[Table, Field | None]) -> str | None:
    """Why the rule is refused."""
    for field in fields_of(rule):
        if rule.table.columns[field.column].kind == "array":
            return f"the column {quoted(field.column)} is an array, and a template can name only a single value"
    if (tenant := tenants.get(rule.table)) and comparisons.of(rule.table, tenant).collation:
        return (
            f"the tenant {quoted(tenant.column)} has a collation that takes different texts for equal, so a hold "
            "could miss its rows; use citext, or another column"
        )
    if isinstance(rule, RowsRule):
        return next(filter(None, (_incomparable(rule, field, template) for field, template in rule.where)), None)
    return None


def _incomparable(rule: RowsRule, field: Field, template: Template) -> str | None:
    sources, column = fields(template), rule.target.columns[field.column]
    collations = {comparisons.of(rule.table, each).collation for each in sources} | {column.collation}
    if len(collations - {None}) > 1:
        return (
            f"{quoted(column.name)} and its template's columns have different collations, which cannot both be heeded"
        )
    if not sources or comparisons.is_known(rule.target, field):
        return None
    if template == (Field(sources[0].column),) and rule.table.columns[sources[0].column].type == column.type:
        return None
    return (
        f"{quoted(column.name)} has the type {column.type}, which can only be compared with one column of the same "
        "type, because a live owner might spell an equal value differently"
    )
