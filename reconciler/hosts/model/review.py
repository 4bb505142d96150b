"""The look for references that a model lacks.

The queries in sql/model/review/ do the looking, from a *plan* that says what the model reads and has answered. They
need nothing of ours in the database, so `model check` runs them from here. `migrate` stores the plan for the daemon.
"""

import json
from typing import Any

from reconciler.hosts.model import sql, statements, templates
from reconciler.hosts.model.rules import (
    Column,
    Field,
    FilesRule,
    Model,
    RowsRule,
    Rule,
    Table,
    Template,
    fields,
    fields_of,
    used_columns,
)
from reconciler.hosts.model.sampling import Sampler
from reconciler.schema.hosts import SQL

Json = dict[str, Any]
_UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"

# The names by which another column could refer to an object: its locator, the column's value, or its path in a store.
_OBJECT_NAMES = """
SELECT encode(convert_to(n.name, 'UTF8'), 'escape') COLLATE "C", n.how, l.ties
FROM ({locators}) l (locator, field, key, ties), LATERAL (
    SELECT l.locator, CASE l.locator WHEN l.key THEN 'key' ELSE 'locator' END
    UNION ALL SELECT l.field, 'field' WHERE l.field ~ '[./]' AND l.field <> l.locator
    UNION ALL SELECT substr(l.locator, length(base) + 1), CASE WHEN starts_with(base, '/') THEN 'local' ELSE 's3' END
        FROM bases WHERE starts_with(l.locator, base)
    UNION ALL SELECT base || l.locator, 'locator' FROM bases WHERE l.locator !~ '^/|://'
    UNION ALL SELECT substring(l.locator FROM '^https?://[^/]*/(.*)'), 's3' WHERE starts_with(l.locator, 'http')
) n (name, how)
WHERE l.locator <> ALL ({keep})"""


async def find_references(sampler: Sampler, plan: Json, bases: list[str]) -> list[Json]:
    """What find_references() does in SQL for the daemon."""
    text = json.dumps(plan)
    samples: list[str] = []
    hits: list[str] = []
    for label, is_probe, statement in await sampler.connection.fetch(plan["statements"], text):
        if label not in sampler.skipped:
            rows = await sampler.fetch(label, statement, *([samples, bases] if is_probe else []))
            (hits if is_probe else samples).extend(row[0] for row in rows or ())
    return [json.loads(row[0]) for row in await sampler.connection.fetch(plan["findings"], text, hits)]


class Planner:
    def __init__(self, model: Model, *, installed: bool, pending: bool) -> None:
        """`installed` says that the queries may call our functions, and `pending` that they may read our items."""
        self._model = model
        self._installed = installed
        self._pending = pending
        self._rules = [rule for rule in model.rules if rule.place not in model.refusals]
        self._files = [rule for rule in self._rules if isinstance(rule, FilesRule)]
        self._rows = [rule for rule in self._rules if isinstance(rule, RowsRule)]

    def plan(self) -> Json:
        return {
            **{path.stem: path.read_text() for path in (SQL / "model/review").glob("*.sql")},
            "ignore": self._model.ignore,
            "rules": [self._rule(rule) for rule in self._rules],
            "tables": [self._table(table) for table in used_columns(self._model)],
            "edges": [self._edge(rule) for rule in self._rows if not rule.unless and not rule.unless_mentioned],
            # The columns by which a rule of `target` finds the rows of `relation`.
            "owned": [
                {"target": rule.table.sql, **_place(Column(rule.target, field.column))}
                for rule in self._rows
                for field, _ in rule.where
            ],
        }

    def _text(self, table: Table, field: Field) -> str:
        return sql.text_of(field, "t.") if self._installed else sql.plain_text_of(table.columns, field, "t.")

    def _rendered(self, table: Table, template: Template) -> str:
        return sql.joined(template, lambda field: self._text(table, field))

    def _table(self, table: Table) -> Json:
        """With what its rows name under a rule of their own, or as their own key."""
        own = [rule for rule in self._files if rule.table == table]
        names = [self._rendered(table, rule.at) for rule in own]
        names += [self._text(table, field) for rule in own for field in fields_of(rule)]
        deleters = [rule for rule in self._rows if rule.target == table]
        return {
            "name": table.sql,
            "names": sql.array(names),
            "key": next((self._text(table, Field(rule.key)) for rule in deleters if rule.key), None),
            "derived": any(rule.derived for rule in deleters),
            # For a declared table, the tables whose rows its rules delete.
            "targets": [rule.target.sql for rule in self._rows if rule.table == table]
            if table in self._model.tenants
            else None,
        }

    def _edge(self, rule: RowsRule) -> Json:
        return {
            # Rows that any rules find by the same values of one owner go together.
            "tie": " ".join([rule.table.sql, *(templates.written(template) for _, template in rule.where)]),
            "owner": rule.table.sql,
            "member": rule.target.sql,
            "of_owner": ", ".join(self._rendered(rule.table, template) for _, template in rule.where),
            "of_member": ", ".join(self._text(rule.target, field) for field, _ in rule.where),
        }

    def _rule(self, rule: Rule) -> Json:
        """`relation` has the objects or rows at stake, `named` finds them, and `advice` goes into each finding."""
        table = rule.table if isinstance(rule, FilesRule) else rule.target
        advice: Json = {"place": rule.place, "holds": held_with(rule), "owner": rule.table.label}
        common = {"id": statements.rule_id(rule), "relation": table.sql, "label": table.label}
        if isinstance(rule, FilesRule):
            advice |= {"store": rule.store, "around": _around(rule.at)}
            return common | {"files": True, "named": self._object_names(rule), "advice": advice}
        advice |= {
            "unless": [column.label for column in rule.unless],
            "unless_mentioned": [column.label for column in rule.unless_mentioned],
        }
        # With a second field, another row that holds the same key need not render the same values.
        owners = [other for other in statements.co_owners(rule, self._model) if len(fields_of(other)) == 1]
        mentions = [*rule.unless_mentioned, *(Column(other.table, fields_of(other)[0].column) for other in owners)]
        return common | {
            "files": False,
            "named": self._keys(rule),
            "links": [_place(column) for column in (*rule.unless, *mentions)],
            "mentions": [_place(column) for column in mentions],
            "advice": advice,
        }

    def _object_names(self, rule: FilesRule) -> str:
        single = len(fields(rule.at)) == 1
        field = self._text(rule.table, fields(rule.at)[0]) if single else "NULL::text"
        key = self._text(rule.table, Field(name)) if (name := self._model.keys.get(rule.table)) else "NULL::text"
        locators = f"SELECT {self._rendered(rule.table, rule.at)}, {field}, {key}, t.reconciler_ties FROM live t"
        if self._pending:
            locator = '(c.rendered[1] COLLATE "C")'
            field = sql.between(locator, *statements.around(rule.at)) if single else "NULL"
            locators += f""" UNION ALL SELECT {locator}, {field}, NULL, (SELECT deleted FROM rule)
                FROM knowledge_lifecycle.captured_items c WHERE c.rule = '{statements.rule_id(rule)}'"""
        keep = sql.array(sql.literal(each) for other in self._files for each in other.keep)
        return _OBJECT_NAMES.format(locators=locators, keep=keep)

    def _keys(self, rule: RowsRule) -> str | None:
        """Derived rows may be referred to, and any number is the key of some row."""
        if rule.derived or not rule.key or (kind := rule.target.columns[rule.key].kind) == "integer":
            return None
        key = f"t.{sql.identifier(rule.key)}"
        if kind == "uuid":
            found = f"{key} = ANY (ARRAY(SELECT c.value::uuid FROM candidates c WHERE c.value ~ '{_UUID}'))"
        else:
            found = f'{key}::text = ANY (ARRAY(SELECT c.value FROM candidates c) COLLATE "default")'
        shapes = (f"{self._text(rule.target, field)} ~ {sql.pattern(template, {})}" for field, template in rule.where)
        edge = self._edge(rule)
        siblings = f"""{sql.literal(edge["tie"] + "/")} || lower(concat_ws('/', {edge["of_member"]}) COLLATE "C")"""
        return f"""SELECT {key}::text COLLATE "C", 'key', t.reconciler_ties || ({siblings}) FROM every t
            WHERE {" AND ".join([found, *shapes])}"""


def held_with(rule: Rule) -> list[str]:
    """The ids of the rules that evidence against this one holds back."""
    swept = [statements.sweep_id(rule)] if isinstance(rule, RowsRule) and rule.sweep else []
    return [statements.rule_id(rule), *swept]


def _place(column: Column) -> Json:
    return {"relation": column.table.sql, "attribute": column.name}


def _around(template: Template) -> list[str]:
    """The template's text before and after its first field."""
    position = template.index(fields(template)[0])
    return [templates.written(template[:position]), templates.written(template[position + 1 :])]
