"""A model whose names have all been found in the database."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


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

    def lasting(self, field: "Field") -> "Field":
        """The field under its column's identity."""
        return field._replace(column=self.identities.get(field.column, field.column))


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

    @property
    def label(self) -> str:
        return f"{self.table.label}.{self.name}"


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
    # Whether its rows can be computed again, and so have the short grace period.
    derived: bool = False
    optional: bool = False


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
    # The entries of `ignore`, as evidence spells them.
    ignore: tuple[str, ...] = ()
    # By a rule's place, why this release would refuse it. Only a model that is stored already can have any.
    refusals: dict[str, str] = field(default_factory=dict)


def fields(template: Template) -> list[Field]:
    return [part for part in template if isinstance(part, Field)]


def templates_of(rule: Rule) -> list[Template]:
    return [rule.at] if isinstance(rule, FilesRule) else [template for _, template in rule.where]


def fields_of(rule: Rule) -> list[Field]:
    """Those of its own table that it reads, each once."""
    return list(dict.fromkeys(field for template in templates_of(rule) for field in fields(template)))


def used_columns(model: Model) -> dict[Table, set[str]]:
    used: dict[Table, set[str]] = {}

    def use(table: Table, *columns: str) -> None:
        used.setdefault(table, set()).update(columns)

    for rule in model.rules:
        use(rule.table, *(field.column for field in fields_of(rule)))
        if isinstance(rule, RowsRule):
            guards = [*rule.unless, *rule.unless_mentioned]
            for column in (*guards, *([Column(rule.target, rule.key)] if guards and rule.key else [])):
                use(column.table, column.name)
            use(rule.target, *(field.column for field, _ in rule.where))
    for table, tenant in model.tenants.items():
        if tenant:
            use(table, tenant.column)
    return used
