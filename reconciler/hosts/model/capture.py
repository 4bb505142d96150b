"""The triggers that record what a deleted or changed row owned, in the application's own transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from reconciler.hosts.model import comparisons, sql, statements
from reconciler.hosts.model.rules import Column, Field, RowsRule, Rule, Table, fields_of
from reconciler.schema.definitions import Trigger

# They are statement triggers with no WHEN clause and no column list, so the application can alter any column.
_EVENTS = {
    "delete": ("AFTER DELETE", "REFERENCING OLD TABLE AS old_rows "),
    "update": ("AFTER UPDATE", "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows "),
    "truncate": ("BEFORE TRUNCATE", ""),
}
# An item holds no longer value for the sake of a later edit.
_FIELD_BYTES = 8192

# This and the next follow WITH, and need the relations `old_rows` and `cause`.
_RECORD_ITEMS = """
seed AS MATERIALIZED (SELECT gen_random_uuid()::text AS text), released AS MATERIALIZED ({released}
), items AS (
    INSERT INTO captured_items (event, number, rule, rendered, key, subject, fields)
    SELECT md5(seed.text || r.tenant)::uuid, r.row * {rules} + r.place, r.rule, r.rendered,
        item_key(r.claim, r.rendered), r.subject, r.fields
    FROM seed, released r
), events AS (
    INSERT INTO cleanup_events (
        id, organization_id, source, rows, items, erases, early, revision, cause, provisional,
        needs_approval, status, safe_reason_code, next_retry_at)
    SELECT CASE cause.name WHEN 'chain' THEN note_chained(e.id) ELSE e.id END,
        r.tenant, {source}, r.rows, r.items, {erases}, {early}, '{revision}', cause.name, cause.provisional,
        cause.name = 'truncate',
        CASE cause.name WHEN 'truncate' THEN 'retry_scheduled' ELSE 'pending' END,
        CASE cause.name WHEN 'truncate' THEN 'awaiting_approval' END,
        CASE cause.name WHEN 'truncate' THEN timestamptz 'infinity' END
    FROM seed, cause, (
        SELECT r.tenant, count(DISTINCT r.row), count(*) FROM released r GROUP BY r.tenant) r (tenant, rows, items),
        LATERAL (SELECT md5(seed.text || r.tenant)::uuid) e (id))"""

# After a TRUNCATE, the rules that heed this table wait as a whole.
_RECORD_LOSSES = """
losses AS (
    INSERT INTO lost_references (tenant, place, key, text)
    SELECT l.* FROM ({lost}) l WHERE (SELECT cause.name <> 'truncate' AND notes_lost_references() FROM cause))"""

# The first query only reads, so that its exception block needs no transaction id of its own. It fails if a column
# is gone. Each is named in both ways, since `t.count` could also call a function, and `found` could be a variable.
_FUNCTION = """
#variable_conflict use_column
DECLARE
    v_releases boolean;
BEGIN
    IF TG_NARGS > 0 AND NOT is_part_of({identity}, TG_RELID) THEN
        RETURN NULL;
    END IF;{before}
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
        EXECUTE capture_statement({identity}, TG_RELID, TG_OP, false);
    ELSIF v_releases AND TG_OP = 'DELETE' THEN
        WITH cause (name, provisional) AS (SELECT capture_cause(), NULL::uuid), {on_delete} INTO v_releases;
    ELSIF v_releases THEN
        WITH cause (name, provisional) AS (SELECT capture_cause(), NULL::uuid), {on_update} INTO v_releases;
    END IF;
    RETURN NULL;
END"""

_HEED_BARRIERS = """
    IF TG_OP <> 'TRUNCATE' AND capture_cause() = 'chain' THEN
        PERFORM require_no_barrier(ARRAY(SELECT DISTINCT {tenant} FROM old_rows t WHERE has_stops()));
    END IF;"""

_WITHDRAW_ROWS = """
    IF TG_OP <> 'TRUNCATE' AND current_setting('knowledge_lifecycle.provisional', true) = 'on' THEN
        EXECUTE withdrawal_statement({identity}, TG_RELID);
    END IF;"""


@dataclass(frozen=True)
class Capture:
    table: Table
    tenant: Field | None
    rules: Sequence[Rule]
    # The column by which proofs find a row.
    key: str | None
    # Its columns under some rule's `unless`, and under `unless_mentioned`.
    links: Sequence[str]
    mentions: Sequence[str]
    revision: str = ""

    @property
    def name(self) -> str:
        return f"knowledge_lifecycle.capture_{sql.digest(self.table.identity)}"

    def on_delete(self) -> str:
        lost = [self._links("old_rows"), *map(self._mentions, self.mentions)]
        return self._record(self._items("old_rows"), " UNION ALL ".join(filter(None, lost)), erases=True)

    def on_update(self) -> str:
        """A value is released if no row that the statement wrote has an equal one, or holds it in a list."""
        released = f"""SELECT * FROM (
                SELECT i.*, bool_and(i.was) OVER (PARTITION BY i.place, i.spelling) AS lost FROM (
                    SELECT *, true AS was FROM ({self._items("old_rows", for_update=True)}) i
                    UNION ALL SELECT *, false FROM ({self._items("new_rows", for_update=True)}) i) i) i
            WHERE i.lost AND NOT EXISTS (
                SELECT FROM unnest(i.inputs) input WHERE input IN (
                    SELECT f.key || leaf FROM new_rows t, jsonb_each_text({self._fields()}) f,
                        unnest(CASE WHEN f.value ~ '^[[:space:]]*[[{{]' THEN json_leaves(f.value) END) leaf))"""
        lost = f"{self._links('old_rows')} EXCEPT {self._links('new_rows')}" if self.links else ""
        return self._record(released, lost, erases=False)

    def rendered(self) -> str:
        """All that the rules render for the row `t`."""
        return sql.array(value for rule in self.rules for value in statements.captured_values(rule, "t."))

    def function(self) -> str:
        identity = sql.literal(self.table.identity)
        watched = [*self._inputs(), *map(Field, self.links)]
        kept = [*watched, *map(Field, self.mentions)]
        used = [*kept, *filter(None, (self.tenant, Field(self.key) if self.key else None))]
        applies = [f"num_nulls({', '.join(statements.captured_values(rule, 't.'))}) = 0" for rule in self.rules]
        before = _WITHDRAW_ROWS.format(identity=identity) if self.table.partitioned else ""
        body = _FUNCTION.format(
            identity=identity,
            before=before + (_HEED_BARRIERS.format(tenant=self._tenant) if self.tenant else ""),
            columns=sql.array(sql.text_of(field, row) for row in ("t.", "") for field in used),
            applies="true" if self.links or self.mentions else " OR ".join(applies) or "false",
            # With a constant, so that the array has a dimension.
            values=sql.array(["''", *(sql.text_of(field, "t.") for field in watched)]),
            bare_values=sql.array(["''", *(sql.text_of(field, "") for field in watched)]),
            on_delete=self.on_delete(),
            on_update=self.on_update(),
        )
        # Its plans are made for the first statement of a session, whose size says nothing about the next.
        return f"""CREATE OR REPLACE FUNCTION {self.name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
            SET search_path = pg_catalog, knowledge_lifecycle, pg_temp SET jit = off AS {sql.literal(body)}"""

    def triggers(self) -> Iterator[Trigger]:
        yield from self._statement_triggers(part=False)
        for part in self.table.descendants:
            yield from (replace(trigger, table=part) for trigger in self.part_triggers())
        if self.table.partitioned and (self.rules or self.links or self.mentions or self.tenant):
            event = "AFTER DELETE OR UPDATE" if self.rules or self.links else "AFTER DELETE"
            action = (
                f"FOR EACH ROW EXECUTE FUNCTION knowledge_lifecycle.capture_row({sql.literal(self.table.identity)})"
            )
            yield Trigger("reconciler_capture_row", self.table.sql, event, action, always=True, by_row=True)

    def part_triggers(self) -> list[Trigger]:
        """Those of each partition or child. Their last argument makes them ask whether it still is one."""
        return list(self._statement_triggers(part=True))

    def _statement_triggers(self, *, part: bool) -> Iterator[Trigger]:
        last = ["'part'"] if part else []
        wanted = {
            "delete": self.rules or self.links or self.mentions or self.tenant,
            "update": self.rules or self.links or self.tenant,
            "truncate": self.rules,
        }
        for name, (event, referencing) in _EVENTS.items():
            if wanted[name]:
                action = f"{referencing}FOR EACH STATEMENT EXECUTE FUNCTION {self.name}({''.join(last)})"
                yield Trigger(f"reconciler_capture_{name}", self.table.sql, event, action, always=True)
        if self.links or self.mentions:
            arguments = ", ".join([sql.literal(self.table.identity), *last])
            action = f"FOR EACH STATEMENT EXECUTE FUNCTION knowledge_lifecycle.note_truncate({arguments})"
            yield Trigger("reconciler_note_truncate", self.table.sql, "BEFORE TRUNCATE", action, always=True)

    @property
    def _tenant(self) -> str:
        return f'{statements.tenant(self.tenant, "t.")}::text COLLATE "C"'

    def _inputs(self, *rules: Rule) -> list[Field]:
        """The columns and JSON keys that these rules read, or else all of the table's."""
        found = (field._replace(basename=False) for rule in rules or self.rules for field in fields_of(rule))
        return list(dict.fromkeys(found))

    def _fields(self) -> str:
        names = (f"'{statements.field_id(self.table, field)}'" for field in self._inputs())
        texts = (sql.text_of(field, "t.") for field in self._inputs())
        short = (f"CASE WHEN octet_length({text}) <= {_FIELD_BYTES} THEN {text} END" for text in texts)
        return f"jsonb_object({sql.array(names)}, {sql.array(short)})"

    def _items(self, rows: str, *, for_update: bool = False) -> str:
        """One row for each of the rows and each rule that applies to it."""
        columns = ["rendered", "spelling", "inputs"] if for_update else ["rendered"]
        per_rule = [self._arrays(rule)[: len(columns)] for rule in self.rules]
        arrays = ", ".join(f"{array} AS v{n}_{m}" for n, each in enumerate(per_rule) for m, array in enumerate(each))
        rules = ", ".join(
            f"({n}, '{statements.rule_id(rule)}', nullif('{statements.claim(rule) or ''}', ''), "
            f"{', '.join(f'r.v{n}_{m}' for m in range(len(columns)))})"
            for n, rule in enumerate(self.rules)
        )
        key = sql.text_of(Field(self.key), "t.") if self.key else "NULL::text"
        return f"""SELECT r.tenant, r.row, r.subject, r.fields, i.* FROM (
                SELECT {self._tenant} AS tenant, row_number() OVER () AS row, {self._fields()} AS fields,
                    row_subject({sql.literal(self.table.identity)}, {key}, {self.rendered()}) AS subject, {arrays}
                FROM {rows} t
            ) r, LATERAL (VALUES {rules}) i (place, rule, claim, {", ".join(columns)})
            WHERE array_position(i.rendered, NULL) IS NULL"""

    def _arrays(self, rule: Rule) -> list[str]:
        """What the rule renders, the spelling that equal values share, and what it reads."""

        def spelling(field: Field) -> str:
            text = sql.text_of(field, "t.")
            folded = comparisons.is_folded(self.table, field)
            return text if folded else comparisons.of(self.table, field).spelling(f"nullif({text}, '')")

        inputs = (
            f"'{statements.field_id(self.table, each)}' || {sql.text_of(each, 't.')}" for each in self._inputs(rule)
        )
        return [
            sql.array(each)
            for each in (statements.captured_values(rule, "t."), statements.values_from(rule, spelling), inputs)
        ]

    def _links(self, rows: str) -> str:
        if not self.links:
            return ""
        links = ", ".join(f"('{self._place(name)}', {sql.text_of(Field(name), 't.')})" for name in self.links)
        return f"""SELECT {self._tenant}, l.place, link_key(l.place, l.value), NULL::text COLLATE "C"
            FROM {rows} t, LATERAL (VALUES {links}) l (place, value) WHERE l.value IS NOT NULL"""

    def _mentions(self, column: str) -> str:
        return f"""SELECT {self._tenant}, '{self._place(column)}', NULL::uuid, {sql.text_of(Field(column), "t.")}
            FROM old_rows t WHERE t.{sql.identifier(column)} IS NOT NULL"""

    def _place(self, column: str) -> str:
        return statements.place_id(Column(self.table, column))

    def _record(self, released: str, lost: str, *, erases: bool) -> str:
        items = _RECORD_ITEMS.format(
            released=released,
            rules=len(self.rules),
            source=sql.literal(self.table.sql),
            erases=erases,
            early=any(isinstance(rule, RowsRule) and rule.derived for rule in self.rules),
            revision=self.revision,
        )
        parts = [*([items] if self.rules else []), *([_RECORD_LOSSES.format(lost=lost)] if lost else [])]
        return f"{', '.join(parts or ['nothing AS (SELECT)'])} SELECT true"
