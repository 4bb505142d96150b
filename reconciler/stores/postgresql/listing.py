"""Reads a table a page at a time. Each page has a transaction of its own, so no migration waits for the whole."""

from collections.abc import Iterator, Sequence
from typing import Any

from reconciler.stores.postgresql.catalog import Table
from reconciler.stores.postgresql.filters import INTEGERS, JSON, TEXTS, Field
from reconciler.stores.postgresql.server import Transaction
from reconciler.stores.records import ID, Record

_PAGE = 1000
# Nothing marks a document's text. It goes by its usual names, or by being longer than any key.
_DOCUMENT = ("text", "document", "content", "page_content", "body", "chunk", "_node_content")
_KEY_CHARACTERS = 255


async def page(
    transaction: Transaction, table: Table, keys: Sequence[str] | None, after: list[str]
) -> tuple[list[Record], list[str]]:
    """Also returns what the next page comes after, which is empty on the last."""
    order, types = zip(*_order(table), strict=True)
    start = ", ".join(f"$1[{number}]::{type}" for number, type in enumerate(types, 1))
    read = _every_field(table) if keys is None else _fields(table, keys)
    position = ", ".join(f"{each}::text" for each in order)
    follows = f"({', '.join(order)}) > ({start})" if after else "true"
    rows = await transaction.run(
        f"""SELECT to_json(ARRAY(
            SELECT json_build_array(ARRAY[{position}], ARRAY[{", ".join(read.values())}]::json[])
            FROM {table.sql} t WHERE {follows} ORDER BY {", ".join(order)} LIMIT {_PAGE}))""",
        after,
    )
    records = []
    for place, values in rows:
        found = dict(zip(read, values, strict=True))
        id = found.pop(ID, None) or ",".join(place)
        records.append(Record(id, dict(_leaves(found)) if keys is None else {k: v for k, v in found.items() if v}))
    return records, rows[-1][0] if len(rows) == _PAGE else []


def _order(table: Table) -> list[tuple[str, str]]:
    """An extension's operators may be off the search path, and `>` would then disagree with ORDER BY."""
    key = [table.columns[name] for name in table.key]
    if key and all(column.type_schema == "pg_catalog" for column in key):
        return [(column.sql, column.type_sql) for column in key]
    return [("t.ctid", "tid"), ("t.tableoid", "oid")]


def _fields(table: Table, keys: Sequence[str]) -> dict[str, str]:
    fields = {key: field for key in (ID, *keys) if (field := Field.find(table, key))}
    # A JSON list or object is no owner's name, although it has a text.
    return {
        key: f"CASE WHEN {_is_scalar(field)} THEN to_json({field.text}) END" if field.path else f"to_json({field.text})"
        for key, field in fields.items()
    }


def _is_scalar(field: Field) -> str:
    return f"{field.column.type}_typeof({field.value}) NOT IN ('array', 'object')"


def _every_field(table: Table) -> dict[str, str]:
    kinds = (*JSON, *TEXTS, *INTEGERS, "uuid")
    columns = (each for each in table.columns.values() if each.type in kinds and [each.name] != table.key)
    return _fields(table, ()) | {each.name: f"to_json({each.sql})" for each in columns if each.name not in _DOCUMENT}


def _leaves(document: dict[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{above}{key}.")
        elif type(value) in (str, int) and key not in _DOCUMENT and len(str(value)) <= _KEY_CHARACTERS:
            yield above + key, str(value)
