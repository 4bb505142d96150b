"""The conditions by which a `rows` rule finds its rows, their live owners and their links. An index serves each."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from reconciler.hosts.model import comparisons, sql
from reconciler.hosts.model.comparisons import ANY_CASE, Comparison
from reconciler.hosts.model.lookups import Found, Lookups, Wanted
from reconciler.hosts.model.rules.rule import Rule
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
    return rendering(
        rule, [(template, comparisons.of(rule.target, field)) for field, template in rule.compared], lookups
    )


def rendering(rule: Rule, compared: Sequence[tuple[Template, Comparison]], lookups: Lookups) -> Found:
    """The rule's live rows for which these templates give the values of `i`, as either side compares them."""
    values: dict[Field | Template, Wanted] = {}
    fits = []

    def want(key: Field | Template, value: str, comparison: Comparison) -> None:
        if earlier := values.get(key):
            fits.append((earlier.comparison | comparison).equal(earlier.value, value))
        values[key] = Wanted(value, comparison)

    for number, (template, theirs) in enumerate(compared, 1):
        value, found = f"i.rendered[{number}]", fields(template)
        if not found:
            fits.append(theirs.equal(value, sql.rendered(template, "")))
        elif len(template) == 1:
            want(found[0], value, theirs | comparisons.of(rule.table, found[0]))
        elif len(found) == 1 and theirs.folds <= ANY_CASE.folds:
            # Without the text around the field, the column's own index can serve.
            before, after = sql.around(template)
            fits += [theirs.equal(f"left({value}, length({before}))", before)]
            fits += [theirs.equal(f"right({value}, length({after}))", after)]
            want(found[0], sql.between(value, before, after), theirs | comparisons.of(rule.table, found[0]))
        else:
            want(template, value, theirs | comparisons.of_whole(rule.table, template))
    purpose = f"finds an owner that is back, for {rule.place}"
    if list_in(part for template, _ in compared for part in template):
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
