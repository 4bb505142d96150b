"""Names, text and templates as SQL. Whatever a name or a text holds, it stays one."""

import re
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256

from reconciler.hosts.model.tables import Attribute, Column, Field, Table, Template, fields

# The daemon refuses a locator of more than 8,192 characters, and no longer one need be read or indexed.
_LOCATOR_CHARACTERS = 8193
# The texts that a column of such a type can give.
_FORMS = {"uuid": "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"} | dict.fromkeys(
    ("int2", "int4", "int8"), "(?:0|-?[1-9][0-9]*)"
)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """In the form that means the same under either setting of standard_conforming_strings."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def array(expressions: Iterable[str]) -> str:
    return f"ARRAY[{', '.join(expressions)}]::text[]"


def digest(*parts: object) -> str:
    """A name for something that is made of these strings and tuples."""
    return sha256(ascii(parts).encode()).hexdigest()[:16]


def text_of(field: Field, row: str) -> str:
    """`row` is the alias of the field's table with its dot, or nothing in an index."""
    column = row + identifier(field.column)
    text = f"knowledge_lifecycle.as_text({column})"
    if field.keys:
        text = f"knowledge_lifecycle.json_text({column}, {array(map(literal, field.keys))})"
    return filtered(field, text)


def plain_text_of(columns: Mapping[str, Attribute], field: Field, row: str) -> str:
    """The same without our functions, for a database that lacks them. It fails on a text that only starts as JSON."""
    column = row + identifier(field.column)
    if not field.keys:
        return filtered(field, f"{column}::text")
    if columns[field.column].kind == "text":
        column = f"CASE WHEN {column}::text ~ '^[[:space:]]*[[{{]' THEN {column}::text::json END"
    return filtered(field, f"({column} #>> {array(map(literal, field.keys))})")


def filtered(field: Field, text: str) -> str:
    """What the field gives, from the text of its column or JSON key."""
    # The column's own collation may take different texts for equal.
    text = f'({text} COLLATE "C")'
    return f"split_part({text}, '/', -1)" if field.basename else text


def joined(template: Template, text: Callable[[Field], str]) -> str:
    """NULL if any of its fields is NULL or empty."""
    parts = [literal(part) if isinstance(part, str) else f"nullif({text(part)}, '')" for part in template]
    return f"({' || '.join(parts or [literal('')])})"


def rendered(template: Template, row: str) -> str:
    return joined(template, lambda field: text_of(field, row))


def bounded(locator: str) -> str:
    return f"left({locator}, {_LOCATOR_CHARACTERS})"


def locator(template: Template, row: str) -> str:
    return bounded(rendered(template, row))


def between(text: str, before: str, after: str) -> str:
    """The text without as many characters at each end as these have."""
    return f"reverse(substr(reverse(substr({text}, length({before}) + 1)), length({after}) + 1))"


def pattern(template: Template, types: Mapping[str, str]) -> str:
    """A regular expression for whatever the template can render. A column that `types` lacks can hold any text."""

    def of(part: str | Field) -> str:
        if isinstance(part, str):
            return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", part)
        return "[^/]+" if part.basename else _FORMS.get(types.get(part.column, ""), ".+")

    return literal(f"^{''.join(map(of, template))}$")


def place_id(column: Column) -> str:
    """What stands for a column among the lost references."""
    return digest(column.table.identity, column.table.lasting(Field(column.name)).column)


def field_id(table: Table, field: Field) -> str:
    """The key under which an item holds the field's text."""
    return digest(*table.lasting(field)[:2])[:8]


def around(template: Template) -> tuple[str, str]:
    """The fixed text before and after the only field, as SQL."""
    position = template.index(fields(template)[0])
    return rendered(template[:position], ""), rendered(template[position + 1 :], "")
