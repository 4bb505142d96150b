"""The look for references that a model lacks.

The queries in sql/model/review/ do the looking, from a *plan* that says what the model reads and has answered. They
need nothing of ours in the database, so `model check` runs them from here. `migrate` stores the plan for the daemon.
"""

import json
from dataclasses import replace

from reconciler.hosts.model import conditions, shapes, sql
from reconciler.hosts.model.rules import RowsRule, Rule, VectorsRule
from reconciler.hosts.model.rules.rule import Json, Look, places
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import Column, Field, Table
from reconciler.schema.hosts import SQL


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


def plan_for(look: Look) -> Json:
    whole = look.model
    model = replace(whole, rules=tuple(rule for rule in whole.rules if rule.place not in whole.refusals))
    deleters = model.of(RowsRule)
    return {
        **{path.stem: path.read_text() for path in (SQL / "model/review").glob("*.sql")},
        "ignore": model.ignore,
        "rules": [_rule(rule, look) for rule in model.rules],
        "tables": [_table(table, look._replace(model=model)) for table in whole.used_columns()],
        "edges": [rule.edge(look) for rule in deleters if not rule.unless and not rule.unless_mentioned],
        # A store of vectors can be this database. Its tables are then known by their names and a vector column.
        "collections": [
            {"owner": rule.table.sql, "pattern": shapes.expression(rule.collection, {})}
            for rule in model.of(VectorsRule)
            if rule.has_fixed_text
        ],
        # The columns by which a rule of `target` finds the rows of `relation`.
        "owned": [
            {"target": rule.table.sql, **place}
            for rule in deleters
            for place in places(Column(rule.target, field.column) for field, _ in rule.where)
        ],
    }


def _rule(rule: Rule, look: Look) -> Json:
    """`relation` has the objects or rows at stake, `named` finds them, and `advice` goes into each finding."""
    own = rule.review(look)
    advice = own["advice"] | {"place": rule.place, "holds": rule.ids, "owner": rule.table.label}
    return own | {"id": rule.id, "relation": rule.affected.sql, "label": rule.affected.label, "advice": advice}


def _table(table: Table, look: Look) -> Json:
    """With what its rows name under a rule of their own, or as their own key."""
    model = look.model
    deleters = [rule for rule in model.of(RowsRule) if rule.target == table]
    keys = {name for rule in deleters for name in (rule.key, rule.primary_key) if name}
    targets = [rule.target.sql for rule in model.of(RowsRule) if rule.table == table]
    own = [rule for rule in model.rules if rule.table == table]
    # An entry that only says which rows keep is no consent to a cascade into them.
    only_keeps = (own or table.deleted_when) and not any(rule.owns for rule in own) and not model.tenants.get(table)
    return {
        "name": table.sql,
        "live": conditions.live(table, installed=look.installed),
        "names": " || ".join(names for rule in own for names in rule.own_names(look)) or sql.array([]),
        "keys": sql.array(f"lower({look.text(table, Field(name))})" for name in sorted(keys)),
        "derived": any(rule.derived for rule in deleters),
        # For a declared table, the tables whose rows its rules delete.
        "targets": targets if table in model.tenants and not only_keeps else None,
    }
