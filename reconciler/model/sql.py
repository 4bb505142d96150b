"""Names, text and templates as SQL. Whatever a name or a text holds, it stays one."""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256

from reconciler.model.rules import Field, Template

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
    # The column's own collation may take different texts for equal.
    text = f'({text} COLLATE "C")'
    return f"split_part({text}, '/', -1)" if field.basename else text


def rendered(template: Template, row: str) -> str:
    """NULL if any of its fields is NULL or empty."""
    parts = [literal(part) if isinstance(part, str) else f"nullif({text_of(part, row)}, '')" for part in template]
    return f"({' || '.join(parts or [literal('')])})"


def locator(template: Template, row: str) -> str:
    return f"left({rendered(template, row)}, {_LOCATOR_CHARACTERS})"


def pattern(template: Template, types: Mapping[str, str]) -> str:
    """A regular expression for whatever the template can render. A column that `types` lacks can hold any text."""

    def of(part: str | Field) -> str:
        if isinstance(part, str):
            return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", part)
        return "[^/]+" if part.basename else _FORMS.get(types.get(part.column, ""), ".+")

    return literal(f"^{''.join(map(of, template))}$")
