"""The SQL with which a sweep reads either host. As in a rule's own pieces, `i` has rendered values and `t` is a row."""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.hosts.model import sql, statements
from reconciler.hosts.model.install import ModelHost
from reconciler.hosts.model.rules import FilesRule, RowsRule, Table
from reconciler.hosts.model.statements import RuleRow

# A longer value would not fit on a line of the list.
_VALUE_CHARACTERS = 8000


class Naming(NamedTuple):
    """A query for locators, each with its store and with whether its object should exist."""

    label: str
    query: str


NODEASE_NAMINGS = [
    Naming(
        "documents.file_path",
        """SELECT left(file_path, 8193), NULL::text, status IS DISTINCT FROM 'delete_pending'
           FROM public.documents WHERE file_path <> ''""",
    )
]


def model_namings(host: ModelHost) -> Iterator[Naming]:
    for rule in host.model.rules:
        if isinstance(rule, FilesRule):
            store, keep = sql.literal(rule.store or ""), sql.array(map(sql.literal, rule.keep))
            yield Naming(
                rule.place,
                f"""SELECT locator, {store}, locator <> ALL ({keep})
                    FROM (SELECT {sql.locator(rule.at, "t.")} FROM {rule.table.sql} t OFFSET 0) l (locator)
                    WHERE locator IS NOT NULL
                    UNION ALL SELECT unnest({keep}), {store}, false""",
            )
    # An item whose rule has left the model may be of either kind, and in either store.
    yield Naming(
        "captured items",
        """SELECT c.rendered[1], coalesce(r.store, ''), false
           FROM captured_items c LEFT JOIN model_rules r ON r.id = c.rule WHERE r.target IS NULL""",
    )


def incomplete_locators(host: ModelHost) -> Iterator[str]:
    """Queries for what is left of each locator that a rule does not render, because a part of it is NULL or empty."""
    for rule in host.model.rules:
        if isinstance(rule, FilesRule) and len(rule.at) > 1:
            parts = (sql.literal(part) if isinstance(part, str) else sql.text_of(part, "t.") for part in rule.at)
            yield f"""SELECT right(concat({", ".join(parts)}), {_VALUE_CHARACTERS})
                      FROM {rule.table.sql} t WHERE {sql.rendered(rule.at, "t.")} IS NULL"""


def ownerless_rows(host: ModelHost, rule: RowsRule, pieces: RuleRow) -> str:
    """Each row's values, identity, key and tenant, and the locators that it owns. Mentions are not considered.

    Values that an item already claims are left to that item's event.
    """
    values = sql.array(sql.text_of(field, "t.") for field, _ in statements.where(rule))
    return f"""
        SELECT i.rendered, t.* FROM (
            SELECT * FROM (
                SELECT * FROM (SELECT {values} FROM {rule.target.sql} t OFFSET 0) i (rendered)
                WHERE {statements.shape(rule, host.layouts[rule.table].types)}
                    AND length(array_to_string(i.rendered, '')) <= {_VALUE_CHARACTERS}
                EXCEPT SELECT c.rendered COLLATE "C" FROM captured_items c JOIN model_rules r ON r.id = c.rule
                WHERE r.claim = '{pieces.claim}' OFFSET 0) i
            WHERE NOT {pieces.owned} OFFSET 0
        ) i, LATERAL (
            SELECT t.tableoid::text || t.ctid::text, {pieces.key or "NULL"}, {pieces.tenant or "''"},
                (SELECT json_agg(json_build_array(f.locator, f.store))
                FROM ({_owned_locators(host, rule.target, frozenset())}) f (locator, store) WHERE f.locator IS NOT NULL)
            FROM {rule.target.sql} t WHERE {pieces.matches} AND NOT {pieces.linked} OFFSET 0) t"""


def _owned_locators(host: ModelHost, table: Table, above: frozenset[Table]) -> str:
    """Those of `t`, and of the rows further down its chain."""
    above |= {table}
    parts = ["SELECT NULL::text, NULL::text"]
    for rule in host.model.rules:
        if rule.table != table:
            continue
        if isinstance(rule, FilesRule):
            locator, keep = sql.locator(rule.at, "t."), sql.array(map(sql.literal, rule.keep))
            parts.append(f"SELECT {locator}, {sql.literal(rule.store or '')} WHERE {locator} <> ALL ({keep})")
        elif rule.target not in above and " UNION ALL " in (below := _owned_locators(host, rule.target, above)):
            parts.append(
                f"""SELECT f.* FROM (SELECT {sql.array(statements.captured_values(rule, "t."))}) i (rendered), LATERAL (
                    SELECT f.* FROM {rule.target.sql} t, LATERAL ({below}) f (locator, store)
                    WHERE {host.rule(statements.rule_id(rule)).matches}) f"""
            )
    return " UNION ALL ".join(parts)
