"""The conditions by which a `rows` rule finds its rows, their live owners and their links. An index serves each."""

from typing import TYPE_CHECKING

from reconciler.hosts.model import comparisons, sql
from reconciler.hosts.model.comparisons import ANY_CASE
from reconciler.hosts.model.lookups import Found, Lookups, Wanted
from reconciler.hosts.model.tables import Column, Field, Template, fields, list_in

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.rows import RowsRule


def matches(rule: "RowsRule", lookups: Lookups) -> str:
    varying: dict[Field | Template, Wanted] = {}
    constant = []
    for number, (field, template) in enumerate(rule.compared, 1):
        wanted = Wanted(f"i.rendered[{number}]", comparisons.of(rule.target, field))
        if fields(template):
            varying[field] = wanted
        else:
            constant.append(wanted.comparison.equal(sql.text_of(field, "t."), wanted.value))
    return " AND ".join([lookups.equal(rule.target, "t.", varying, f"finds the rows of {rule.place}"), *constant])


def owners(rule: "RowsRule", lookups: Lookups) -> Found:
    """The live rows of this rule that own what `i` names, as the type of either side compares their values."""
    values: dict[Field | Template, Wanted] = {}
    fits = []
    for number, (field, template) in enumerate(rule.compared, 1):
        value, theirs = f"i.rendered[{number}]", comparisons.of(rule.target, field)
        found = fields(template)
        if not found:
            fits.append(theirs.equal(value, sql.rendered(template, "")))
        elif len(template) == 1:
            values[found[0]] = Wanted(value, theirs | comparisons.of(rule.table, found[0]))
        elif len(found) == 1 and theirs.folds <= ANY_CASE.folds:
            # Without the text around the field, the column's own index can serve.
            before, after = sql.around(template)
            fits += [theirs.equal(f"left({value}, length({before}))", before)]
            fits += [theirs.equal(f"right({value}, length({after}))", after)]
            values[found[0]] = Wanted(sql.between(value, before, after), theirs | comparisons.of(rule.table, found[0]))
        else:
            values[template] = Wanted(value, theirs | comparisons.of_whole(rule.table, template))
    purpose = f"finds an owner that is back, for {rule.place}"
    if list_in(rule.reads):
        owning = lookups.in_list(rule.table, values, purpose)
    else:
        condition = lookups.equal(rule.table, "o.", values, purpose, live=True)
        # OFFSET keeps the planner from reading the whole table into a hash.
        rows = f"FROM {rule.table.sql} o WHERE {condition} OFFSET 0"
        owning = Found(f"EXISTS (SELECT {rows})", f"SELECT o.tableoid, o.ctid {rows}")
    return Found(
        f"({' AND '.join([*fits, owning.exists])})",
        f"SELECT * FROM ({owning.rows}) o WHERE {' AND '.join(fits) or 'true'}",
    )


def links(rule: "RowsRule", column: Column, lookups: Lookups) -> str:
    """The clauses FROM and WHERE for the rows that link `t`."""
    assert rule.key
    purpose = f"finds the links under `unless`, for {rule.place}"
    condition = lookups.refers_to(column.table, "u.", column.name, rule.target, rule.key, purpose)
    return f"FROM {column.table.sql} u WHERE {condition}"
