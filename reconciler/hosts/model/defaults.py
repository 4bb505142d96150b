"""What a template renders for a row that has its columns' defaults."""

import csv
from collections.abc import Iterator
from itertools import product

from reconciler.hosts.model import filters
from reconciler.hosts.model.tables import EACH, Field, Table, Template, fields
from reconciler.hosts.model.values import leaves


def default_locators(table: Table, at: Template) -> Iterator[str]:
    """One at most, or one for each item of a list."""
    read = list(dict.fromkeys(field.bare for field in fields(at)))
    for row in product(*(_defaults(table, field) for field in read)):
        parts = [
            part if isinstance(part, str) else filters.apply(part.filters, row[read.index(part.bare)]) for part in at
        ]
        if all(parts):
            yield "".join(parts)


def _defaults(table: Table, field: Field) -> list[str]:
    column = table.columns[field.column]
    text = (column.default or "").replace("''", "'")
    if column.kind == "array" and field.keys == (EACH,):
        return [item for line in csv.reader([text.strip("{}")], escapechar="\\") for item in line if item != "NULL"]
    if not field.keys:
        return [text]
    alike = ((path, leaf) for path, leaf in leaves(text) if len(path) == len(field.keys))
    return [
        leaf for path, leaf in alike if all(key in (EACH, step) for key, step in zip(field.keys, path, strict=True))
    ]
