"""A `vectors` rule: each row owns a collection in a store of vectors, or the records there that match templates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from reconciler.errors import UsageError
from reconciler.hosts.model import conditions, misspellings, sql, templates
from reconciler.hosts.model.comparisons import EXACT
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.lookups import Lookups
from reconciler.hosts.model.mistakes import place
from reconciler.hosts.model.objects import Objects
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.rules import rows_lookups, vectors_explain, vectors_trial
from reconciler.hosts.model.rules.condition_schema import DeclaredCondition
from reconciler.hosts.model.rules.rule import Json, Look, Model, Reach, Rule, RuleRow, Sketch, TextOf
from reconciler.hosts.model.rules.schema import (
    MAX_WHERE_COLUMNS,
    Section,
    Site,
    StoreName,
    TemplateText,
    Text,
    flattened,
)
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import Template, fields
from reconciler.stores.records import ID
from reconciler.stores.stores import Stores

# A sample reads about so many pages of its table.
_SAMPLED_PAGES = 50


def _integer_as_text(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a template or an integer, since a store's true and false equal no text")
    return str(value) if isinstance(value, int) else value


_Value = Annotated[TemplateText, BeforeValidator(_integer_as_text)]


class DeclaredVectors(Section):
    store: StoreName
    collection: TemplateText
    drop: bool = False
    where: Annotated[dict[Text, _Value], BeforeValidator(flattened)] = {}
    id: _Value | None = None
    sweep: bool = False
    derived: bool = True
    optional: bool = False
    when: DeclaredCondition | None = None

    @property
    def wanted(self) -> dict[str, str]:
        """The template for each key."""
        return self.where | ({ID: self.id} if self.id else {})

    @model_validator(mode="after")
    def _selects_what_one_row_owns(self) -> Self:
        if self.drop and self.model_fields_set & {"where", "id"}:
            raise ValueError("has `drop = true`, which removes the whole collection, so it takes no `where` or `id`")
        if self.drop and not templates.names_a_column(self.collection):
            raise ValueError('has `drop = true`, so `collection` must name a column in braces, as in "file-{id}"')
        if not self.drop and not any(map(templates.names_a_column, self.wanted.values())):
            raise ValueError(
                'needs `drop = true`, or a `where` or `id` that names a column in braces, as in { file_id = "{id}" }'
            )
        if len(self.where) > MAX_WHERE_COLUMNS:
            raise ValueError(f"may compare at most {MAX_WHERE_COLUMNS} fields")
        return self

    @model_validator(mode="after")
    def _sweeps_only_its_own(self) -> Self:
        if self.drop and self.sweep and not any(isinstance(part, str) for part in templates.split(self.collection)):
            raise ValueError(
                'has `sweep` with `drop`, so `collection` needs fixed text, as in "file-{id}", or else any other '
                "collection would pass for an orphan"
            )
        return self


@dataclass(frozen=True)
class VectorsRule(Rule):
    """An item's first value is the collection, and the others belong to `keys`."""

    kind = "vectors"
    section = DeclaredVectors

    store: str
    collection: Template
    # Each key with the template that it must equal, sorted. ID stands for a record's own id. A drop has none.
    where: tuple[tuple[str, Template], ...]
    # The name that the store had when the model first named it.
    store_identity: str

    @classmethod
    def resolve(cls, site: Site, owner: Relation | None, declared: DeclaredVectors) -> Self | None:
        if not owner:
            return None
        collection = site.template(owner, declared.collection, "collection")
        where = tuple(
            (key, template)
            for key, text in sorted(declared.wanted.items())
            if (template := site.template(owner, text, *(["id"] if key == ID else ["where", key])))
        )
        if not collection or len(where) < len(declared.wanted):
            return None
        rule = cls(place(site.path), owner.table, declared.store, collection, where, declared.store)
        return replace(rule, optional=declared.optional, derived=declared.derived, sweep=declared.sweep)

    @property
    def drop(self) -> bool:
        return not self.where

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(key for key, _ in self.where)

    @property
    def templates(self) -> Sequence[Template]:
        return [self.collection, *(template for _, template in self.where)]

    @property
    def fixed_texts(self) -> list[str]:
        """What stands before, between and after the columns in the name of its collection."""
        texts = [""]
        for part in self.collection:
            texts[-1:] = [part] if isinstance(part, str) else [texts[-1], ""]
        return texts

    @property
    def has_fixed_text(self) -> bool:
        return any(self.fixed_texts)

    def misspellings(self) -> Iterator[str]:
        yield from super().misspellings()
        yield from misspellings.in_values(self.templates)

    @property
    def base_id(self) -> str:
        return sql.digest(self.table.identity, self.claim, list(map(self.table.lasting_template, self.templates)))

    @property
    def claim(self) -> str:
        """item_key() knows it by the slash."""
        return f"{sql.digest(self.store_identity)}/{sql.digest(self.keys)}"

    def values(self, text: TextOf = lambda field: sql.value_of(field, "t.")) -> list[str]:
        return [sql.joined(template, text) for template in self.templates]

    def keepers(self, model: Model) -> list[tuple["VectorsRule", Sequence[Template]]]:
        """The rules whose live rows keep what an item names, each with the templates that must give its values.

        A row that has records in a collection keeps all of that from being dropped.
        """
        alike = (each for each in self._in_its_store(model) if self.drop or each.keys == self.keys)
        pairs = ((each, each.templates[: len(self.templates)]) for each in alike)
        return [
            (each, theirs)
            for each, theirs in pairs
            if any(map(fields, theirs)) and all(map(_may_equal, self.templates, theirs))
        ]

    def reserved(self, model: Model) -> list[str]:
        """The collections that it never drops, because a rule names them as fixed text."""
        fixed = (each.collection for each in self._in_its_store(model) if not fields(each.collection))
        return sorted({str(name) for (name,) in fixed}) if self.drop else []

    def _in_its_store(self, model: Model) -> list["VectorsRule"]:
        return [each for each in model.of(VectorsRule) if each.store == self.store]

    def compile(self, model: Model, lookups: Lookups) -> RuleRow:
        keepers = self.keepers(model)
        owners = (
            rows_lookups.rendering(each, [(one, EXACT) for one in theirs], lookups).exists for each, theirs in keepers
        )
        owned = " OR ".join(dict.fromkeys(owners))
        if not self.drop:
            spellings = "knowledge_lifecycle.respellings(i.rendered) i (rendered)"
            owned = f"EXISTS (SELECT FROM {spellings} WHERE {owned} OFFSET 0)"
        by_key, by_tenant = self.rendered_from_key_and_tenant(model)
        return RuleRow(
            self.id,
            self.table.sql,
            claim=self.claim,
            owned=f"({owned})",
            guards=sorted({each.table.sql for each, _ in keepers if each.claim != self.claim}),
            derived=self.derived,
            optional=self.optional,
            by_key=by_key,
            by_tenant=by_tenant,
            sample=self._sample(),
            records={
                "store": self.store,
                "keys": self.keys,
                "reserved": self.reserved(model),
                "fixed": self.fixed_texts,
            },
        )

    def for_sweep(self, row: RuleRow) -> RuleRow:
        """Vectors have no age, so the long grace period is the time in which their row can still arrive."""
        return row._replace(derived=False)

    def _sample(self) -> str:
        """A query for the values of up to $1 live rows."""
        parts = sql.array(map(sql.literal, (self.table.sql, *self.table.descendants)))
        pages = f"(SELECT sum(pg_relation_size(to_regclass(part))) / 8192 FROM unnest({parts}) part)"
        share = f"100 * {_SAMPLED_PAGES} / greatest({pages}, {_SAMPLED_PAGES})"
        return f"""SELECT i.rendered FROM (
                SELECT * FROM {self.table.sql} t TABLESAMPLE SYSTEM ({share})
                WHERE {conditions.live(self.table)} AND {self.applies()} ORDER BY random() OFFSET 0) t,
            {sql.items(self.reads, "t.")}, LATERAL (SELECT {sql.array(self.values())}) i (rendered)
            WHERE array_position(i.rendered, NULL) IS NULL LIMIT $1"""

    async def trial(self, model: Model, sampler: Sampler, objects: Objects) -> tuple[Reach, list[Caution]]:
        if self.drop and not self.has_fixed_text and objects.stores.has_tables(self.store):
            raise UsageError(
                f"{self.place}: drops tables of a PostgreSQL store, so `collection` needs fixed text, as in "
                '"vectors_{id}", or else a row could name any table'
            )
        expect_rules(model, objects.stores)
        return await vectors_trial.trial(self, objects)

    def review(self, look: Look) -> Json:
        # It deletes no row, so no foreign key matters to it.
        return {"files": True, "named": None, "advice": {}}

    @classmethod
    def sketch(cls, declared: DeclaredVectors) -> Sketch:
        where = [f"{key or 'id'} = {template}" for key, template in declared.wanted.items()]
        return Sketch(thing=[declared.collection, f"in {declared.store}"], label=where or ["drops"])

    async def explain(self, scene: Scene, rows: Sequence[Row]) -> Mapping[Row, list[Node]]:
        expect_rules(scene.model, scene.stores)
        return await vectors_explain.explain(self, scene, rows)


def expect_rules(model: Model, stores: Stores) -> None:
    """Tells the stores how the model names their collections."""
    for rule in model.of(VectorsRule):
        if store := stores.records.get(rule.store):
            store.expect(rule.fixed_texts)


def _may_equal(one: Template, other: Template) -> bool:
    """False only if their fixed text rules it out."""
    if not fields(one) and not fields(other):
        return one == other

    def fixed(part: object) -> str:
        return part if isinstance(part, str) else ""

    starts = sorted((fixed(each[0]) for each in (one, other)), key=len)
    ends = sorted((fixed(each[-1]) for each in (one, other)), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])
