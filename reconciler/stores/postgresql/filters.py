"""Selections as SQL that the application's indexes serve. `t` is a row, `w` a selection, and $1 has the values."""

import json
import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from reconciler.reasons import Reason
from reconciler.stores.postgresql.catalog import Column, Table
from reconciler.stores.postgresql.names import is_storable, lowered
from reconciler.stores.postgresql.server import Refused
from reconciler.stores.records import ID, Selection

JSON = ("json", "jsonb")
TEXTS = ("text", "varchar", "bpchar", "citext")
INTEGERS = {"int2": 15, "int4": 31, "int8": 63}

_INTEGER = re.compile("0|-?[1-9][0-9]{0,18}")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,999})(\.[0-9]{1,999})?")
_UUID = re.compile("[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")


class Field(NamedTuple):
    column: Column
    path: Sequence[str] = ()

    @classmethod
    def find(cls, table: Table, key: str) -> "Field | None":
        if key == ID:
            return cls(table.columns[table.key[0]]) if len(table.key) == 1 else None
        for name, *path in ([key], key.split(".")):
            column = table.columns.get(name) or table.columns.get(lowered(name))
            if column and not column.holds_many and (column.type in JSON) == bool(path):
                return cls(column, path)
        return None

    @property
    def text(self) -> str:
        """Spelled as an index on a JSON key usually is."""
        if not self.path:
            return f"{self.column.sql}::text"
        *above, last = map(_literal, self.path)
        return f"({' -> '.join([self.column.sql, *above])} ->> {last})"

    @property
    def value(self) -> str:
        return " -> ".join([self.column.sql, *map(_literal, self.path)])

    def can_hold(self, value: str) -> bool:
        """Any other value is in no row, and its cast would fail."""
        if bits := INTEGERS.get(self.column.type):
            return bool(_INTEGER.fullmatch(value)) and -(2**bits) <= int(value) < 2**bits
        pattern = {"uuid": _UUID, "numeric": _NUMBER}.get(self.column.type)
        return bool(pattern.fullmatch(value)) if pattern else is_storable(value)

    def equals(self, value: str) -> str:
        column = self.column
        typed = f"{column.sql} OPERATOR({column.type_schema}.=) {value}::{column.type_sql}"
        if column.type in ("uuid", "numeric", *INTEGERS):
            return typed
        if self.path:
            return f"{self.text} = {value}"
        # A live owner was looked for by this very text, so a type that ignores case must not widen it.
        exact = f'{self.text} COLLATE "C" = {value}'
        return f"{typed} AND {exact}" if column.type in TEXTS else exact

    @property
    def is_list(self) -> str:
        """The range lets an index on the key find the lists, unless the collation ignores brackets."""
        in_range = f"{self.text} > '[' AND {self.text} < ']' OR '[z]' >= ']'"
        return f"({in_range}) AND {self.column.type}_typeof({self.value}) = 'array'"

    @property
    def items(self) -> str:
        """An array of the different texts in its list, or else of its own."""
        type, value = self.column.type, self.value
        listed = f"CASE {type}_typeof({value}) WHEN 'array' THEN {value} ELSE {type}_build_array({value}) END"
        return f"ARRAY(SELECT DISTINCT {type}_array_elements_text({listed}))"

    def documents(self, value: str, *, in_list: bool) -> list[str]:
        """A row that matches contains one of these, which a GIN index can look up."""
        forms = [json.dumps(value, ensure_ascii=False)]
        if _NUMBER.fullmatch(value) or value in ("true", "false"):
            forms.append(value)
        forms += [f"[{form}]" for form in forms if in_list]
        start = "".join(f"{{{json.dumps(key, ensure_ascii=False)}: " for key in self.path)
        return [start + form + "}" * len(self.path) for form in forms]


class Held(Enum):
    """How a row holds a selection's values."""

    PLAINLY = auto()
    # At least one of them is in a JSON list.
    IN_LIST = auto()
    # And no list names another owner.
    ALONE_IN_LIST = auto()


class Filter:
    """For selections that have the same keys. `w.n` counts those in `selections`, from 1."""

    def __init__(self, table: Table, selections: Sequence[Selection], held: Held = Held.PLAINLY) -> None:
        fields = [field for key in selections[0].keys if (field := Field.find(table, key))]
        if len(fields) < len(selections[0].keys):
            raise Refused(Reason.FILTER_REFUSED)
        self.selections = [each for each in selections if all(map(Field.can_hold, fields, each.values))]
        self.values: list[str] = []
        arrays, names, tests, sources = [], [], [], [f"{table.sql} t"]
        if in_list := held is not Held.PLAINLY:
            tests.append(f"({' OR '.join(field.is_list for field in fields if field.path) or 'false'})")
        for number, field in enumerate(fields):
            values = [each.values[number] for each in self.selections]
            arrays.append(self._array(values))
            names.append(f"v{number}")
            if in_list and field.path:
                sources.append(f"unnest({field.items}) l{number} (item)")
                tests.append(f"l{number}.item = w.v{number}")
                if held is Held.ALONE_IN_LIST:
                    tests.append(f"cardinality({field.items}) = 1")
            else:
                tests.append(field.equals(f"w.v{number}"))
            if field.column.type == "jsonb" and field.column.has_gin_index:
                forms = (field.documents(value, in_list=in_list) for value in dict.fromkeys(values))
                documents = self._array([each for some in forms for each in some])
                tests.append(f"{field.column.sql} @> ANY ({documents}::jsonb[])")
        wanted = f"unnest({', '.join(arrays)}) WITH ORDINALITY w ({', '.join(names)}, n)"
        # The clauses FROM and WHERE.
        self.rows = f"FROM {', '.join(sources)}, {wanted} WHERE {' AND '.join(tests)}"

    def by_selection(self, counts: dict[str, int] | None) -> dict[Selection, int]:
        return {self.selections[int(number) - 1]: count for number, count in (counts or {}).items()}

    def _array(self, values: list[str]) -> str:
        self.values += values
        return f"$1[{len(self.values) - len(values) + 1}:{len(self.values)}]"


def _literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
