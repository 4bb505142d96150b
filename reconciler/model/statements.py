"""A rule as pieces of SQL, which sql/model/functions/ puts together. `i` is a captured item and `t` a table's row."""

from collections.abc import Mapping
from typing import NamedTuple

from reconciler.model import sql
from reconciler.model.lookups import Layout, Lookups
from reconciler.model.rules import Column, Field, FilesRule, Model, RowsRule, Rule, Table, Template, fields


class RuleRow(NamedTuple):
    """A row of knowledge_lifecycle.model_rules."""

    id: str
    source: str
    # The store of a relative locator, which is empty if the rule names none.
    store: str | None = None
    keep: tuple[str, ...] | None = None
    # The locator of `t`.
    locator: str | None = None
    target: str | None = None
    # The same for all rules that find their rows by the same columns of the same table.
    claim: str | None = None
    # Whether `t` is one of the rows that `i` names.
    matches: str | None = None
    # Whether a live row renders the same values as `i`.
    owned: str | None = None
    # Whether a column under `unless` holds the key of `t`.
    linked: str | None = None
    # The tenant of `t`, if its table has one.
    tenant: str | None = None
    # The key of `t`, and whether that is `i.key`.
    key: str | None = None
    has_key: str | None = None
    # A query for the texts under `unless_mentioned`. Those in the target come with the key of their row.
    mentions: str | None = None
    # The tables that `unless` and `unless_mentioned` name.
    guards: list[str] | None = None


def rule_id(rule: Rule) -> str:
    """It is stored with every captured item, so it must stay the same across releases and edits of the lists."""
    if isinstance(rule, FilesRule):
        return sql.digest(rule.table.sql, _plain(rule.at), rule.store)
    return sql.digest(rule.table.sql, claim(rule), [_plain(template) for _, template in where(rule)])


def sweep_id(rule: RowsRule) -> str:
    return sql.digest("sweep", rule_id(rule))


def claim(rule: Rule) -> str | None:
    if isinstance(rule, FilesRule):
        return None
    return sql.digest(rule.target.sql, [tuple(field) for field, _ in where(rule)])


def captured_values(rule: Rule, row: str) -> list[str]:
    if isinstance(rule, FilesRule):
        return [sql.locator(rule.at, row)]
    return [sql.rendered(template, row) for _, template in where(rule)]


def tenant(field: Field | None, row: str) -> str:
    return f"tenant_of({sql.text_of(field, row)})" if field else "''"


def of_tenant(table: Table, field: Field | None, layout: Layout) -> str | None:
    """Whether `t` belongs to the tenant $1. No index is built for this, but one of the application's can serve."""
    if not field:
        return None
    condition = f"{sql.text_of(field, 't.')} = $1"
    if field.keys or layout.types[field.column] not in ("text", "varchar", "uuid", "int2", "int4", "int8"):
        return condition
    column = sql.identifier(field.column)
    return f"t.{column} = (SELECT as_type_of($1, (NULL::{table.sql}).{column})) AND {condition}"


def rule_row(rule: Rule, model: Model, lookups: Lookups) -> RuleRow:
    row = RuleRow(rule_id(rule), rule.table.sql)
    if isinstance(rule, FilesRule):
        locator = lookups.by_locator(rule.table, rule.at, f"finds the live rows that name an object, for {rule.place}")
        return row._replace(store=rule.store or "", keep=rule.keep, locator=locator)

    guards = [*rule.unless, *rule.unless_mentioned]
    row = row._replace(
        target=rule.target.sql,
        claim=claim(rule),
        matches=_matches(rule, lookups),
        owned=_owned(rule, lookups),
        linked=f"({' OR '.join(_links(rule, column, lookups) for column in rule.unless) or 'false'})",
        tenant=tenant(field, "t.") if (field := model.tenants.get(rule.target)) else None,
        guards=sorted({column.table.sql for column in guards}),
    )
    if not rule.key or not rule.unless_mentioned:
        return row
    key = sql.text_of(Field(rule.key), "t.")
    texts = {
        f"SELECT {key if column.table == rule.target else 'NULL::text'}, {sql.text_of(Field(column.name), 't.')} "
        f"FROM {column.table.sql} t"
        for column in rule.unless_mentioned
    }
    has_key = lookups.equal(rule.target, "t.", {Field(rule.key): "i.key"}, f"finds a mentioned row, for {rule.place}")
    return row._replace(key=key, has_key=has_key, mentions=" UNION ALL ".join(sorted(texts)))


def sweep_row(rule: RowsRule, model: Model, lookups: Lookups) -> RuleRow:
    """The rule under which a sweep's rows go. Nobody saw their owner being deleted, so it may be of any rule."""
    owners = [
        f"({shape(other, {})} AND {_owned(other, lookups)})"
        for other in model.rules
        if isinstance(other, RowsRule) and claim(other) == claim(rule)
    ]
    return rule_row(rule, model, lookups)._replace(id=sweep_id(rule), owned=f"({' OR '.join(owners)})")


def shape(rule: RowsRule, types: Mapping[str, str]) -> str:
    """Whether the rule could render the values of `i`, given the types of its table's columns."""
    patterns = (sql.pattern(template, types) for _, template in where(rule))
    return " AND ".join(f'i.rendered[{number}] COLLATE "C" ~ {each}' for number, each in enumerate(patterns, 1))


def where(rule: RowsRule) -> list[tuple[Field, Template]]:
    return sorted(rule.where, key=lambda pair: pair[0])


def _plain(template: Template) -> list[object]:
    return [part if isinstance(part, str) else tuple(part) for part in template]


def _matches(rule: RowsRule, lookups: Lookups) -> str:
    varying: dict[Field | Template, str] = {}
    constant = []
    for number, (field, template) in enumerate(where(rule), 1):
        if fields(template):
            varying[field] = f"i.rendered[{number}]"
        else:
            constant.append(f"{sql.text_of(field, 't.')} = i.rendered[{number}]")
    return " AND ".join([lookups.equal(rule.target, "t.", varying, f"finds the rows of {rule.place}"), *constant])


def _owned(rule: RowsRule, lookups: Lookups) -> str:
    values: dict[Field | Template, str] = {}
    for number, (_, template) in enumerate(where(rule), 1):
        value = f"i.rendered[{number}]"
        if len(found := fields(template)) == 1:
            # Without the text around the field, the column's own index can serve.
            position = template.index(found[0])
            before, after = (sql.rendered(side, "") for side in (template[:position], template[position + 1 :]))
            values[found[0]] = f"reverse(substr(reverse(substr({value}, length({before}) + 1)), length({after}) + 1))"
        elif found:
            values[template] = value
    condition = lookups.equal(rule.table, "o.", values, f"finds an owner that is back, for {rule.place}")
    # OFFSET keeps the planner from reading the whole table into a hash.
    return f"EXISTS (SELECT FROM {rule.table.sql} o WHERE {condition} OFFSET 0)"


def _links(rule: RowsRule, column: Column, lookups: Lookups) -> str:
    assert rule.key
    purpose = f"finds the links under `unless`, for {rule.place}"
    condition = lookups.refers_to(column.table, "u.", column.name, rule.target, rule.key, purpose)
    return f"EXISTS (SELECT FROM {column.table.sql} u WHERE {condition} OFFSET 0)"
