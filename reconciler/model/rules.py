"""A model whose names have all been found in the database."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Table:
    # With its schema, and quoted as format('%I.%I') quotes it. It can stand in SQL as it is.
    sql: str
    # Its partitions and inheritance children at any depth, written in the same way.
    descendants: tuple[str, ...] = ()


class Field(NamedTuple):
    """`{column}`, `{column.key}` or `{column|basename}`. `keys` leads down through a JSON column."""

    column: str
    keys: tuple[str, ...] = ()
    basename: bool = False


# Literal text and fields, in their order.
Template = tuple[str | Field, ...]


class Column(NamedTuple):
    table: Table
    name: str


@dataclass(frozen=True)
class FilesRule:
    # Where the file has it, such as `tables.file.files[0]`.
    place: str
    table: Table
    at: Template
    store: Literal["local", "s3"] | None
    keep: tuple[str, ...]
    # Whether its objects may never have been made, as thumbnails that are made on demand.
    optional: bool = False


@dataclass(frozen=True)
class RowsRule:
    place: str
    table: Table
    target: Table
    # Each field of the target, with the template that it must equal.
    where: tuple[tuple[Field, Template], ...]
    unless: tuple[Column, ...]
    unless_mentioned: tuple[Column, ...]
    # The target's primary key, if that is a single column.
    key: str | None
    sweep: bool


Rule = FilesRule | RowsRule


@dataclass(frozen=True)
class Model:
    # The text of the file.
    source: str
    min_age_seconds: float
    # Every declared table, with its tenant if it has one.
    tenants: dict[Table, Field | None]
    rules: tuple[Rule, ...]
    # The primary key of each declared table, where it is one column whose text is the same in every session.
    keys: dict[Table, str] = field(default_factory=dict)


def fields(template: Template) -> list[Field]:
    return [part for part in template if isinstance(part, Field)]
