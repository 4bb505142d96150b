"""The triggers that record deleted and changed rows in the application's own transaction.

They only append the texts that the model reads to the table `captures`. All else is the work of intake.py.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from reconciler.hosts.model import conditions, sql, tenants
from reconciler.hosts.model.conditions import captured_text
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
{name} AS (
    {insert}
    SELECT (SELECT gen_random_uuid()), cause.provisional, p.page, p.rows, {erases}, {identity}, cause.name,
        {ids}, p.cells
    FROM cause, (
        SELECT r.page, count(*), ARRAY[{lists}] FROM (
            SELECT r.*, (sum(r.size) OVER (ROWS UNBOUNDED PRECEDING) - r.size) / 1000000 AS page
            FROM (SELECT r.*, greatest({size}, 1000) AS size FROM ({rows} OFFSET 0) r) r) r
        GROUP BY r.page) p (page, rows, cells))"""

# A full join cannot be planned as a nested loop, which a session's first statement of one row would choose for good.
_PAIRS = """(
    SELECT * FROM (SELECT row_number() OVER (), {applies}, {texts} FROM old_rows t) o (row, applies, {old})
    FULL JOIN (SELECT row_number() OVER (), {texts} FROM new_rows t) n (row, {new}) USING (row) OFFSET 0) r"""

# The update that makes a row count as deleted is captured as its delete. So is a value that such a row is given, as
# when its file moves to a folder for deleted ones.
_SOFT_DELETES = """
SELECT v.* FROM {pairs}, LATERAL (
    SELECT {old} WHERE r.applies AND {was_live} UNION ALL SELECT {new} WHERE {has_new_values}) v ({names})
WHERE NOT {is_live} AND {any_deleted}"""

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
                    r (texts, is_old) GROUP BY r.texts HAVING bool_and(r.is_old)){or_deletes};
            v_releases := v_releases AND EXISTS (SELECT {columns} FROM old_rows t);
        END IF;
    EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
        v_releases := NULL;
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

    def tested(self) -> list[Field]:
        """What its conditions read."""
        terms = (*(term for rule in self.rules for term in rule.when), *self.table.deleted_when)
        return list(dict.fromkeys(term.field for term in terms))

    def fields(self, *, mentions: bool) -> list[Field]:
        """What a capture holds. That of an update has no `mentions`, which change all the time and can be large."""
        columns = [*self.links, *(self.mentions if mentions else ()), *filter(None, [self.key])]
        tenant = [self.tenant.bare] if self.tenant else []
        return list(dict.fromkeys([*self.inputs(), *map(Field, columns), *tenant, *self.tested()]))

    def rendered(self, text: Callable[[Field], str] = lambda field: sql.text_of(field, "t.")) -> str:
        """All that the rules render for a row."""
        return sql.array(value for rule in self.rules for value in rule.values(text))

    def on_delete(self) -> str:
        fields = self.fields(mentions=True)
        names = [f"o{number}" for number in range(len(fields))]
        texts = ", ".join(f"{captured_text(field, 't.')} AS {name}" for field, name in zip(fields, names, strict=True))
        rows = f"SELECT {texts} FROM old_rows t WHERE {self._applies(mentions=True)}"
        return f"{self._append(rows, fields, names, erases=True)} SELECT true"

    def on_update(self) -> str:
        appended = [self._changes(), self._soft_deletes()] if self.table.deleted_when else [self._changes()]
        return f"{', '.join(appended)} SELECT true"

    def _changes(self) -> str:
        pairs, old, new = self._pairs(mentions=False)
        rows = f"SELECT * FROM {pairs} WHERE r.applies AND ({self._differ(self._watched, old, new)})"
        if self.table.deleted_when:
            was_live, is_live = (conditions.live_by(self.table, side.__getitem__) for side in (old, new))
            rows += f" AND ({is_live} OR NOT {was_live})"
        return self._append(rows, list(old) if self._watched else [], [*old.values(), *new.values()], erases=False)

    def _soft_deletes(self) -> str:
        pairs, old, new = self._pairs(mentions=True)
        # An application may clear the tenant as it deletes, and a hold must still cover the row.
        given = (
            old[each] if each == self._roles["tenant"] and each not in self.inputs() else new[each] for each in old
        )
        rows = _SOFT_DELETES.format(
            pairs=pairs,
            old=", ".join(old.values()),
            new=", ".join(given),
            names=", ".join(old.values()),
            was_live=conditions.live_by(self.table, old.__getitem__),
            is_live=conditions.live_by(self.table, new.__getitem__),
            has_new_values=self._differ(self.inputs(), old, new),
            any_deleted=self._any_deleted,
        )
        return self._append(rows, list(old), list(old.values()), erases=True)

    def _pairs(self, *, mentions: bool) -> tuple[str, dict[Field, str], dict[Field, str]]:
        """Each row of an update, and the names of its old texts and of its new ones."""
        fields = self.fields(mentions=mentions)
        old, new = ({field: f"{side}{number}" for number, field in enumerate(fields)} for side in "on")
        pairs = _PAIRS.format(
            applies=self._applies(mentions=mentions),
            texts=", ".join(captured_text(field, "t.") for field in fields),
            old=", ".join(old.values()),
            new=", ".join(new.values()),
        )
        return pairs, old, new

    def _differ(self, fields: Sequence[Field], old: dict[Field, str], new: dict[Field, str]) -> str:
        """Whether one of the fields has changed, or the row was live and has begun or ceased to meet a `when`."""
        was_live = conditions.live_by(self.table, old.__getitem__)
        verdicts = (
            f"{was_live} AND {rule.applies_by(old.__getitem__)} <> {rule.applies_by(new.__getitem__)}"
            for rule in self.rules
            if rule.when
        )
        return " OR ".join([*(f"{old[each]} IS DISTINCT FROM {new[each]}" for each in fields), *verdicts]) or "false"

    @property
    def _any_deleted(self) -> str:
        return f"EXISTS (SELECT FROM new_rows t WHERE NOT {conditions.live(self.table)})"

    def _state(self, row: str) -> str:
        """All that an update must keep in order to release nothing. The constant gives the array a dimension."""
        tested = filter(None, dict.fromkeys([*(rule.when for rule in self.rules), self.table.deleted_when]))
        verdicts = (f"{conditions.met(self.table, each, row)}::text" for each in tested)
        return sql.array(["''", *(sql.text_of(field, row) for field in self._watched), *verdicts])

    @property
    def _roles(self) -> dict[str, Field | None]:
        return {
            "key": Field(self.key) if self.key else None,
            "tenant": self.tenant and self.tenant.bare,
        }

    @property
    def _heeds_updates(self) -> bool:
        return bool(self.rules or self.links or (self.mentions and self.table.deleted_when))

    def function(self) -> str:
        identity = sql.literal(self.table.identity)
        fields = self.fields(mentions=True)
        tenant = tenants.tenant(self.tenant, "t.")
        body = _FUNCTION.format(
            identity=identity,
            withdraw=_WITHDRAW_ROWS.format(identity=identity) if self.table.partitioned else "",
            heed_barriers=_HEED_BARRIERS.format(tenant=tenant) if self.tenant else "",
            texts=sql.array(captured_text(field, "t.") for field in fields),
            applies=self._applies(mentions=True),
            columns=sql.array(captured_text(field, row) for row in ("t.", "") for field in fields),
            more=len(fields) + 1,
            values=self._state("t."),
            bare_values=self._state(""),
            # Another row of the statement may be left in the state that a deleted one had.
            or_deletes=f" OR {self._any_deleted}" if self.table.deleted_when else "",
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
            event = "AFTER DELETE OR UPDATE" if self._heeds_updates else "AFTER DELETE"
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
            "update": self._heeds_updates or self.tenant,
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
        roles = self._roles
        names = ([sql.field_id(self.table, each), *(role for role in roles if roles[role] == each)] for each in fields)
        return sql.array(f"'{' '.join(each)}'" for each in names)

    def _append(self, rows: str, fields: Sequence[Field], names: Sequence[str], *, erases: bool) -> str:
        relation = "deleted" if erases else "changed"
        if not fields:
            return f"{relation} AS (SELECT)"
        return _APPEND.format(
            name=relation,
            insert=_INSERT,
            erases=erases,
            identity=sql.literal(self.table.identity),
            ids=self._ids(fields),
            lists=", ".join(f"array_agg(r.{name})" for name in names),
            # A list weighs more, since each few bytes of it become an item.
            size=" + ".join(
                f"least(coalesce(octet_length(r.{name}), 0), 1000000) * 4"
                if field.is_list
                else f"coalesce(octet_length(r.{name}), 0) / 8"
                for name, field in zip(names, cycle(fields))
            ),
            rows=rows,
        )
