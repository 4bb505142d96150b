"""The SQL with which a sweep reads either host. As in a rule's own pieces, `i` has rendered values and `t` is a row."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from reconciler.hosts.model import conditions, sql
from reconciler.hosts.model.install import CompiledModel
from reconciler.hosts.model.rules import FilesRule, RowsRule, VectorsRule
from reconciler.hosts.model.rules.folders import folders_in
from reconciler.hosts.model.rules.rule import RuleRow
from reconciler.hosts.model.tables import Table

# A longer value would not fit on a line of the list.
_VALUE_CHARACTERS = 8000


class Naming(NamedTuple):
    """A query for locators, each with its store and with whether its object should exist."""

    label: str
    query: str
    # The characters that make one of its locators a prefix, and the folders that it keeps for good.
    endings: str = ""
    kept_folders: tuple[str, ...] = ()

    def is_prefix(self, locator: str) -> bool:
        return locator.endswith(tuple(self.endings)) or locator in self.kept_folders


NODEASE_NAMINGS = [
    Naming(
        "documents.file_path",
        """SELECT left(file_path, 8193), NULL::text, status IS DISTINCT FROM 'delete_pending'
           FROM public.documents WHERE file_path <> ''""",
    )
]


def model_namings(host: CompiledModel) -> Iterator[Naming]:
    for rule in host.model.of(FilesRule):
        yield Naming(rule.place, rule.named_objects(), rule.ending or "", folders_in(rule.keep))
    # An item whose rule has left the model may be of either kind, and in either store.
    yield Naming(
        "captured items",
        """SELECT c.rendered[1], coalesce(r.store, ''), false
           FROM pending_items() c LEFT JOIN model_rules r ON r.id = c.rule WHERE r.claim IS NULL""",
        prefix_endings(host),
    )


def prefix_endings(host: CompiledModel | None) -> str:
    rules = host.model.of(FilesRule) if host else ()
    return "".join({rule.ending or "" for rule in rules} | {"/" for rule in rules if folders_in(rule.keep)})


def incomplete_locators(host: CompiledModel) -> Iterator[Naming]:
    """Queries for what is left of each locator that a rule does not render, because a part of it is NULL or empty."""
    for rule in host.model.of(FilesRule):
        if query := rule.incomplete_locators(host.model, _VALUE_CHARACTERS):
            yield Naming(rule.place, query, rule.ending or "")


def vector_values(rule: VectorsRule) -> str:
    """What live rows and pending deletes render, with whether the row is live and whether the rule deletes for it."""
    values = sql.array(f"left({each}, {_VALUE_CHARACTERS + 1})" for each in rule.values())
    ids = sql.array(map(sql.literal, rule.ids))
    return f"""
        SELECT {values} COLLATE "C", true, {rule.applies()}
        FROM {rule.table.sql} t, {sql.items(rule.reads, "t.", kept=True)} WHERE {conditions.live(rule.table)}
        UNION ALL SELECT c.rendered, false, false FROM pending_items() c WHERE c.rule = ANY ({ids})"""


def can_be_item(values: Sequence[str]) -> bool:
    """Whether these values of a store fit on a line of the list, and in PostgreSQL."""
    return len(text := "".join(values)) <= _VALUE_CHARACTERS and not re.search("[\0\ud800-\udfff]", text)


def ownerless_rows(host: CompiledModel, rule: RowsRule, pieces: RuleRow) -> str:
    """Each row's values, identity, key and tenant, and the locators that it owns. Mentions are not considered.

    Values that an item already claims are left to that item's event.
    """
    owned = _owned_locators(host, rule.target)
    values = sql.array(sql.text_of(field, "t.") for field, _ in rule.compared)
    return f"""
        SELECT i.rendered, t.* FROM (
            SELECT * FROM (
                SELECT * FROM (SELECT {values} FROM {rule.target.sql} t OFFSET 0) i (rendered)
                WHERE {rule.shape(host.layouts[rule.table].types)}
                    AND length(array_to_string(i.rendered, '')) <= {_VALUE_CHARACTERS}
                EXCEPT SELECT c.rendered COLLATE "C" FROM pending_items() c JOIN model_rules r ON r.id = c.rule
                WHERE r.claim = '{pieces.claim}' OFFSET 0) i
            WHERE NOT {pieces.owned} OFFSET 0
        ) i, LATERAL (
            SELECT t.tableoid::text || t.ctid::text, {pieces.key or "NULL"}, {pieces.tenant or "''"},
                (SELECT json_agg(json_build_array(f.locator, f.store))
                FROM ({owned}) f (locator, store) WHERE f.locator IS NOT NULL)
            FROM {rule.target.sql} t WHERE {pieces.matches} AND NOT {pieces.linked} OFFSET 0) t"""


def _owned_locators(host: CompiledModel, table: Table) -> str:
    """Those of `t`, and of the rows further down its chain. Each row is visited once, however many paths lead to it."""
    rules = host.model.rules
    with_objects = [rule.table for rule in rules if rule.owned_objects()]
    below = _reachable([table], {(rule.table, rule.affected) for rule in rules})
    above = _reachable(with_objects, {(rule.affected, rule.table) for rule in rules})
    numbers = {each: number for number, each in enumerate(sorted(below & above, key=lambda each: each.sql))}
    if not numbers:
        return "SELECT NULL::text, NULL::text"

    steps, objects = [], []
    for rule in (each for each in rules if each.table in numbers and each.affected in numbers):
        # The number tells the tables apart without reading them.
        is_reached = f"r.number = {numbers[rule.table]} AND t.ctid = r.place AND t.tableoid = r.part"
        if query := rule.owned_rows(host.rule(rule.id)):
            steps.append(
                f"SELECT {numbers[rule.affected]}, f.* FROM {rule.table.sql} t, LATERAL ({query}) f WHERE {is_reached}"
            )
        if query := rule.owned_objects():
            objects.append(f"SELECT f.* FROM {rule.table.sql} t, LATERAL ({query}) f WHERE {is_reached}")
    further = f"UNION SELECT s.* FROM reached r, LATERAL ({' UNION ALL '.join(steps)} OFFSET 0) s" if steps else ""
    return f"""
        WITH RECURSIVE reached (number, part, place) AS (SELECT {numbers[table]}, t.tableoid, t.ctid {further})
        SELECT o.* FROM reached r, LATERAL ({" UNION ALL ".join(objects)} OFFSET 0) o"""


def _reachable(start: Collection[Table], edges: Collection[tuple[Table, Table]]) -> set[Table]:
    reached = set(start)
    while new := {to for origin, to in edges if origin in reached} - reached:
        reached |= new
    return reached
