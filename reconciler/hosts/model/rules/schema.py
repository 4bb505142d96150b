"""What each kind of rule needs to read its section of a model's file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict

from reconciler.hosts.model import names, templates
from reconciler.hosts.model.mistakes import KeyPath, Mistake
from reconciler.hosts.model.names import BadName, Tables
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.tables import Field, Template
from reconciler.store_settings import NAME, RESERVED

MAX_WHERE_COLUMNS = 16


def _text(text: str) -> str:
    if not text:
        raise ValueError("must not be empty")
    if "\0" in text:
        raise ValueError("holds a NUL character, which PostgreSQL cannot store")
    return text


def _store_name(text: str) -> str:
    if not NAME.fullmatch(text) or text in RESERVED:
        raise ValueError('must be the name of a store, in lower-case letters and digits, such as "local" or "media"')
    return text


Text = Annotated[str, AfterValidator(_text)]
StoreName = Annotated[str, AfterValidator(_store_name)]


def _template(text: str) -> str:
    templates.split(text)
    return text


TemplateText = Annotated[Text, AfterValidator(_template)]


def _dotted_keys(table: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in _dotted_keys(value))
        else:
            yield key, value


def flattened(where: object) -> object:
    """TOML reads `metadata.file_id = ...` without quotes as a table inside a table."""
    if not isinstance(where, dict):
        return where
    pairs = list(_dotted_keys(where))
    if len(dict(pairs)) < len(pairs):
        raise ValueError("names a column twice")
    return dict(pairs)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


@dataclass(frozen=True)
class Site:
    """A place in the file. It collects the mistakes that show when its names are looked up in the catalog."""

    path: KeyPath
    tables: Tables
    mistakes: list[Mistake]

    @contextmanager
    def at(self, *steps: str | int) -> Iterator[None]:
        try:
            yield
        except BadName as error:
            self.mistakes.append(Mistake((*self.path, *steps), str(error), error.in_file))

    def template(self, owner: Relation, text: str, *steps: str) -> Template | None:
        parts = templates.split(text)
        resolved: list[str | Field] = []
        for part in parts:
            with self.at(*steps):
                resolved.append(part if isinstance(part, str) else names.placeholder(owner, part.name))
        return tuple(resolved) if len(resolved) == len(parts) else None
