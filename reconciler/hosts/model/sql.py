"""Fields and templates as SQL.

What renders a list speaks of `list.item`, and needs items() or plain_items() in its FROM clause.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256

from reconciler.hosts.model import filters
from reconciler.hosts.model.quoting import identifier as identifier
from reconciler.hosts.model.quoting import literal as literal
from reconciler.hosts.model.tables import EACH, Attribute, Column, Field, Table, Template, fields, list_in

ITEM = "list.item"
_NO_LIST = "(SELECT 1) list (number)"

# The daemon refuses a locator of more than 8,192 characters, and no longer one need be read or indexed.
_LOCATOR_CHARACTERS = 8193


def array(expressions: Iterable[str]) -> str:
    return f"ARRAY[{', '.join(expressions)}]::text[]"


def digest(*parts: object) -> str:
    """A name for something that is made of these strings and tuples."""
    return sha256(ascii(parts).encode()).hexdigest()[:16]


def text_of(field: Field, row: str) -> str:
    """`row` is the alias of the field's table with its dot, or nothing in an index. A list is one text here."""
    column = row + identifier(field.column)
    text = f"knowledge_lifecycle.as_text({column})"
    if field.is_list:
        text = f"nullif({list_of(field, row)}::text, '{{}}')"
    elif field.keys:
        text = f"knowledge_lifecycle.json_text({column}, {array(map(literal, field.keys))})"
    return filtered(field, text)


def value_of(field: Field, row: str) -> str:
    """The field's text, or that of its list's current item."""
    return filtered(field, ITEM) if field.is_list else text_of(field, row)


def list_of(field: Field, row: str, *, kept: bool = False) -> str:
    """The texts of a list's items, as an array. With `kept`, all that a live row keeps by it."""
    path = _json_path(field.keys, kept=kept)
    return f'(knowledge_lifecycle.list_items({row}{identifier(field.column)}, {path}) COLLATE "C")'


def unnested(texts: str) -> str:
    return f"LATERAL unnest({texts}) WITH ORDINALITY list (item, number)"


def items(parts: Iterable[str | Field], row: str, *, kept: bool = False) -> str:
    """For a FROM clause: a row for each item of the list among these parts, or just one if there is no list."""
    field = list_in(parts)
    return unnested(list_of(field, row, kept=kept)) if field else _NO_LIST


def _json_path(keys: Sequence[str], *, kept: bool = False, ending: str = "") -> str:
    """With `kept`, a JSON object also stands for a list of itself. Its own keys may mean more, so it owns nothing."""
    steps = [".**{1}" if key == EACH else f".{json.dumps(key, ensure_ascii=False)}" for key in keys]
    if kept:
        steps[:-1] = (".**{0 to 1}" if step == ".**{1}" else step for step in steps[:-1])
    return f"{literal('strict $' + ''.join(steps) + ending)}::jsonpath"


def plain_text_of(columns: Mapping[str, Attribute], field: Field, row: str) -> str:
    """value_of() without our functions, for a database that lacks them. It fails on a text that only starts as JSON."""
    column = row + identifier(field.column)
    if field.is_list:
        return filtered(field, ITEM)
    if not field.keys or columns[field.column].kind == "array":
        return filtered(field, f"{column}::text")
    if columns[field.column].kind == "text":
        column = _plain_json(column, "json")
    return filtered(field, f"({column} #>> {array(map(literal, field.keys))})")


def plain_items(columns: Mapping[str, Attribute], parts: Iterable[str | Field], row: str, *, kept: bool = False) -> str:
    """items() without our functions."""
    if not (field := list_in(parts)):
        return _NO_LIST
    column, attribute = row + identifier(field.column), columns[field.column]
    if attribute.kind != "array":
        source, document, keys = "", _plain_document(column), field.keys
    elif field.keys == (EACH,) and attribute.type not in ("_json", "_jsonb"):
        return unnested(f'ARRAY(SELECT DISTINCT v COLLATE "C" FROM unnest({column}::text[]) v)')
    else:
        source, keys = f"unnest({column}) e (element), ", field.keys[1:]
        document = _plain_json("e.element", "jsonb") if keys else "e.element::jsonb"
    paths = [_json_path(keys, kept=kept)]
    if keys[-1:] == (EACH,):
        paths.append(_json_path(keys[:-1], ending=' ? (@.type() == "string" || @.type() == "number")'))
    found = f"unnest(ARRAY[{', '.join(paths)}]) p (path), jsonb_path_query({document}, p.path, '{{}}', true) v"
    return unnested(f"""ARRAY(SELECT DISTINCT (v #>> '{{}}') COLLATE "C" FROM {source}{found})""")


def _plain_document(value: str) -> str:
    """Text that does not look like JSON is one string."""
    looks = literal(r"""^[[:space:]]*[[{]|^(null|true|false|"[^"\\[:cntrl:]]*")$""")
    return f"""CASE WHEN {value}::text COLLATE "C" ~ {looks} THEN {value}::text::jsonb ELSE to_jsonb({value}) END"""


def _plain_json(value: str, type: str) -> str:
    return f"""CASE WHEN {value}::text COLLATE "C" ~ '^[[:space:]]*[[{{]' THEN {value}::text::{type} END"""


def filtered(field: Field, text: str) -> str:
    """What the field gives, from the text of its column, JSON key or item."""
    # The column's own collation may take different texts for equal.
    return filters.as_sql(field.filters, f'({text} COLLATE "C")')


def joined(template: Template, text: Callable[[Field], str]) -> str:
    """NULL if any of its fields is NULL or empty."""
    parts = [literal(part) if isinstance(part, str) else f"nullif({text(part)}, '')" for part in template]
    return f"({' || '.join(parts or [literal('')])})"


def rendered(template: Template, row: str) -> str:
    return joined(template, lambda field: value_of(field, row))


def bounded(locator: str) -> str:
    return f"left({locator}, {_LOCATOR_CHARACTERS})"


def locator(template: Template, row: str) -> str:
    return bounded(rendered(template, row))


def between(text: str, before: str, after: str) -> str:
    """The text without as many characters at each end as these have."""
    return f"reverse(substr(reverse(substr({text}, length({before}) + 1)), length({after}) + 1))"


def place_id(column: Column) -> str:
    """What stands for a column among the lost references."""
    return digest(column.table.identity, column.table.lasting(Field(column.name)).column)


def field_id(table: Table, field: Field) -> str:
    """The key under which an item holds the field's text."""
    return digest(*table.lasting(field)[:2], *[EACH] * field.is_list)[:8]


def around(template: Template) -> tuple[str, str]:
    """The fixed text before and after the only field, as SQL."""
    position = template.index(fields(template)[0])
    return rendered(template[:position], ""), rendered(template[position + 1 :], "")
