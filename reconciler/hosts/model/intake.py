"""The queries that turn a table's captures into items and lost references, in the daemon's time.

They read `old_rows` and `new_rows`, which have a row's `statement`, its `capture`, its `row` in that, and a text for
each field, for the key and for the tenant.
"""

from dataclasses import dataclass

from reconciler.hosts.model import comparisons, conditions, sql
from reconciler.hosts.model.capture import Capture
from reconciler.hosts.model.rules import Rule
from reconciler.hosts.model.tables import Column, Field, list_in

# An item holds no longer value for the sake of a later edit.
_FIELD_BYTES = 8192


@dataclass(frozen=True)
class Intake:
    capture: Capture

    def stored(self) -> dict[str, object]:
        """The column `intake` of knowledge_lifecycle.model_tables."""
        capture = self.capture
        lost = filter(None, [self._links("old_rows"), *map(self._mentions, capture.mentions)])
        unlinked = f"{self._links('old_rows')} EXCEPT {self._links('new_rows')}" if capture.links else None
        return {
            "fields": [*map(self._id, capture.fields(mentions=True)), "key", "tenant"],
            "items": {"delete": self._items("old_rows"), "update": self._released()} if capture.rules else {},
            "losses": {"delete": " UNION ALL ".join(lost) or None, "update": unlinked},
            "lists": [self._id(listed) for rule in capture.rules if (listed := list_in(rule.reads))],
        }

    def _id(self, field: Field) -> str:
        return sql.field_id(self.capture.table, field)

    def _text(self, field: Field) -> str:
        return sql.filtered(field, f"t.f{self._id(field)}")

    def _value(self, field: Field) -> str:
        return sql.filtered(field, sql.ITEM) if field.is_list else self._text(field)

    @property
    def _tenant(self) -> str:
        tenant = f"tenant_of({sql.filtered(self.capture.tenant, 't.ftenant')})" if self.capture.tenant else "''"
        return f'{tenant}::text COLLATE "C"'

    @property
    def _live(self) -> str:
        return conditions.live_by(self.capture.table, self._text)

    def _fields(self, *listed: Field) -> str:
        """The texts of a row's single values, or else that of this list's current item."""
        read = dict.fromkeys([*self.capture.inputs(), *self.capture.tested()])
        fields = listed or [field for field in read if not field.is_list]
        names, texts = (f"'{self._id(field)}'" for field in fields), map(self._value, fields)
        short = (f"CASE WHEN octet_length({text}) <= {_FIELD_BYTES} THEN {text} END" for text in texts)
        return f"jsonb_object({sql.array(names)}, {sql.array(short)})"

    def _released(self) -> str:
        """An update releases a value if none of the rows that it wrote has an equal one, or holds it in a list.

        A row for which the rule only keeps does not take a value over from one for which it deletes.
        """
        lists = (field for field in self.capture.inputs() if field.is_list)
        texts = [f'SELECT key COLLATE "C", value COLLATE "C" FROM jsonb_each_text({self._fields()})']
        texts += (f"SELECT '{self._id(each)}', unnest({self._text(each)}::text[])" for each in lists)
        return f"""SELECT * FROM (
                SELECT i.*, i.was AND i.owns::integer > coalesce(max(i.owns::integer) FILTER (WHERE NOT i.was)
                    OVER (PARTITION BY i.statement, i.place, i.spelling), -1) AS lost FROM (
                    SELECT *, true AS was FROM ({self._items("old_rows", for_update=True)}) i
                    UNION ALL SELECT *, false FROM ({self._items("new_rows", for_update=True)}) i) i) i
            WHERE i.lost AND ((
                SELECT jsonb_object_agg(t.statement || f.key || leaf, true)
                FROM new_rows t, LATERAL ({" UNION ALL ".join(texts)}) f (key, value),
                    unnest(CASE WHEN f.value ~ '^[[:space:]]*[[{{]' THEN json_leaves(f.value) END) leaf
            ) ?| i.inputs) IS NOT TRUE"""

    def _items(self, rows: str, *, for_update: bool = False) -> str:
        """One row for each of the rows, each rule that applies to it, and each item of that rule's list."""
        capture = self.capture
        columns = ["rendered", "spelling", "inputs"] if for_update else ["rendered"]
        subject = f"row_subject({sql.literal(capture.table.identity)}, t.fkey, {capture.rendered(self._text)})"
        per_row = [f"{self._tenant} AS tenant", f"{self._fields()} AS fields", f"{subject} AS subject"]
        per_row.append(f"{self._live} AS live")
        single, sources = [], []
        for n, rule in enumerate(capture.rules):
            head = f"{n}, '{rule.id}', nullif('{rule.claim or ''}', ''), {rule.derived}, t.owns{n}"
            per_row.append(f"{rule.applies_by(self._text)} AS owns{n}")
            arrays = self._arrays(rule)[: len(columns)]
            if listed := list_in(rule.reads):
                items = sql.unnested(f"{self._text(listed)}::text[]")
                fields = f"t.fields || {self._fields(listed)}"
                sources.append(f"(SELECT {head}, {fields}, {', '.join(arrays)} FROM {items} OFFSET 0)")
            else:
                per_row += (f"{array} AS v{n}_{m}" for m, array in enumerate(arrays))
                single.append(f"({head}, t.fields, {', '.join(f't.v{n}_{m}' for m in range(len(columns)))})")
        sources += [f"VALUES {', '.join(single)}"] if single else []
        return f"""SELECT t.statement, t.capture, t.row, t.tenant, t.subject, i.*
            FROM (SELECT t.*, {", ".join(per_row)} FROM {rows} t OFFSET 0) t,
                LATERAL ({" UNION ALL ".join(sources)})
                    i (place, rule, claim, derived, owns, fields, {", ".join(columns)})
            WHERE (i.owns OR t.live) AND array_position(i.rendered, NULL) IS NULL"""

    def _arrays(self, rule: Rule) -> list[str]:
        """What the rule renders, the spelling that equal values share, and what it reads."""
        table = self.capture.table

        def spelling(field: Field) -> str:
            text = self._value(field)
            folded = comparisons.is_folded(table, field)
            return text if folded else comparisons.of(table, field).spelling(f"nullif({text}, '')")

        inputs = (f"t.statement || '{self._id(each)}' || {self._value(each)}" for each in self.capture.inputs(rule))
        values = (rule.values(text) for text in (self._value, spelling))
        return [*map(sql.array, values), sql.array(inputs)]

    def _links(self, rows: str) -> str:
        if not self.capture.links:
            return ""
        links = ", ".join(f"('{self._place(name)}', {self._text(Field(name))})" for name in self.capture.links)
        return f"""SELECT t.capture, {self._tenant}, l.place, link_key(l.place, l.value), NULL::text COLLATE "C"
            FROM {rows} t, LATERAL (VALUES {links}) l (place, value) WHERE l.value IS NOT NULL AND {self._live}"""

    def _mentions(self, column: str) -> str:
        text = self._text(Field(column))
        return f"""SELECT t.capture, {self._tenant}, '{self._place(column)}', NULL::uuid, {text}
            FROM old_rows t WHERE {text} IS NOT NULL AND {self._live}"""

    def _place(self, column: str) -> str:
        return sql.place_id(Column(self.capture.table, column))
