"""Turns a model into a host that `migrate` can install."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from reconciler.database import catalog
from reconciler.database import migrate as migrations
from reconciler.database.connection import Connection
from reconciler.database.ddl import Report
from reconciler.database.definitions import Index, Trigger
from reconciler.database.hosts import MODEL, NODEASE, SQL, Host
from reconciler.errors import ReconcilerError
from reconciler.model.capture import Capture, guard_triggers
from reconciler.model.lookups import Layout, Lookups, ModelIndex
from reconciler.model.resolve import resolve
from reconciler.model.rules import Column, FilesRule, Model, RowsRule, Table, fields
from reconciler.model.statements import RuleRow, of_tenant, rule_row, sweep_row


@dataclass(frozen=True)
class ModelHost(Host):
    model: Model
    layouts: dict[Table, Layout]
    rules: list[RuleRow]
    model_indexes: list[ModelIndex]

    def indexes(self) -> list[Index]:
        return [*super().indexes(), *self.model_indexes]

    def triggers(self) -> list[Trigger]:
        return [trigger for table in self.layouts for trigger in self._triggers_of(table)]

    def rule(self, id: str) -> RuleRow:
        return next(rule for rule in self.rules if rule.id == id)

    async def install(self, connection: Connection) -> None:
        await connection.execute(
            """INSERT INTO knowledge_lifecycle.declared_model (source, min_age_seconds) VALUES ($1, $2)
               ON CONFLICT (only_row) DO UPDATE
               SET source = excluded.source, min_age_seconds = excluded.min_age_seconds""",
            *(self.model.source, self.model.min_age_seconds),
        )
        await connection.execute(
            "DELETE FROM knowledge_lifecycle.model_rules; DELETE FROM knowledge_lifecycle.model_tables"
        )
        for name, rows in (
            ("model_rules", [rule._asdict() for rule in self.rules]),
            ("model_tables", self._table_rows()),
        ):
            table = f"knowledge_lifecycle.{name}"
            await connection.execute(
                f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1)", json.dumps(rows)
            )
        # An answer is only good for the lists that were scanned.
        await connection.execute(
            """DELETE FROM knowledge_lifecycle.mention_questions;
               DELETE FROM knowledge_lifecycle.remembered
               WHERE rule NOT IN (SELECT id FROM knowledge_lifecycle.model_rules)"""
        )
        for table_ in self.layouts:
            if capture := self._capture(table_):
                await connection.execute(capture.function())

    def _capture(self, table: Table) -> Capture | None:
        rules = [rule for rule in self.model.rules if rule.table == table]
        return Capture(table, self.model.tenants[table], rules, self.model.keys.get(table)) if rules else None

    def _triggers_of(self, table: Table) -> list[Trigger]:
        capture = self._capture(table)
        is_guard = any(table.sql in (rule.guards or ()) for rule in self.rules)
        return [*(capture.triggers() if capture else ()), *(guard_triggers(table) if is_guard else ())]

    def _table_rows(self) -> list[dict[str, object]]:
        targets = {rule.target for rule in self.rules}
        return [
            {
                "name": table.sql,
                "declared": (capture := self._capture(table)) is not None,
                "has_tenant": self.model.tenants.get(table) is not None,
                "columns": sorted(columns),
                "privileges": ["UPDATE", "DELETE"] if table.sql in targets else [],
                "triggers": sorted({trigger.name for trigger in self._triggers_of(table)}),
                "relation": self.layouts[table].oid,
                "all_columns": self.layouts[table].columns,
                "on_delete": capture and capture.on_delete(),
                "on_update": capture and capture.on_update(),
                "key": capture and capture.key,
                "rendered": capture and capture.rendered(),
                "of_tenant": of_tenant(table, self.model.tenants.get(table), self.layouts[table]),
            }
            for table, columns in _used_columns(self.model).items()
        ]


async def host_for(connection: Connection, model: Model) -> ModelHost:
    """Only reads the catalog."""
    layouts = {table: await _layout(connection, table) for table in _used_columns(model)}
    lookups = Lookups(layouts)
    rules = [rule_row(rule, model, lookups) for rule in model.rules]
    rules += [sweep_row(rule, model, lookups) for rule in model.rules if isinstance(rule, RowsRule) and rule.sweep]
    return ModelHost(
        **vars(MODEL), model=model, layouts=layouts, rules=rules, model_indexes=list(lookups.indexes.values())
    )


async def migrate(
    dsn: str | None, report: Report, source: str | None, *, with_host_schema: bool = False, limit_seconds: float = 3600
) -> None:
    """Installs the model in `source`. With none, it keeps the database's host, which in a new database is Nodease."""
    await migrations.migrate(
        dsn,
        report,
        with_host_schema=with_host_schema,
        limit_seconds=limit_seconds,
        choose_host=partial(_choose_host, source),
    )


async def stored_source(connection: Connection) -> str:
    return str(await connection.fetchval("SELECT source FROM knowledge_lifecycle.declared_model"))


async def _choose_host(source: str | None, connection: Connection) -> Host:
    if source is not None:
        return await _checked_host(connection, source)
    if await catalog.installed_host(connection) is not MODEL:
        return NODEASE
    try:
        return await _checked_host(connection, await stored_source(connection))
    except ReconcilerError as error:
        raise ReconcilerError(
            f"the stored model no longer matches the database, and nothing changed. Pass a corrected one with --model."
            f"\n{error}"
        ) from None


async def _checked_host(connection: Connection, source: str) -> Host:
    host = await host_for(connection, await resolve(connection, source))
    unfit = await connection.fetch(
        """SELECT CASE WHEN row_security_active(c.oid)
                   THEN format('row security can hide rows of %s from this login: use one with BYPASSRLS', name)
               WHEN NOT pg_has_role(c.relowner, 'USAGE')
                   THEN format('this login does not own %s: connect as the owner of the tables', name) END
           FROM unnest($1::text[]) name JOIN pg_class c ON c.oid = to_regclass(name)""",
        [table.sql for table in host.layouts],
    )
    if problems := [problem for (problem,) in unfit if problem]:
        raise ReconcilerError(f"{ascii(problems[0])[1:-1]}. Nothing changed.")
    return host


def _used_columns(model: Model) -> dict[Table, set[str]]:
    used: defaultdict[Table, set[str]] = defaultdict(set)
    for rule in model.rules:
        templates = [rule.at] if isinstance(rule, FilesRule) else [template for _, template in rule.where]
        used[rule.table] |= {field.column for template in templates for field in fields(template)}
        if isinstance(rule, RowsRule):
            guards = [*rule.unless, *rule.unless_mentioned]
            for column in (*guards, *([Column(rule.target, rule.key)] if guards and rule.key else [])):
                used[column.table].add(column.name)
            used[rule.target] |= {field.column for field, _ in rule.where}
    for table, tenant in model.tenants.items():
        if tenant and table in used:
            used[table].add(tenant.column)
    return used


async def _layout(connection: Connection, table: Table) -> Layout:
    (row,) = await connection.fetch((SQL / "model/layout.sql").read_text(), table.sql, table.descendants)
    types = dict(zip(row["columns"], row["types"], strict=True))
    return Layout(row["oid"], row["columns"], types, row["leaves"], json.loads(row["indexes"]))
