"""The syntax of a template. What a placeholder names depends on the table's columns, and is settled later."""

import re
from typing import NamedTuple

from reconciler.hosts.model.tables import Field, Template

MAX_PLACEHOLDERS = 16

# In a filter's text, a backslash escapes the brace that would end the placeholder.
_NAME = r"(?>[^{}]*?\|[a-z]+:)(?:\\.|[^\\}])*+|[^{}]*+"
_TOKEN = re.compile(rf"(?P<brace>\{{\{{|\}}\}})|\{{(?P<name>{_NAME})\}}|(?P<text>[^{{}}]+)|(?P<stray>.)", re.DOTALL)


class Placeholder(NamedTuple):
    name: str

    @property
    def is_relative(self) -> bool:
        """Whether its filters show that it never gives the start of an absolute path or a URL."""
        return bool(re.search(r"\|(basename|pad:[0-9]+)(\|(stem|groups:[0-9]+))*$", self.name))


def split(template: str) -> tuple[str | Placeholder, ...]:
    """Raises ValueError. No two pieces of literal text are next to each other in the result."""
    parts: list[str | Placeholder] = []
    for token in _TOKEN.finditer(template):
        if stray := token["stray"]:
            raise ValueError(f"a {stray} has no partner; write {stray * 2} for the character itself")
        if token["name"] == "":
            raise ValueError("{} names no column")
        if token["name"]:
            parts.append(Placeholder(token["name"]))
            if sum(isinstance(part, Placeholder) for part in parts) > MAX_PLACEHOLDERS:
                raise ValueError(f"a template may name at most {MAX_PLACEHOLDERS} columns")
            continue
        text = token["text"] or token["brace"][0]
        if parts and isinstance(parts[-1], str):
            parts[-1] += text
        else:
            parts.append(text)
    return tuple(parts)


def names_a_column(template: str) -> bool:
    return any(isinstance(part, Placeholder) for part in split(template))


def literal(text: str) -> str:
    """The template that renders this text."""
    return text.replace("{", "{{").replace("}", "}}")


def written(template: Template) -> str:
    """As a model's file has it."""
    return "".join(literal(part) if isinstance(part, str) else f"{{{name_of(part)}}}" for part in template)


def name_of(field: Field) -> str:
    return ".".join((field.column, *field.keys)) + "".join(f"|{each.written}" for each in field.filters)
