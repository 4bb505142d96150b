"""Turns a model into a host that `migrate` can install."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from reconciler.hosts.model import carry_over, conditions, gaps, sql, stores, tenants
from reconciler.hosts.model.capture import Capture
from reconciler.hosts.model.edits import Edit
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.intake import Intake
from reconciler.hosts.model.lookups import Layout, Lookups, ModelIndex
from reconciler.hosts.model.review import plan_for
from reconciler.hosts.model.rules import Model
from reconciler.hosts.model.rules.rule import Look, RuleRow
from reconciler.hosts.model.schema import MODEL
from reconciler.hosts.model.tables import Column, Table
from reconciler.postgres.connection import Connection
from reconciler.schema.ddl import Say
from reconciler.schema.definitions import Index, Trigger
from reconciler.schema.hosts import SQL, HostSchema
from reconciler.text import printable


@dataclass(frozen=True)
class CompiledModel(HostSchema):
    model: Model
    layouts: dict[Table, Layout]
    rules: list[RuleRow]
    lookups: Lookups
    # How pending deletes follow from the installed model to this one.
    edits: Sequence[Edit] = ()
    # Whether it was just checked and had no evidence, so that what was found of the installed model is answered.
    checked: bool = False
    # What an upgrade has found in it, which holds no rule back.
    inherited: Sequence[Caution] = ()
    # Of the stores that are configured for this `migrate`.
    addresses: Mapping[str, str] = field(default_factory=dict)

    @property
    def model_indexes(self) -> list[ModelIndex]:
        return list(self.lookups.indexes.values())

    @property
    def revision(self) -> str:
        """It changes whenever a pending item or event would now be written otherwise."""
        rules = sorted((row.id, row.derived) for row in self.rules)
        values = sorted(rule.values() for rule in self.model.rules)
        graces = sorted((table.identity, grace) for table, grace in self.model.graces.items())
        return sql.digest(rules, values, tenants.tenant_function(self.model.tenants), *graces)

    def indexes(self) -> list[Index]:
        return [*super().indexes(), *self.model_indexes]

    def triggers(self) -> list[Trigger]:
        return [trigger for table in self.layouts for trigger in self._capture(table).triggers()]

    def rule(self, id: str) -> RuleRow:
        return next(rule for rule in self.rules if rule.id == id)

    async def install(self, connection: Connection) -> None:
        revision = self.revision
        await connection.execute(tenants.tenant_function(self.model.tenants))
        await carry_over.begin(connection, revision, self.rules, self.edits, self.layouts)
        await connection.execute(
            """INSERT INTO knowledge_lifecycle.declared_model (source, min_age_seconds, revision) VALUES ($1, $2, $3)
               ON CONFLICT (only_row) DO UPDATE
               SET source = $1, min_age_seconds = $2, revision = $3""",
            *(self.model.source, self.model.min_age_seconds, revision),
        )
        # A schema-only dump keeps this, and `migrate` installs the model again from it.
        await connection.execute(
            f"COMMENT ON TABLE knowledge_lifecycle.declared_model IS {sql.literal(self.model.source)}"
        )
        for function in self.lookups.functions:
            await connection.execute(function.create())
        captures = [self._capture(table) for table in self.layouts]
        await carry_over.replace_rows(connection, "model_rules", [rule._asdict() for rule in self.rules])
        await carry_over.replace_rows(connection, "model_tables", self._table_rows(captures))
        await stores.record(connection, self.model.rules, self.addresses)
        for capture in captures:
            if any(trigger.name != "reconciler_note_truncate" for trigger in capture.triggers()):
                await connection.execute(capture.function())
        await self._store_review(connection)
        # Before the triggers are repaired.
        await gaps.note(connection, by_name=True)
        await carry_over.settle(connection)

    async def finish(self, connection: Connection, say: Say) -> None:
        await gaps.note(connection)
        for gap in await gaps.still_open(connection):
            say(f"warning: {printable(str(gap))} {gaps.REMEDY}")
        await carry_over.finish(connection, say)

    async def _store_review(self, connection: Connection) -> None:
        plan = plan_for(Look(self.model, installed=True, pending="pending_items()"))
        await connection.execute(
            """UPDATE knowledge_lifecycle.model_review
               SET plan = $1::text::jsonb, stamp = NULL, failure = NULL, inherits = inherits AND NOT $2""",
            *(json.dumps(plan), self.checked),
        )
        await connection.execute(
            """DELETE FROM knowledge_lifecycle.model_evidence
               WHERE $1 OR entry = 'refused' OR rule NOT IN (SELECT id FROM knowledge_lifecycle.model_rules)""",
            self.checked,
        )
        holds = {rule.place: rule.ids for rule in self.model.rules}
        refused = [
            Caution(place, "refused", None, f"The rule cannot be carried out: {reason}.")
            for place, reason in self.model.refusals.items()
        ]
        for cautions, inherited in ((refused, False), (self.inherited, True)):
            findings = [each.as_finding(holds.get(each.rule) or [self.rules[0].id]) for each in cautions]
            await connection.execute(
                "SELECT knowledge_lifecycle.record_findings($1::text[]::jsonb[], $2)",
                *([json.dumps(each) for each in findings], inherited),
            )

    def _capture(self, table: Table) -> Capture:
        rules = [rule for rule in self.model.rules if rule.table == table]
        guarded = self.model.rules
        return Capture(
            table,
            self.model.tenants.get(table),
            rules,
            self.model.keys.get(table) if rules else None,
            sorted({column.name for rule in guarded for column in rule.unless if column.table == table}),
            sorted({column.name for rule in guarded for column in rule.unless_mentioned if column.table == table}),
        )

    def _table_rows(self, captures: list[Capture]) -> list[dict[str, object]]:
        targets, used = {rule.target for rule in self.rules}, self.model.used_columns()
        return [
            {
                "name": (table := capture.table).sql,
                "identity": table.identity,
                "identities": table.identities,
                "declared": bool(capture.rules),
                "has_tenant": capture.tenant is not None,
                "columns": sorted(used[table]),
                "privileges": ["UPDATE", "DELETE"] if table.sql in targets else [],
                "triggers": sorted({trigger.name for trigger in capture.triggers()}),
                "relation": self.layouts[table].oid,
                "all_columns": self.layouts[table].columns,
                "on_delete": capture.on_delete(),
                "on_update": capture.on_update(),
                "intake": Intake(capture).stored(),
                "key": capture.key,
                "grace": f"{grace} seconds" if (grace := self.model.graces.get(table)) else None,
                "places": [sql.place_id(Column(table, name)) for name in (*capture.links, *capture.mentions)],
                "live": conditions.live(table),
                "rendered": capture.rendered() if capture.rules else None,
                "of_tenant": tenants.of_tenant(table, capture.tenant, self.layouts[table]),
                "indexed": [{"columns": columns} for columns in sorted(self.lookups.borrowed[table])],
                "for_parts": self._for_parts(capture) if table.partitioned else None,
            }
            for capture in captures
        ]

    def _for_parts(self, capture: Capture) -> dict[str, object]:
        triggers = [vars(trigger) for trigger in capture.part_triggers()]
        return {"triggers": triggers, "indexes": sorted(self.lookups.definitions[capture.table])}


async def host_for(connection: Connection, model: Model) -> CompiledModel:
    """Only reads the catalog."""
    layouts = {table: await _layout(connection, table) for table in model.used_columns()}
    lookups = Lookups(layouts)
    compiled = [(rule, rule.compile(model, lookups)) for rule in model.rules]
    rules = [
        (row if id == rule.id else rule.for_sweep(row))._replace(id=id, kind=rule.kind, applies=rule.applies())
        for rule, row in compiled
        for id in rule.ids
    ]
    return CompiledModel(**vars(MODEL), model=model, layouts=layouts, rules=rules, lookups=lookups)


async def stored_source(connection: Connection) -> str:
    query = """SELECT coalesce((SELECT source FROM knowledge_lifecycle.declared_model),
                   obj_description('knowledge_lifecycle.declared_model'::regclass, 'pg_class'), '')"""
    return str(await connection.fetchval(query))


async def _layout(connection: Connection, table: Table) -> Layout:
    (row,) = await connection.fetch((SQL / "model/layout.sql").read_text(), table.sql, table.descendants)
    types = dict(zip(row["columns"], row["types"], strict=True))
    return Layout(row["oid"], row["columns"], types, row["leaves"], json.loads(row["indexes"]))
