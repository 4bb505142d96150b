"""The pieces of a `rows` rule that `unless` and `unless_mentioned` need."""

from typing import TYPE_CHECKING

from reconciler.hosts.model import conditions, sql
from reconciler.hosts.model.lookups import Lookups, Wanted
from reconciler.hosts.model.rules import rows_lookups
from reconciler.hosts.model.rules.rule import RuleRow
from reconciler.hosts.model.tables import Field, Table

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.rows import RowsRule


def with_guards(rule: "RowsRule", row: RuleRow, lookups: Lookups) -> RuleRow:
    assert rule.key
    if rule.unless:
        row = _with_links(rule, Field(rule.key), row, lookups)
    return _with_mentions(rule, Field(rule.key), row, lookups) if rule.unless_mentioned else row


def _with_links(rule: "RowsRule", field: Field, row: RuleRow, lookups: Lookups) -> RuleRow:
    links = [rows_lookups.links(rule, column, lookups) for column in rule.unless]
    each_key = (f"link_key('{sql.place_id(column)}', {sql.text_of(field, 't.')})" for column in rule.unless)
    keys = f"ARRAY[{', '.join(each_key)}]"
    untaken = f"CASE WHEN {keys} && (SELECT untaken_links({rule.derived})) THEN 'grace_period' END"
    return row._replace(
        linked=f"({' OR '.join(f'EXISTS (SELECT {each} OFFSET 0)' for each in links)})",
        links=" UNION ALL ".join(f"SELECT u.tableoid, u.ctid {each}" for each in links),
        link_keys=keys,
        lost_link=f"coalesce(lost_link_barrier({keys}, {rule.derived}), {untaken})",
    )


def _with_mentions(rule: "RowsRule", field: Field, row: RuleRow, lookups: Lookups) -> RuleRow:
    own_key = key = sql.text_of(field, "t.")
    purpose = f"finds a mentioned row, for {rule.place}"
    if rule.by:
        # A scan takes the row of a key that is leaving for one that leaves too. Another with that key may stay.
        alike = lookups.equal(rule.target, "o.", {field: Wanted(key)}, purpose)
        other = f"SELECT FROM {rule.target.sql} o WHERE {alike} AND (o.tableoid, o.ctid) <> (t.tableoid, t.ctid)"
        own_key = f"CASE WHEN NOT EXISTS ({other} OFFSET 0) THEN {key} END"
    children = f"""ARRAY(SELECT f.key FROM ({row.renders}) i (rendered), LATERAL (
        SELECT {key} FROM {rule.target.sql} t WHERE {row.matches} OFFSET 0) f (key))"""
    # A parent is still there when its children are asked about. Under `by`, a stranger may share a child's key.
    has_parents = rule.goes_first and not rule.by and any(each.table == rule.table for each in rule.unless_mentioned)

    def spared(table: Table | None) -> str:
        return f", {children if table == rule.table else 'NULL::text[]'}" * has_parents

    texts = {
        f"SELECT {own_key if column.table == rule.target else 'NULL::text'}, {sql.text_of(Field(column.name), 't.')}"
        f"{spared(column.table)} FROM {column.table.sql} t WHERE {conditions.live(column.table)}"
        for column in rule.unless_mentioned
    }
    columns = sql.array(sorted(f"'{sql.place_id(column)}'" for column in rule.unless_mentioned))
    lost = f'SELECT NULL::text, text COLLATE "C"{spared(None)} FROM lost_mentions({columns}) text'
    return row._replace(
        key=key,
        # Rows of different owners can share a value under `by`, and each owner's must be remembered.
        key_hash=f"md5({key} || i.rendered::text)::uuid" if rule.by else f"md5({key})::uuid",
        has_key=lookups.equal(rule.target, "t.", {field: Wanted("i.key")}, purpose),
        mentions=" UNION ALL ".join([*sorted(texts), lost]),
    )
