"""What a kind of rule has to say for itself, and the model that rules make up.

In all SQL that a rule gives, `i` is a captured item and `t` a table's row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from reconciler.hosts.model import comparisons, conditions, misspellings, shapes, sql
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.lookups import Lookups
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.objects import Objects
from reconciler.hosts.model.relations import ForeignKey, Relation
from reconciler.hosts.model.rules.schema import Section, Site
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import Column, Condition, Field, Table, Template, fields

Json = dict[str, Any]
# The SQL for a field's text.
TextOf = Callable[[Field], str]
# How evidence begins to say what is at stake when a rule finds nothing.
LEAKS = "The rule removes nothing there, while its proofs would speak of an erasure. "
_CUTTING = ("slice", "after", "before", "stem")


class RuleRow(NamedTuple):
    """A row of knowledge_lifecycle.model_rules."""

    id: str
    source: str
    # The store of a relative locator, which is empty if the rule names none.
    store: str | None = None
    keep: tuple[str, ...] | None = None
    # As lookups.Locators explains them.
    locator: str | None = None
    in_ranges: str | None = None
    sample: str | None = None
    target: str | None = None
    # The same for all rules that find their rows by the same columns of the same table.
    claim: str | None = None
    # Whether `t` is one of the rows that `i` names.
    matches: str | None = None
    # Whether a live row renders the same values as `i`, under any rule with this claim.
    owned: str | None = None
    # Whether a column under `unless` holds the key of `t`.
    linked: str | None = None
    # The tenant of `t`, if its table has one.
    tenant: str | None = None
    # The key of `t`, and whether that is `i.key`.
    key: str | None = None
    has_key: str | None = None
    # A query for the texts under `unless_mentioned`. Those in the target come with the key of their row.
    mentions: str | None = None
    # The tables that `unless` and `unless_mentioned` name.
    guards: list[str] | None = None
    derived: bool = False
    # Why `t` must wait for a link that was deleted, or NULL.
    lost_link: str | None = None
    # The values by which it finds `t`.
    values_of: str | None = None
    # What it renders from the text $1, if it reads nothing but its table's key, or nothing but the tenant.
    by_key: str | None = None
    by_tenant: str | None = None
    # Whether an absent object counts as gone although none of the rule's has been seen.
    optional: bool = False
    # Whether it deletes for the row `t` of its own table.
    applies: str = "true"
    # If its locators are prefixes, the character in which they end.
    ending: str | None = None
    # What questions and remembered rows know the key of `t` by, and what lost links do.
    key_hash: str | None = None
    link_keys: str | None = None
    # For children that go first: a query for the values of the items that its own table's row `t` would get, and
    # queries for the `tableoid` and `ctid` of the rows behind `owned` and `linked`.
    renders: str | None = None
    owners: str | None = None
    links: str | None = None
    # Maps columns of the target to those of its own table, if it compares nothing else and always applies.
    pairs: dict[str, str] | None = None
    # Within a transaction, lower numbers come first.
    turn: int = 0
    # Its key in the file.
    kind: str = ""
    # For `vectors`: the `store`, the `keys`, the `reserved` names, and the `fixed` texts of its
    # collection. Its `sample` gives values, and its `guards` are the other tables that can keep a drop back.
    records: Json | None = None


class Reach(NamedTuple):
    """How many of a rule's sampled rows lead to something real. None stands for a count that could not be made."""

    rule: str
    kind: str
    sampled: int | None
    found: int | None
    derived: bool = False


class Sketch(NamedTuple):
    """A rule in a diagram: an arrow with the lines of a label, to a table or else to the lines of a thing."""

    table: str | None = None
    thing: Sequence[str] = ()
    label: Sequence[str] = ()
    owns: bool = True
    # Each `table.column` that keeps what it points to, after the verb for that.
    keepers: Sequence[tuple[str, str]] = ()


class Look(NamedTuple):
    """The circumstances of a look for references."""

    model: "Model"
    # Whether its queries may call our functions, and the relation that has our items if they may read it.
    installed: bool
    pending: str | None

    def text(self, table: Table, field: Field) -> str:
        return sql.value_of(field, "t.") if self.installed else sql.plain_text_of(table.columns, field, "t.")

    def items(self, table: Table, parts: Iterable[str | Field]) -> str:
        return sql.items(parts, "t.") if self.installed else sql.plain_items(table.columns, parts, "t.")

    def rendered(self, table: Table, template: Template) -> str:
        return sql.joined(template, lambda field: self.text(table, field))

    def if_owned(self, rule: "Rule", value: str) -> str:
        """NULL unless the rule deletes for `t`."""
        return f"CASE WHEN {rule.applies(installed=self.installed)} THEN {value} END" if rule.when else value


@dataclass(frozen=True)
class Rule(ABC):
    # Its key in the file, and the schema of one entry under that key.
    kind: ClassVar[str]
    section: ClassVar[type[Section]]

    # Where the file has it, such as `tables.file.files[0]`.
    place: str
    table: Table
    # Whether what it names may never have been made, as thumbnails that are made on demand.
    optional: bool = field(default=False, kw_only=True)
    # Whether what it removes can be computed again, and so has the short grace period.
    derived: bool = field(default=False, kw_only=True)
    # Whether a sweep may list what has its shape and no owner. That of files needs no such leave.
    sweep: bool = field(default=False, kw_only=True)
    # It deletes only for a row that meets `when`, and for none unless it `owns`. Every live row keeps what it renders.
    when: Condition = field(default=(), kw_only=True)
    owns: bool = field(default=True, kw_only=True)
    # The columns whose references keep what it would remove.
    unless: tuple[Column, ...] = field(default=(), kw_only=True)
    unless_mentioned: tuple[Column, ...] = field(default=(), kw_only=True)

    # Its schema.

    @classmethod
    @abstractmethod
    def resolve(cls, site: Site, owner: Relation | None, declared: Any) -> Self | None:
        """None after a mistake. Without an owner, it still reports those that it can find."""

    def completed(self, model: "Model", keys: Sequence[ForeignKey]) -> Self:
        """With the defaults that depend on the other rules."""
        return self

    def misspellings(self) -> Iterator[str]:
        """The refusals for which the file is to blame, whatever the database."""
        return misspellings.in_lists(self.reads)

    def refusal(self, tenant: Field | None) -> str | None:
        """Why it could not be carried out safely, given its table's tenant."""
        if reason := next(misspellings.of_arrays(self.table, self.reads), None):
            return reason
        if tenant and comparisons.of(self.table, tenant).collation:
            return (
                f"the tenant {quoted(tenant.column)} has a collation that takes different texts for equal, so a hold "
                "could miss its rows; use citext, or another column"
            )
        return None

    @property
    @abstractmethod
    def templates(self) -> Sequence[Template]:
        """One for each value of its items."""

    @property
    def reads(self) -> list[Field]:
        """The fields of its own table, each once."""
        return list(dict.fromkeys(each for template in self.templates for each in fields(template)))

    @property
    def affected(self) -> Table:
        """The table whose objects or rows it removes."""
        return self.table

    def columns(self) -> Iterator[Column]:
        """All that it uses, of any table."""
        return (Column(self.table, each.column) for each in (*self.reads, *(term.field for term in self.when)))

    # Its compiler.

    @property
    @abstractmethod
    def base_id(self) -> str:
        """Its id without `when` and `owns`. Rules that share it render the same for every row."""

    @property
    def id(self) -> str:
        """It is stored with every item, so it must stay the same across releases, renames and edits of lists."""
        if self.owns and not self.when:
            return self.base_id
        return sql.digest(self.base_id, self.owns, conditions.lasting(self.table, self.when))

    def applies(self, row: str = "t.", *, installed: bool = True) -> str:
        """Whether it deletes for this row of its table."""
        return conditions.met(self.table, self.when, row, installed=installed) if self.owns else "false"

    def applies_by(self, text: TextOf) -> str:
        """The same for a row's captured texts."""
        return conditions.met_by(self.table, self.when, text) if self.owns else "false"

    @property
    def sweep_id(self) -> str:
        """A sweep's items go under a rule of their own, so that they stay if `sweep` is taken out of the model."""
        return sql.digest("sweep", self.id)

    @property
    def ids(self) -> list[str]:
        """Those of all its rows in model_rules."""
        return [self.id, self.sweep_id] if self.sweep else [self.id]

    @property
    def claim(self) -> str | None:
        """The same for all rules whose items name one thing if their values are equal. None if that is a locator."""
        return None

    @abstractmethod
    def values(self, text: TextOf = lambda field: sql.value_of(field, "t.")) -> list[str]:
        """What an item holds. With a list, the default needs sql.items() of what the rule reads."""

    def rendered_from_key_and_tenant(self, model: "Model") -> tuple[str | None, str | None]:
        """RuleRow's `by_key` and `by_tenant`."""
        key = Field(name) if (name := model.keys.get(self.table)) else None
        return self._rendered_from(key), self._rendered_from(model.tenants.get(self.table))

    def _rendered_from(self, only: Field | None) -> str | None:
        # Under a condition, only the records of a proof say whether the rule applied.
        if self.when or any(each.bare != only for each in self.reads):
            return None
        # What is cut from a key finds the rows of other keys too.
        if any(one.name in _CUTTING for each in self.reads for one in each.filters):
            return None
        return sql.array(self.values(lambda each: sql.filtered(each, "$1::text")))

    @abstractmethod
    def compile(self, model: "Model", lookups: Lookups) -> RuleRow: ...

    # Its check.

    @abstractmethod
    async def trial(self, model: "Model", sampler: Sampler, objects: Objects) -> tuple[Reach, list[Caution]]:
        """Tries it on sampled rows."""

    @abstractmethod
    def review(self, look: Look) -> Json:
        """Its entry in the plan of a look for references, as sql/model/review/ reads it."""

    def own_names(self, look: Look) -> list[str]:
        """The names of objects that `t` may hold without referring to another row's, as arrays."""
        return []

    # Its explanation.

    @classmethod
    @abstractmethod
    def sketch(cls, declared: Any) -> Sketch:
        """From its section alone."""

    @abstractmethod
    async def explain(self, scene: Scene, rows: Sequence[Row]) -> Mapping[Row, list[Node]]:
        """What would become of the things that it names for these deleted rows of its table.

        The caller heeds `when`, `owns`, barriers and foreign keys.
        """

    # Its sweep.

    def for_sweep(self, row: RuleRow) -> RuleRow:
        """Its row under `sweep_id`."""
        return row

    def shape(self, types: Mapping[str, str]) -> str:
        """Whether the rule could render the values of `i`, given the types of its table's columns."""
        patterns = (shapes.pattern(template, types) for template in self.templates)
        return " AND ".join(f'i.rendered[{number}] COLLATE "C" ~ {each}' for number, each in enumerate(patterns, 1))

    def named_objects(self) -> str | None:
        """A query for the locators that it keeps, each with its store and with whether its object should exist."""
        return None

    def incomplete_locators(self, model: "Model", length: int) -> str | None:
        """A query for the end of each locator that it does not render, because a part of that is NULL or empty."""
        return None

    def owned_objects(self) -> str | None:
        """A query for the locators and stores that go with `t`."""
        return None

    def owned_rows(self, pieces: RuleRow) -> str | None:
        """A query for the `tableoid` and `ctid` of the rows that go with `t`."""
        return None


Kind = TypeVar("Kind", bound=Rule)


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
    # By a rule's place, why it cannot be carried out. Only a model that is stored already can have any.
    refusals: dict[str, str] = field(default_factory=dict)
    # In seconds, for the tables that have a grace period of their own.
    graces: dict[Table, float] = field(default_factory=dict)

    def of(self, kind: type[Kind]) -> list[Kind]:
        return [rule for rule in self.rules if isinstance(rule, kind)]

    def used_columns(self) -> dict[Table, set[str]]:
        tenants = (Column(table, tenant.column) for table, tenant in self.tenants.items() if tenant)
        tested = (Column(table, term.field.column) for table in self.tenants for term in table.deleted_when)
        used: dict[Table, set[str]] = {}
        for column in (*(each for rule in self.rules for each in rule.columns()), *tenants, *tested):
            used.setdefault(column.table, set()).add(column.name)
        return used


def places(columns: Iterable[Column]) -> list[Json]:
    """As a plan names them."""
    return [{"relation": column.table.sql, "attribute": column.name} for column in columns]
