"""The tables, columns and templates of a model, once their names have been found in the database."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from reconciler.hosts.model.filters import BASENAME, Filter

# Among a field's keys, it stands for each item of a list.
EACH = "*"


class Attribute(NamedTuple):
    """A column, as the catalog describes it."""

    name: str
    # Of the type beneath any domains.
    kind: Literal["text", "json", "uuid", "integer", "array", "bytea", "vector", "other"] = "text"
    depends_on_session: bool = False
    virtual: bool = False
    # That type's name, or `enum`.
    type: str = "text"
    # As SQL, if it takes different texts for equal.
    collation: str | None = None
    number: int = 0
    # Its default as it stands between SQL's quotes, if that is a constant.
    default: str | None = None
    # An enum's labels, and the most characters that a text can have.
    labels: Sequence[str] = ()
    length: int | None = None


@dataclass(frozen=True)
class Table:
    # With its schema, and quoted as format('%I.%I') quotes it. It can stand in SQL as it is.
    sql: str
    # Its partitions and inheritance children at any depth, written in the same way.
    descendants: tuple[str, ...] = ()
    # As a model names it.
    label: str = field(default="", compare=False)
    partitioned: bool = field(default=False, compare=False)
    columns: Mapping[str, Attribute] = field(default_factory=dict, compare=False, repr=False)
    # What rules and proofs know it by, which a rename does not change. `identities` has that of each renamed column.
    identity: str = field(default="", compare=False)
    identities: Mapping[str, str] = field(default_factory=dict, compare=False)
    # A row that meets this counts as deleted. conditions.live() has the SQL.
    deleted_when: "Condition" = field(default=(), compare=False)

    def lasting(self, field: "Field") -> "Field":
        """The field under its column's identity."""
        return field._replace(column=self.identities.get(field.column, field.column))

    def lasting_template(self, template: "Template") -> list[object]:
        return [part if isinstance(part, str) else self.lasting(part).stored for part in template]


class Field(NamedTuple):
    """`{column}`, `{column.key}`, `{column.*}` or `{column|filter}`. `keys` leads down through JSON or an array."""

    column: str
    keys: tuple[str, ...] = ()
    filters: tuple[Filter, ...] = ()
    # Whether a * among its keys is only a key's name, as a stored model may have it outside templates.
    plain_star: bool = False

    @property
    def bare(self) -> "Field":
        return self._replace(filters=())

    @property
    def is_list(self) -> bool:
        return EACH in self.keys and not self.plain_star

    @property
    def stored(self) -> tuple[object, ...]:
        """As ids are made of it. Those must not change, and have a flag for `basename` or no filter."""
        if self.filters in ((), (BASENAME,)):
            return self.column, self.keys, bool(self.filters)
        return self.column, self.keys, tuple(map(tuple, self.filters))


# Literal text and fields, in their order.
Template = tuple[str | Field, ...]


class Term(NamedTuple):
    """The field has one of these values."""

    field: Field
    values: tuple[str, ...]


# All of its terms must hold. An empty one stands for a condition that the file does not give.
Condition = tuple[Term, ...]


class Column(NamedTuple):
    table: Table
    name: str

    @property
    def label(self) -> str:
        return f"{self.table.label}.{self.name}"


def fields(template: Template) -> list[Field]:
    return [part for part in template if isinstance(part, Field)]


def list_in(parts: Iterable[str | Field]) -> Field | None:
    """The list that a template or a rule goes through, without filters."""
    return next((part.bare for part in parts if isinstance(part, Field) and part.is_list), None)
