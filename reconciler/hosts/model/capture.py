"""The triggers that record deleted and changed rows in the application's own transaction.

They only append the texts that the model reads to the table `captures`. All else is the work of intake.py.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from reconciler.hosts.model import sql, tenants
from reconciler.hosts.model.rules import Rule
from reconciler.hosts.model.tables import Field, Table
from reconciler.schema.definitions import Trigger

# They are statement triggers with no WHEN clause and no column list, so the application can alter any column.
_EVENTS = {
    "delete": ("AFTER DELETE", "REFERENCING OLD TABLE AS old_rows "),
    "update": ("AFTER UPDATE", "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows "),
    "truncate": ("BEFORE TRUNCATE", ""),
}
_INSERT = "INSERT INTO captures (statement, provisional, page, rows, erases, source, cause, fields, cells)"

# It follows WITH, and needs the relation `cause`. A page has up to 1,000 rows, and fewer if they add up to 8 MB.
_APPEND = """
appended AS (
    {insert}
    SELECT (SELECT gen_random_uuid()), cause.provisional, p.page, p.rows, {erases}, {identity}, cause.name,
        {ids}, p.cells
    FROM cause, (
        SELECT r.page, count(*), ARRAY[{lists}] FROM (
            SELECT r.*, (sum(r.size) OVER (ROWS UNBOUNDED PRECEDING) - r.size) / 1000000 AS page
            FROM (SELECT r.*, greatest({size}, 1000) AS size FROM ({rows} OFFSET 0) r) r) r
        GROUP BY r.page) p (page, rows, cells))
SELECT true"""

# A full join cannot be planned as a nested loop, which a session's first statement of one row would choose for good.
_CHANGED_ROWS = """
SELECT * FROM (
    SELECT * FROM (SELECT row_number() OVER (), {applies}, {texts} FROM old_rows t) o (row, applies, {old})
    FULL JOIN (SELECT row_number() OVER (), {texts} FROM new_rows t) n (row, {new}) USING (row) OFFSET 0) r
WHERE r.applies AND ({changed})"""

# The first query only reads, so that its exception block needs no transaction id of its own. It fails if a column
# is gone. Each is named in both ways, since `t.count` could also call a function, and `found` could be a variable.
_FUNCTION = """
#variable_conflict use_column
DECLARE
    v_releases boolean;
    v_cells text[];
BEGIN
    IF TG_NARGS > 0 AND NOT is_part_of({identity}, TG_RELID) THEN
        RETURN NULL;
    END IF;{withdraw}
    IF TG_OP <> 'TRUNCATE' AND capture_cause() = 'chain' THEN
        PERFORM set_config('knowledge_lifecycle.chained', 'on', true);{heed_barriers}
    END IF;
    BEGIN
        IF TG_OP = 'DELETE' THEN
            v_cells := ARRAY(
                SELECT unnest({texts}) FROM old_rows t WHERE ({applies}) AND (true OR {columns} IS NULL) LIMIT {more});
            v_releases := v_cells <> '{{}}';
        ELSIF TG_OP = 'UPDATE' THEN
            -- The usual update, of one row that keeps what it owns, is the cheapest to recognize.
            IF ARRAY(SELECT {values} FROM old_rows t LIMIT 2) = ARRAY(SELECT {bare_values} FROM new_rows LIMIT 1) THEN
                RETURN NULL;
            END IF;
            -- EXCEPT would keep every row in memory, and a grouping spills to disk.
            v_releases := EXISTS (
                SELECT FROM (SELECT {values}, true FROM old_rows t UNION ALL SELECT {values}, false FROM new_rows t)
                    r (texts, is_old) GROUP BY r.texts HAVING bool_and(r.is_old))
                AND EXISTS (SELECT {columns} FROM old_rows t);
        END IF;
    EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
    END;
    IF v_releases IS NULL THEN
        EXECUTE capture_statement({identity}, TG_RELID, TG_OP, false);
    ELSIF NOT v_releases THEN
        RETURN NULL;
    ELSIF cardinality(v_cells) < {more} THEN
        {insert}
        VALUES (gen_random_uuid(), NULL, 0, 1, true, {identity}, capture_cause(), {ids}, ARRAY[{one_row}]::text[]);
    ELSIF TG_OP = 'DELETE' THEN
        WITH cause (name, provisional) AS (SELECT capture_cause(), NULL::uuid), {on_delete} INTO v_releases;
    ELSE
        WITH cause (name, provisional) AS (SELECT capture_cause(), NULL::uuid), {on_update} INTO v_releases;
    END IF;
    RETURN NULL;
END"""

_HEED_BARRIERS = """
        PERFORM require_no_barrier(ARRAY(
            SELECT DISTINCT {tenant}::text COLLATE "C" FROM old_rows t WHERE has_stops()));"""

# Reading `captures` could make a serializable transaction fail. Its rows are then captured twice, which does no harm.
_WITHDRAW_ROWS = """
    IF TG_OP <> 'TRUNCATE' AND current_setting('knowledge_lifecycle.provisional', true) = 'on'
        AND current_setting('transaction_isolation') <> 'serializable'
    THEN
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

    @property
    def name(self) -> str:
        return f"knowledge_lifecycle.capture_{sql.digest(self.table.identity)}"

    def inputs(self, *rules: Rule) -> list[Field]:
        """The columns and JSON keys that these rules read, or else all of the table's."""
        found = (field.bare for rule in rules or self.rules for field in rule.reads)
        return list(dict.fromkeys(found))

    def fields(self, *, mentions: bool) -> list[Field]:
        """What a capture holds. That of an update has no `mentions`, which change all the time and can be large."""
        columns = [*self.links, *(self.mentions if mentions else ()), *filter(None, [self.key])]
        tenant = [self.tenant.bare] if self.tenant else []
        return list(dict.fromkeys([*self.inputs(), *map(Field, columns), *tenant]))

    def rendered(self, text: Callable[[Field], str] = lambda field: sql.text_of(field, "t.")) -> str:
        """All that the rules render for a row."""
        return sql.array(value for rule in self.rules for value in rule.values(text))

    def on_delete(self) -> str:
        fields = self.fields(mentions=True)
        names = [f"o{number}" for number in range(len(fields))]
        texts = ", ".join(f"{sql.text_of(field, 't.')} AS {name}" for field, name in zip(fields, names, strict=True))
        rows = f"SELECT {texts} FROM old_rows t WHERE {self._applies(mentions=True)}"
        return self._append(rows, fields, names, erases=True)

    def on_update(self) -> str:
        fields = self.fields(mentions=False)
        old, new = ([f"{side}{number}" for number in range(len(fields))] for side in "on")
        changed = (f"o{n} IS DISTINCT FROM n{n}" for n, field in enumerate(fields) if field in self._watched)
        rows = _CHANGED_ROWS.format(
            applies=self._applies(mentions=False),
            texts=", ".join(sql.text_of(field, "t.") for field in fields),
            old=", ".join(old),
            new=", ".join(new),
            changed=" OR ".join(changed),
        )
        return self._append(rows, fields if self._watched else [], old + new, erases=False)

    def function(self) -> str:
        identity = sql.literal(self.table.identity)
        fields = self.fields(mentions=True)
        tenant = tenants.tenant(self.tenant, "t.")
        body = _FUNCTION.format(
            identity=identity,
            withdraw=_WITHDRAW_ROWS.format(identity=identity) if self.table.partitioned else "",
            heed_barriers=_HEED_BARRIERS.format(tenant=tenant) if self.tenant else "",
            texts=sql.array(sql.text_of(field, "t.") for field in fields),
            applies=self._applies(mentions=True),
            columns=sql.array(sql.text_of(field, row) for row in ("t.", "") for field in fields),
            more=len(fields) + 1,
            # With a constant, so that the array has a dimension.
            values=sql.array(["''", *(sql.text_of(field, "t.") for field in self._watched)]),
            bare_values=sql.array(["''", *(sql.text_of(field, "") for field in self._watched)]),
            insert=_INSERT,
            ids=self._ids(fields),
            one_row=", ".join(f"[v_cells[{number}]]" for number, _ in enumerate(fields, 1)),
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
    def _watched(self) -> list[Field]:
        return [*self.inputs(), *map(Field, self.links)]

    def _applies(self, *, mentions: bool) -> str:
        """Whether a rule reads anything of `t`, or it refers to a row."""
        owns = (" AND ".join(f"{sql.text_of(each, 't.')} <> ''" for each in self.inputs(rule)) for rule in self.rules)
        columns = (*self.links, *(self.mentions if mentions else ()))
        return " OR ".join([*owns, *(f"t.{sql.identifier(name)} IS NOT NULL" for name in columns)]) or "false"

    def _ids(self, fields: Sequence[Field]) -> str:
        """With their roles, so that a row keeps its key and its tenant if the model changes before it is taken in."""
        roles = {"key": self.key and Field(self.key), "tenant": self.tenant and self.tenant.bare}
        names = ([sql.field_id(self.table, each), *(role for role in roles if roles[role] == each)] for each in fields)
        return sql.array(f"'{' '.join(each)}'" for each in names)

    def _append(self, rows: str, fields: Sequence[Field], names: Sequence[str], *, erases: bool) -> str:
        if not fields:
            return "nothing AS (SELECT) SELECT true"
        return _APPEND.format(
            insert=_INSERT,
            erases=erases,
            identity=sql.literal(self.table.identity),
            ids=self._ids(fields),
            lists=", ".join(f"array_agg(r.{name})" for name in names),
            size=" + ".join(f"coalesce(octet_length(r.{name}), 0) / 8" for name in names),
            rows=rows,
        )
