"""A `files` rule: each row owns the object whose locator a template renders."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from reconciler.hosts.model import conditions, misspellings, sql, templates
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.lookups import Lookups
from reconciler.hosts.model.mistakes import place
from reconciler.hosts.model.objects import Objects
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.rules import files_explain, folders
from reconciler.hosts.model.rules.condition_schema import DeclaredCondition
from reconciler.hosts.model.rules.files_trial import FilesTrial
from reconciler.hosts.model.rules.rule import Json, Look, Model, Reach, Rule, RuleRow, Sketch, TextOf
from reconciler.hosts.model.rules.schema import Section, Site, StoreName, Text
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import EACH, Field, Template, fields, list_in
from reconciler.stores.prefixes import ANY_DEPTH

# The names by which another column could refer to an object: its locator, the column's value, or its path in a store.
_OBJECT_NAMES = """
SELECT encode(convert_to(n.name, 'UTF8'), 'escape') COLLATE "C", n.how, l.ties
FROM ({locators}) l (locator, field, key, ties), LATERAL (
    SELECT l.locator, CASE l.locator WHEN l.key THEN 'key' ELSE 'locator' END
    UNION ALL SELECT l.field, 'field' WHERE l.field ~ '[./]' AND l.field <> l.locator
    UNION ALL SELECT substr(l.locator, length(base) + 1), 'path in ' || store
        FROM bases WHERE starts_with(l.locator, base)
    UNION ALL SELECT base || l.locator, 'locator' FROM bases WHERE l.locator !~ '^/|://'
    UNION ALL SELECT substring(l.locator FROM '^https?://[^/]*/(.*)'),
        'path in ' || coalesce((SELECT min(store) FROM bases WHERE NOT starts_with(base, '/')), 's3')
        WHERE starts_with(l.locator, 'http')
    UNION ALL SELECT substring(l.locator FROM '^(?:https?://[^/]*/|(?:wasb|abfs)s?://)[^/]*/([^?]*)'),
        'path in ' || store FROM bases WHERE starts_with(base, 'wasbs:')
) n (name, how)
WHERE l.locator <> ALL ({keep}) AND NOT l.locator ^@ ANY (ARRAY(SELECT k FROM unnest({keep}) k WHERE k LIKE '%/'))"""


def _locator_template(text: str) -> str:
    if not templates.names_a_column(text):
        raise ValueError('must name a column in braces, as in "{path}"')
    return text


class DeclaredFiles(Section):
    at: Annotated[Text, AfterValidator(_locator_template)] | None = None
    under: Annotated[Text, AfterValidator(folders.prefix_template)] | None = None
    store: StoreName | None = None
    keep: list[Text] = []
    optional: bool = False
    owns: bool = True
    when: DeclaredCondition | None = None

    @model_validator(mode="after")
    def _has_a_use_for_when(self) -> Self:
        if self.when and not self.owns:
            raise ValueError("has `owns = false`, so it keeps for every live row and `when` has no effect; remove one")
        return self

    @property
    def template(self) -> str:
        return self.at or self.under or ""

    @model_validator(mode="after")
    def _has_one_template(self) -> Self:
        if bool(self.at) == bool(self.under):
            raise ValueError("needs either `at`, for one object, or `under`, for a folder or a prefix")
        return self

    @model_validator(mode="after")
    def _has_a_store(self) -> Self:
        first = templates.split(self.template)[0]
        relative = not first.startswith("/") and ":" not in first if isinstance(first, str) else first.is_relative
        if relative and not self.store:
            raise ValueError('renders a relative name, so it needs the name of its store, as in store = "local"')
        return self


@dataclass(frozen=True)
class FilesRule(Rule):
    kind = "files"
    section = DeclaredFiles

    at: Template
    store: str | None
    keep: tuple[str, ...]
    # With `under`, the last character of the template, which then renders a prefix.
    ending: str | None = None
    # The name that the store had when the model first named it.
    store_identity: str | None = None

    @classmethod
    def resolve(cls, site: Site, owner: Relation | None, declared: DeclaredFiles) -> Self | None:
        if not owner or not (at := site.template(owner, declared.template, "at" if declared.at else "under")):
            return None
        return cls(
            place(site.path),
            owner.table,
            at,
            declared.store,
            folders.kept(declared.keep, declared.under),
            declared.under and declared.under[-1],
            declared.store,
            optional=declared.optional,
            owns=declared.owns,
        )

    @property
    def _at_any_depth(self) -> bool:
        return not self.owns and self.ending == "/" and self.at[::2] == (ANY_DEPTH, "/") and len(self.at) == 3

    def misspellings(self) -> Iterator[str]:
        yield from super().misspellings()
        yield from misspellings.in_locators(self.at[1:] if self._at_any_depth else self.at, self.keep)
        if self._at_any_depth:
            yield from misspellings.at_any_depth(self.table, self.reads[0])

    @property
    def templates(self) -> Sequence[Template]:
        return [self.at]

    @property
    def base_id(self) -> str:
        return sql.digest(
            self.table.identity, self.table.lasting_template(self.at), self.store_identity, *(self.ending or ())
        )

    def values(self, text: TextOf = lambda field: sql.value_of(field, "t.")) -> list[str]:
        return [sql.bounded(sql.joined(self.at, folders.guarded(text) if self.ending else text))]

    def compile(self, model: Model, lookups: Lookups) -> RuleRow:
        purpose = f"finds the live rows that name an object, for {self.place}"
        found = lookups.by_locator(self.table, self.at, purpose, self.when)
        row = RuleRow(self.id, self.table.sql, store=self.store or "", keep=self.keep, optional=self.optional)
        return row._replace(ending=self.ending, **found._asdict())

    async def trial(self, model: Model, sampler: Sampler, objects: Objects) -> tuple[Reach, list[Caution]]:
        return await FilesTrial(self, model.of(FilesRule), sampler, objects).run(sampler.relation(self.table))

    def review(self, look: Look) -> Json:
        position = self.at.index(self.reads[0])
        around = [templates.written(self.at[:position]), templates.written(self.at[position + 1 :])]
        named = self._object_names(look) if self.owns else None
        if named and self.ending:
            named = folders.naming_inside(named, self.ending)
        return {"files": True, "named": named, "advice": {"store": self.store, "around": around, "ending": self.ending}}

    def own_names(self, look: Look) -> list[str]:
        texts = (look.text(self.table, field.bare) for field in self.reads)
        names = sql.array([look.rendered(self.table, self.at), *texts])
        if not (listed := list_in(self.at)):
            return [names]
        each = f"ARRAY(SELECT unnest({names}) FROM {look.items(self.table, self.at)})"
        # A column that is nothing but the list is answered whole, in the form in which it is sampled.
        column = f"t.{sql.identifier(listed.column)}"
        whole = f"to_json({column})" if self.table.columns[listed.column].kind == "array" else column
        return [each, sql.array([f'left({whole}::text, 200000) COLLATE "C"'] * (listed.keys == (EACH,)))]

    def _object_names(self, look: Look) -> str:
        single = len(fields(self.at)) == 1
        field = look.text(self.table, self.reads[0]) if single else "NULL::text"
        key = look.text(self.table, Field(name)) if (name := look.model.keys.get(self.table)) else "NULL::text"
        locators = f"SELECT {look.rendered(self.table, self.at)}, {field}, {key}, t.reconciler_ties"
        locators += f" FROM live t, {look.items(self.table, self.at)} WHERE {self.applies(installed=look.installed)}"
        if look.pending:
            locator = '(c.rendered[1] COLLATE "C")'
            field = sql.between(locator, *sql.around(self.at)) if single else "NULL"
            locators += f""" UNION ALL SELECT {locator}, {field}, NULL, (SELECT deleted FROM rule)
                FROM knowledge_lifecycle.{look.pending} c WHERE c.rule = '{self.id}'"""
        keep = sql.array(sql.literal(each) for rule in look.model.of(FilesRule) for each in rule.keep)
        return _OBJECT_NAMES.format(locators=locators, keep=keep)

    @classmethod
    def sketch(cls, declared: DeclaredFiles) -> Sketch:
        what = f"{'all under ' if declared.under else ''}{declared.template}"
        where = [f"in {declared.store}"] if declared.store else []
        return Sketch(thing=[what, *where], label=[] if declared.owns else ["only keeps"], owns=declared.owns)

    async def explain(self, scene: Scene, rows: Sequence[Row]) -> Mapping[Row, list[Node]]:
        return await files_explain.explain(self, scene.model.of(FilesRule), scene, rows)

    def named_objects(self) -> str:
        store, keep = sql.literal(self.store or ""), sql.array(map(sql.literal, self.keep))
        # What such a rule only borrows may lie anywhere, so it says nothing about the settings.
        expected = conditions.met(self.table, self.when) if self.owns or not self.optional else "false"
        return f"""SELECT locator, {store}, expected AND locator <> ALL ({keep})
            FROM (SELECT {sql.locator(self.at, "t.")}, {expected}
                FROM {self.table.sql} t, {sql.items(self.at, "t.", kept=True)}
                WHERE {conditions.live(self.table)} OFFSET 0) l (locator, expected)
            WHERE locator IS NOT NULL
            UNION ALL SELECT unnest({keep}), {store}, false"""

    def _is_other_half_of(self, other: "FilesRule") -> bool:
        """One takes what follows a text in a column, and the other the values that do not begin with that text."""
        mine, theirs = self.reads[0], other.reads[0]
        cuts = {each for field in (mine, theirs) for each in field.filters[:1]}
        is_split = {each.name for each in cuts} == {"after", "before"} and len({each.arguments for each in cuts}) == 1
        return is_split and (self.table, self.ending, mine.bare) == (other.table, other.ending, theirs.bare)

    def incomplete_locators(self, model: Model, length: int) -> str | None:
        if self.at == (self.reads[0].bare,) or self._at_any_depth:
            return None

        def text(field: Field) -> str:
            """A value of which the filters leave nothing may still name an object."""
            return f"coalesce(nullif({sql.value_of(field, 't.')}, ''), {sql.value_of(field.bare, 't.')})"

        parts = (sql.literal(part) if isinstance(part, str) else text(part) for part in self.at)
        halves = (each for each in model.of(FilesRule) if self._is_other_half_of(each) and not list_in(each.at))
        unrendered = " AND ".join(f"{sql.rendered(each.at, 't.')} IS NULL" for each in (self, *halves))
        return f"""SELECT right(concat({", ".join(parts)}), {length})
            FROM {self.table.sql} t, {sql.items(self.at, "t.", kept=True)}
            WHERE {unrendered} AND {conditions.live(self.table)}"""

    def owned_objects(self) -> str:
        locator, keep = sql.locator(self.at, "t."), sql.array(map(sql.literal, self.keep))
        return f"""SELECT {locator}, {sql.literal(self.store or "")}
            FROM {sql.items(self.at, "t.")} WHERE {locator} <> ALL ({keep}) AND {self.applies()}"""
