"""The triggers that record what a deleted or changed row owned, in the application's own transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reconciler.database.definitions import Trigger
from reconciler.model import sql, statements
from reconciler.model.rules import Field, Rule, Table

# They are statement triggers with no WHEN clause and no column list, so the application can alter any column.
_EVENTS = {
    "delete": ("AFTER DELETE", "REFERENCING OLD TABLE AS old_rows "),
    "update": ("AFTER UPDATE", "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows "),
    "truncate": ("BEFORE TRUNCATE", ""),
}

# It follows WITH, and needs the relations `old_rows` and `cause`.
_RECORD = """
seed AS MATERIALIZED (
    SELECT gen_random_uuid()::text AS text, cause.name = 'truncate' OR items_need_keys() AS keyed FROM cause
), released AS MATERIALIZED ({released}
), items AS (
    INSERT INTO captured_items (event, number, rule, rendered, key, subject)
    SELECT md5(seed.text || r.tenant)::uuid, r.row * {rules} + r.place, r.rule, r.rendered,
        CASE WHEN seed.keyed THEN item_key(r.claim, r.rendered) END, r.subject
    FROM seed, released r)
INSERT INTO cleanup_events (
    id, organization_id, source, rows, items, erases, cause, needs_approval, status, safe_reason_code, next_retry_at)
SELECT CASE cause.name WHEN 'chain' THEN note_chained(e.id) ELSE e.id END,
    r.tenant, {source}, r.rows, r.items, {erases}, cause.name, cause.name = 'truncate',
    CASE cause.name WHEN 'truncate' THEN 'retry_scheduled' ELSE 'pending' END,
    CASE cause.name WHEN 'truncate' THEN 'awaiting_approval' END,
    CASE cause.name WHEN 'truncate' THEN timestamptz 'infinity' END
FROM seed, cause, (
    SELECT r.tenant, count(DISTINCT r.row), count(*) FROM released r GROUP BY r.tenant) r (tenant, rows, items),
    LATERAL (SELECT md5(seed.text || r.tenant)::uuid) e (id)"""

# The first query only reads, so that its exception block needs no transaction id of its own. It fails if a column
# is gone. Each is named in both ways, since `t.count` could also call a function, and `found` could be a variable.
_FUNCTION = """
#variable_conflict use_column
DECLARE
    v_releases boolean;
BEGIN
    BEGIN
        IF TG_OP = 'DELETE' THEN
            v_releases := EXISTS (SELECT {columns} FROM old_rows t WHERE {applies});
        ELSIF TG_OP = 'UPDATE' THEN
            -- The usual update, of one row that keeps what it owns, is the cheapest to recognize.
            IF ARRAY(SELECT {values} FROM old_rows t LIMIT 2) = ARRAY(SELECT {bare_values} FROM new_rows LIMIT 1) THEN
                RETURN NULL;
            END IF;
            v_releases := EXISTS (SELECT {values} FROM old_rows t EXCEPT SELECT {values} FROM new_rows t)
                AND EXISTS (SELECT {columns} FROM old_rows t);
        END IF;
    EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    END;
    IF v_releases IS NULL THEN
        EXECUTE capture_statement({source}, TG_RELID, TG_OP);
    ELSIF v_releases AND TG_OP = 'DELETE' THEN
        WITH cause AS (SELECT capture_cause() AS name), {on_delete};
    ELSIF v_releases THEN
        WITH cause AS (SELECT capture_cause() AS name), {on_update};
    END IF;
    RETURN NULL;
END"""


@dataclass(frozen=True)
class Capture:
    table: Table
    tenant: Field | None
    rules: Sequence[Rule]
    # The column by which proofs find a row.
    key: str | None = None

    def on_delete(self) -> str:
        return self._record(self._items("old_rows"), erases=True)

    def on_update(self) -> str:
        """A value is released if no row that the statement wrote still renders it."""
        return self._record(
            f"""SELECT * FROM (
                SELECT i.*, bool_and(i.was) OVER (PARTITION BY i.place, i.rendered) AS lost FROM (
                    SELECT *, true AS was FROM ({self._items("old_rows")}) i
                    UNION ALL SELECT *, false FROM ({self._items("new_rows")}) i) i) i WHERE i.lost""",
            erases=False,
        )

    def rendered(self, row: str = "t.") -> str:
        """All that the rules render for a row."""
        return sql.array(value for rule in self.rules for value in statements.captured_values(rule, row))

    def function(self) -> str:
        values = [statements.captured_values(rule, "t.") for rule in self.rules]
        body = _FUNCTION.format(
            columns=sql.array(
                value
                for row in ("t.", "")
                for rule in self.rules
                for value in (
                    statements.tenant(self.tenant, row),
                    self._key(row),
                    *statements.captured_values(rule, row),
                )
            ),
            applies=" OR ".join(f"num_nulls({', '.join(each)}) = 0" for each in values),
            values=self.rendered(),
            bare_values=self.rendered(""),
            source=sql.literal(self.table.sql),
            on_delete=self.on_delete(),
            on_update=self.on_update(),
        )
        # Its plans are made for the first statement of a session, whose size says nothing about the next.
        return f"""CREATE OR REPLACE FUNCTION {self._name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
            SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET jit = off AS {sql.literal(body)}"""

    def triggers(self) -> Iterator[Trigger]:
        for table in (self.table.sql, *self.table.descendants):
            for name, (event, referencing) in _EVENTS.items():
                action = f"{referencing}FOR EACH STATEMENT EXECUTE FUNCTION {self._name}()"
                yield Trigger(f"reconciler_capture_{name}", table, event, action, always=True)

    @property
    def _name(self) -> str:
        return f"knowledge_lifecycle.capture_{sql.digest(self.table.sql)}"

    def _key(self, row: str) -> str:
        return sql.text_of(Field(self.key), row) if self.key else "NULL::text"

    def _items(self, rows: str) -> str:
        values = ", ".join(sql.array(statements.captured_values(rule, "t.")) for rule in self.rules)
        names = ", ".join(f"v{place}" for place in range(len(self.rules)))
        rules = ", ".join(
            f"({place}, '{statements.rule_id(rule)}', nullif('{statements.claim(rule) or ''}', ''), r.v{place})"
            for place, rule in enumerate(self.rules)
        )
        return f"""SELECT r.tenant, r.row, r.subject, i.* FROM (
                SELECT {statements.tenant(self.tenant, "t.")}::text, row_number() OVER (),
                    row_subject({sql.literal(self.table.sql)}, {self._key("t.")}, {self.rendered()}), {values}
                FROM {rows} t
            ) r (tenant, row, subject, {names}), LATERAL (VALUES {rules}) i (place, rule, claim, rendered)
            WHERE array_position(i.rendered, NULL) IS NULL"""

    def _record(self, released: str, *, erases: bool) -> str:
        return _RECORD.format(
            released=released, rules=len(self.rules), source=sql.literal(self.table.sql), erases=erases
        )


def guard_triggers(table: Table) -> Iterator[Trigger]:
    """For a table that `unless` or `unless_mentioned` names."""
    action = f"FOR EACH STATEMENT EXECUTE FUNCTION knowledge_lifecycle.note_truncate({sql.literal(table.sql)})"
    for each in (table.sql, *table.descendants):
        yield Trigger("reconciler_note_truncate", each, "BEFORE TRUNCATE", action, always=True)
