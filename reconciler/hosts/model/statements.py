"""A rule as pieces of SQL, which sql/model/functions/ puts together. `i` is a captured item and `t` a table's row."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from reconciler.hosts.model import comparisons, sql
from reconciler.hosts.model.comparisons import ANY_CASE
from reconciler.hosts.model.lookups import Layout, Lookups, Wanted
from reconciler.hosts.model.rules import Column, Field, FilesRule, Model, RowsRule, Rule, Table, Template, fields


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
    # Whether a live row renders the same values as `i`, under any rule with this claim.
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
    derived: bool = False
    # Why `t` must wait for a link that was deleted, or NULL.
    lost_link: str | None = None


def rule_id(rule: Rule) -> str:
    """It is stored with every captured item, so it must stay the same across releases, renames and edits of lists."""
    if isinstance(rule, FilesRule):
        return sql.digest(rule.table.identity, _plain(rule.table, rule.at), rule.store)
    return sql.digest(rule.table.identity, claim(rule), [_plain(rule.table, template) for _, template in where(rule)])


def sweep_id(rule: RowsRule) -> str:
    """A sweep's rows go under a rule of their own, so that they stay if `sweep` is taken out of the model."""
    return sql.digest("sweep", rule_id(rule))


def claim(rule: Rule) -> str | None:
    if isinstance(rule, FilesRule):
        return None
    return sql.digest(rule.target.identity, [tuple(rule.target.lasting(field)) for field, _ in where(rule)])


def place_id(column: Column) -> str:
    """What stands for a column among the lost references."""
    return sql.digest(column.table.identity, column.table.lasting(Field(column.name)).column)


def field_id(table: Table, field: Field) -> str:
    """The key under which an item holds the field's text."""
    return sql.digest(*table.lasting(field)[:2])[:8]


def captured_values(rule: Rule, row: str) -> list[str]:
    return values_from(rule, lambda field: sql.text_of(field, row))


def values_from(rule: Rule, text: Callable[[Field], str]) -> list[str]:
    """What an item of the rule holds, given the text of each field."""
    if isinstance(rule, FilesRule):
        return [sql.bounded(sql.joined(rule.at, text))]
    return [comparisons.of(rule.target, field).fold(sql.joined(template, text)) for field, template in where(rule)]


def tenant(field: Field | None, row: str) -> str:
    return f"tenant_of({sql.text_of(field, row)})" if field else "''"


def tenant_function(model: Model) -> str:
    """It gives a tenant the one spelling under which events, holds and proofs have it."""
    comparison = comparisons.EXACT
    for table, field in model.tenants.items():
        if field:
            comparison |= comparisons.of(table, field)
    body = f'SELECT knowledge_lifecycle.short_tenant({comparison.fold("p_value")} COLLATE "default")'
    return f"""CREATE OR REPLACE FUNCTION knowledge_lifecycle.tenant_of(p_value text)
        RETURNS text LANGUAGE sql IMMUTABLE AS {sql.literal(body)}"""


def of_tenant(table: Table, field: Field | None, layout: Layout) -> str | None:
    """Whether `t` belongs to the tenant $1, which was typed as $2. An index of the application's can serve."""
    if not field:
        return None
    condition = f'{tenant(field, "t.")} = $1 COLLATE "C"'
    if field.keys or layout.types[field.column] not in ("text", "varchar", "uuid", "int2", "int4", "int8"):
        return condition
    column = sql.identifier(field.column)
    spellings = ", ".join(f"as_type_of({each}, (NULL::{table.sql}).{column})" for each in ("$1", "$2"))
    return f"t.{column} = ANY (ARRAY(SELECT unnest(ARRAY[{spellings}]))) AND {condition}"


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
        owned=f"({' OR '.join(_owned(other, lookups) for other in co_owners(rule, model))})",
        linked=f"({' OR '.join(_links(rule, column, lookups) for column in rule.unless) or 'false'})",
        tenant=tenant(field, "t.") if (field := model.tenants.get(rule.target)) else None,
        guards=sorted({column.table.sql for column in guards}),
        derived=rule.derived,
    )
    if not rule.key:
        return row
    key = sql.text_of(Field(rule.key), "t.")
    if rule.unless:
        keys = ", ".join(f"link_key('{place_id(column)}', {key})" for column in rule.unless)
        row = row._replace(lost_link=f"lost_link_barrier(ARRAY[{keys}], {rule.derived})")
    if not rule.unless_mentioned:
        return row
    texts = {
        f"SELECT {key if column.table == rule.target else 'NULL::text'}, {sql.text_of(Field(column.name), 't.')} "
        f"FROM {column.table.sql} t"
        for column in rule.unless_mentioned
    }
    places = sql.array(sorted(f"'{place_id(column)}'" for column in rule.unless_mentioned))
    lost = (
        'SELECT NULL::text, l.text COLLATE "C" FROM lost_references l '
        f"WHERE l.place = ANY ({places}) AND l.text IS NOT NULL AND loss_barrier(l.tenant, l.at, false) IS NOT NULL"
    )
    purpose = f"finds a mentioned row, for {rule.place}"
    has_key = lookups.equal(rule.target, "t.", {Field(rule.key): Wanted("i.key")}, purpose)
    return row._replace(key=key, has_key=has_key, mentions=" UNION ALL ".join([*sorted(texts), lost]))


def co_owners(rule: RowsRule, model: Model) -> list[RowsRule]:
    """The rules that find their rows by the same columns, with the rule itself first.

    One whose column is under `unless` is left out, so that a receipt counts the row that it keeps as linked.
    """

    def is_link(other: RowsRule) -> bool:
        links = (each.name for each in rule.unless if each.table == other.table)
        return any(other.where == ((Field(rule.key or ""), (Field(name),)),) for name in links)

    alike = (other for other in model.rules if isinstance(other, RowsRule) and other.target == rule.target)
    return [rule, *(other for other in alike if other != rule and claim(other) == claim(rule) and not is_link(other))]


def shape(rule: RowsRule, types: Mapping[str, str]) -> str:
    """Whether the rule could render the values of `i`, given the types of its table's columns."""
    patterns = (sql.pattern(template, types) for _, template in where(rule))
    return " AND ".join(f'i.rendered[{number}] COLLATE "C" ~ {each}' for number, each in enumerate(patterns, 1))


def where(rule: RowsRule) -> list[tuple[Field, Template]]:
    return sorted(rule.where, key=lambda pair: rule.target.lasting(pair[0]))


def around(template: Template) -> tuple[str, str]:
    """The fixed text before and after the only field, as SQL."""
    position = template.index(fields(template)[0])
    return sql.rendered(template[:position], ""), sql.rendered(template[position + 1 :], "")


def _plain(table: Table, template: Template) -> list[object]:
    return [part if isinstance(part, str) else tuple(table.lasting(part)) for part in template]


def _matches(rule: RowsRule, lookups: Lookups) -> str:
    varying: dict[Field | Template, Wanted] = {}
    constant = []
    for number, (field, template) in enumerate(where(rule), 1):
        wanted = Wanted(f"i.rendered[{number}]", comparisons.of(rule.target, field))
        if fields(template):
            varying[field] = wanted
        else:
            constant.append(wanted.comparison.equal(sql.text_of(field, "t."), wanted.value))
    return " AND ".join([lookups.equal(rule.target, "t.", varying, f"finds the rows of {rule.place}"), *constant])


def _owned(rule: RowsRule, lookups: Lookups) -> str:
    """Whether a live row of this rule owns what `i` names, as the type of either side compares their values."""
    values: dict[Field | Template, Wanted] = {}
    fits = []
    for number, (field, template) in enumerate(where(rule), 1):
        value, theirs = f"i.rendered[{number}]", comparisons.of(rule.target, field)
        found = fields(template)
        if not found:
            fits.append(theirs.equal(value, sql.rendered(template, "")))
        elif len(template) == 1:
            values[found[0]] = Wanted(value, theirs | comparisons.of(rule.table, found[0]))
        elif len(found) == 1 and theirs.folds <= ANY_CASE.folds:
            # Without the text around the field, the column's own index can serve.
            before, after = around(template)
            fits += [theirs.equal(f"left({value}, length({before}))", before)]
            fits += [theirs.equal(f"right({value}, length({after}))", after)]
            values[found[0]] = Wanted(sql.between(value, before, after), theirs | comparisons.of(rule.table, found[0]))
        else:
            values[template] = Wanted(value, theirs | comparisons.of_whole(rule.table, template))
    condition = lookups.equal(rule.table, "o.", values, f"finds an owner that is back, for {rule.place}")
    # OFFSET keeps the planner from reading the whole table into a hash.
    return f"({' AND '.join([*fits, f'EXISTS (SELECT FROM {rule.table.sql} o WHERE {condition} OFFSET 0)'])})"


def _links(rule: RowsRule, column: Column, lookups: Lookups) -> str:
    assert rule.key
    purpose = f"finds the links under `unless`, for {rule.place}"
    condition = lookups.refers_to(column.table, "u.", column.name, rule.target, rule.key, purpose)
    return f"EXISTS (SELECT FROM {column.table.sql} u WHERE {condition} OFFSET 0)"
