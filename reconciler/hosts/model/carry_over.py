"""Brings what is stored from the installed model over to a new one: pending deletes, remembered rows and tenants."""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from reconciler.hosts.model import remembered
from reconciler.hosts.model.edits import Edit
from reconciler.hosts.model.rules.rule import RuleRow
from reconciler.hosts.model.tables import Table
from reconciler.postgres.connection import Connection
from reconciler.reasons import NOT_CONFIGURED
from reconciler.schema.ddl import Say, between_host_writes

# Our functions name each other without their schema.
_PATH = "SET LOCAL search_path = pg_catalog, knowledge_lifecycle, pg_temp"
_EVENTS_AT_ONCE = 1000
_EDITED = "rule IN (SELECT rule FROM knowledge_lifecycle.model_edits WHERE rule <> successor) AND only_keeps IS NULL"
_STOPPED = "only_keeps = 'edited'"
_DROPPED = "rule NOT IN (SELECT id FROM knowledge_lifecycle.model_rules) AND only_keeps IS NULL"


async def replace_rows(connection: Connection, name: str, rows: Sequence[Mapping[str, object]]) -> None:
    table = f"knowledge_lifecycle.{name}"
    await connection.execute(f"DELETE FROM {table}")
    await connection.execute(
        f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1)", json.dumps(rows)
    )


async def begin(
    connection: Connection, revision: str, rules: Sequence[RuleRow], edits: Sequence[Edit], tables: Collection[Table]
) -> None:
    """While the installed model is still stored, in the transaction that replaces it. settle() must follow."""
    await connection.execute(_PATH)
    changed = await connection.fetchval("SELECT revision FROM declared_model") != revision
    # What was deleted under the installed model must not be read by a rule that is new.
    while changed and await connection.fetchval("SELECT take_in()"):
        pass
    # An index holds what was computed from an enum's former label.
    await connection.execute(
        """UPDATE installed_definitions d SET stale = true FROM unnest($1::text[], $2::text[]) new (identity, part)
           WHERE d.kind = 'index' AND d.relation = new.part AND new.identity IN (
               SELECT b.identity FROM broken_assumptions() b WHERE b.fact ^@ 'had the label')""",
        *zip(*((table.identity, part) for table in tables for part in (table.sql, *table.descendants)), strict=True),
    )
    await connection.execute(
        """UPDATE cleanup_events e SET source = new.name
           FROM model_tables t JOIN unnest($1::text[], $2::text[]) new (identity, name) USING (identity)
           WHERE t.name <> new.name AND e.source = t.name AND NOT is_receipt(e)""",
        *zip(*((table.identity, table.sql) for table in tables), strict=True),
    )
    keepers = remembered.staying_keepers(rules, edits)
    if changed:
        await replace_rows(connection, "model_edits", [edit._asdict() for edit in edits])
        for edit in edits:
            # What is remembered has no fields by which a new condition could be judged.
            if edit.rule != edit.successor and not edit.deleter:
                await remembered.follow(connection, edit, rules, keepers)
    await remembered.forget_what_leaving_rules_kept(connection, [rule.id for rule in rules], keepers)


async def settle(connection: Connection) -> None:
    """Once the new model is stored, in the same transaction."""
    await connection.execute(
        """UPDATE model_tables t SET assumed = (
                SELECT jsonb_object_agg(f.fact, f.width)
                FROM catalog_facts(to_regclass(t.name), t.columns, t.indexed) f);
            -- An answer is only good for the lists that were scanned.
            DELETE FROM mention_questions;
            DELETE FROM derived_removals WHERE rule NOT IN (SELECT id FROM model_rules);
            SELECT respell_stops();
            SET LOCAL search_path = public"""
    )


async def finish(connection: Connection, say: Say) -> None:
    """In short transactions, which the application never waits for. Cleanup is stopped until the last of them."""

    async def run(statement: str, *arguments: object) -> None:
        await connection.execute(_PATH)
        await connection.execute(statement, *arguments)

    if await connection.fetchval(
        "SELECT carried_over IS DISTINCT FROM revision FROM knowledge_lifecycle.declared_model"
    ):
        edited, stopped = await _count_items(connection, _EDITED), await _count_items(connection, _STOPPED)
        events = await connection.fetchval(
            """SELECT ARRAY(
                   SELECT id FROM knowledge_lifecycle.cleanup_events WHERE status NOT IN ('succeeded', 'cancelled'))"""
        )
        for start in range(0, len(events), _EVENTS_AT_ONCE):
            refresh = "SELECT host_refresh(ARRAY(SELECT id FROM cleanup_events WHERE id = ANY ($1) FOR UPDATE))"
            await between_host_writes(connection, say, partial(run, refresh, events[start : start + _EVENTS_AT_ONCE]))
        stopped = await _count_items(connection, _STOPPED) - stopped
        edited -= await _count_items(connection, _EDITED) + stopped
        if stopped > 0:
            say(
                f"Pending items that no longer delete, because of a new `when` or `owns = false`: {stopped:,}. "
                "That includes those for which the condition's columns were not recorded."
            )
        if edited > 0:
            say(f"Pending items that now follow an edited rule: {edited:,}.")
        if dropped := await _count_items(connection, _DROPPED):
            say(
                f"Pending items that are dropped, because their rule has left the model: {dropped:,}. "
                "An edited rule has left too if it reads a column that was not recorded. "
                "Nothing is removed for them, unless the rule is back before their grace period ends."
            )
        if forgotten := await connection.fetchval("SELECT forgotten FROM knowledge_lifecycle.declared_model"):
            say(
                "Remembered entries that are dropped, because their rule or one that may keep them has "
                f"left the model or changed: {forgotten:,}. What they name stays until its last row goes, or a sweep."
            )
        done = """SELECT respell_records(); UPDATE declared_model SET carried_over = revision, forgotten = 0;
                  SELECT unpark(NULL)"""
        await between_host_writes(connection, say, partial(run, done))
    # A rule may name another store now.
    await between_host_writes(connection, say, partial(run, "SELECT wake($1, 2147483647)", NOT_CONFIGURED))
    await between_host_writes(connection, say, partial(run, "SELECT keep_no_tenant_statistics()"))


async def _count_items(connection: Connection, condition: str) -> int:
    return int(await connection.fetchval(f"SELECT count(*) FROM knowledge_lifecycle.captured_items WHERE {condition}"))
