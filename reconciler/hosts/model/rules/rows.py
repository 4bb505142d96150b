"""A `rows` rule: each row owns the rows of a target table whose columns equal what templates render."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator

from reconciler.hosts.model import comparisons, misspellings, names, shapes, sql, templates, tenants
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.lookups import Lookups
from reconciler.hosts.model.mistakes import Mistake, place, quoted
from reconciler.hosts.model.names import BadName
from reconciler.hosts.model.objects import Objects
from reconciler.hosts.model.relations import ForeignKey, Relation
from reconciler.hosts.model.rules import deleted_referrers, rows_explain, rows_guards, rows_lookups
from reconciler.hosts.model.rules.condition_schema import DeclaredCondition
from reconciler.hosts.model.rules.derived import is_derived
from reconciler.hosts.model.rules.rule import LEAKS, Json, Look, Model, Reach, Rule, RuleRow, Sketch, TextOf, places
from reconciler.hosts.model.rules.schema import MAX_WHERE_COLUMNS, Section, Site, TemplateText, Text, flattened
from reconciler.hosts.model.rules.turns import turns
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import Column, Field, Table, Template, fields, list_in

_UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"


def _scalar_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int) else value


def _selective(where: dict[str, str]) -> dict[str, str]:
    if len(where) > MAX_WHERE_COLUMNS:
        raise ValueError(f"may compare at most {MAX_WHERE_COLUMNS} columns")
    if not any(map(templates.names_a_column, where.values())):
        raise ValueError('needs a value that names a column of the deleted row in braces, as in { file_id = "{id}" }')
    return where


WhereValue = Annotated[TemplateText, BeforeValidator(_scalar_as_text)]


class DeclaredRows(Section):
    table: Text
    where: Annotated[dict[Text, WhereValue], BeforeValidator(flattened), AfterValidator(_selective)]
    unless: list[Text] = []
    unless_mentioned: list[Text] = []
    by: Text | None = None
    sweep: bool = False
    derived: bool | None = None
    optional: bool = False
    when: DeclaredCondition | None = None


def _key(site: Site, target: Relation | None, declared: DeclaredRows) -> str | None:
    """The column that `unless` and `unless_mentioned` look for."""
    guards = [name for name in ("unless", "unless_mentioned") if getattr(declared, name)]
    if declared.by and not guards:
        site.mistakes.append(Mistake((*site.path, "by"), "has no effect without `unless` or `unless_mentioned`"))
    if not target:
        return None
    if not declared.by:
        message = f"needs a primary key of a single column on {quoted(target.label)}, or a column under `by`"
        site.mistakes.extend(Mistake((*site.path, name), message, in_file=False) for name in guards if not target.key)
        return target.key
    with site.at("by"):
        field = names.field(target, declared.by)
        if field.keys or target.columns[field.column].kind in ("json", "array", "vector"):
            raise BadName(f"{quoted(declared.by)} must be a column that holds one value, and no JSON or array")
        return field.column
    return None


def _guards(site: Site, key: str, declared: list[str]) -> tuple[Column, ...]:
    """The columns of `unless` or `unless_mentioned`, whichever `key` is."""
    columns = []
    for number, name in enumerate(declared):
        with site.at(key, number):
            relation, column = site.tables.column(name)
            if key == "unless" and column.kind in ("json", "array"):
                raise BadName(f"{quoted(name)} holds JSON or an array, not one key; list it in unless_mentioned")
            if key == "unless_mentioned" and column.kind == "bytea":
                raise BadName(f"{quoted(name)} holds bytes, in which a mention cannot be found")
            columns.append(Column(relation.table, column.name))
    return tuple(dict.fromkeys(columns))


@dataclass(frozen=True)
class RowsRule(Rule):
    kind = "rows"
    section = DeclaredRows

    target: Table
    # Each field of the target, with the template that it must equal.
    where: tuple[tuple[Field, Template], ...]
    # The column under `by`, or else the target's primary key if that is a single column.
    key: str | None
    # What the file says of `derived`.
    said_derived: bool | None = None
    primary_key: str | None = attribute(default=None, compare=False)
    # As RuleRow has it.
    turn: int = attribute(default=0, compare=False)
    # Whether a foreign key makes its rows go before their owner.
    goes_first: bool = attribute(default=False, compare=False)
    referrers: tuple[deleted_referrers.Referrer, ...] = ()

    @classmethod
    def resolve(cls, site: Site, owner: Relation | None, declared: DeclaredRows) -> Self | None:
        target = None
        with site.at("table"):
            target = site.tables.table(declared.table)
        where = []
        for name, text in declared.where.items():
            template = owner and site.template(owner, text, "where", name)
            with site.at("where", name):
                if target and (field := names.field(target, name)) and template:
                    where.append((field, template))
        key = _key(site, target, declared)
        unless = _guards(site, "unless", declared.unless)
        mentioned = _guards(site, "unless_mentioned", declared.unless_mentioned)
        if not owner or not target or len(where) < len(declared.where):
            return None
        rule = cls(place(site.path), owner.table, target.table, tuple(where), key, declared.derived, target.key)
        return replace(
            rule, sweep=declared.sweep, optional=declared.optional, unless=unless, unless_mentioned=mentioned
        )

    def completed(self, model: Model, keys: Sequence[ForeignKey]) -> Self:
        rules, tie = model.of(RowsRule), (self.target.sql, self.table.sql, False)
        return replace(
            self,
            derived=is_derived(self, rules, model.tenants, keys),
            turn=turns(rules, keys)[self.target.sql],
            goes_first=any((each.source, each.target, each.cascades) == tie for each in keys),
            referrers=tuple(deleted_referrers.referrers(self, rules, keys)),
        )

    @property
    def by(self) -> str | None:
        """Its key, if that is not the primary key. It can then be NULL, and several rows can share it."""
        return self.key if self.key != self.primary_key else None

    def misspellings(self) -> Iterator[str]:
        yield from super().misspellings()
        yield from misspellings.in_values(self.templates)
        yield from misspellings.outside_templates(*(field for field, _ in self.where))

    def refusal(self, tenant: Field | None) -> str | None:
        incomparable = (self._incomparable(field, template) for field, template in self.where)
        return super().refusal(tenant) or next(filter(None, incomparable), None)

    def _incomparable(self, field: Field, template: Template) -> str | None:
        sources, column = fields(template), self.target.columns[field.column]
        collations = {comparisons.of(self.table, each).collation for each in sources} | {column.collation}
        if len(collations - {None}) > 1:
            return (
                f"{quoted(column.name)} and its template's columns have different collations, "
                "which cannot both be heeded"
            )
        if not sources or comparisons.is_known(self.target, field):
            return None
        if template == (Field(sources[0].column),) and self.table.columns[sources[0].column].type == column.type:
            return None
        return (
            f"{quoted(column.name)} has the type {column.type}, which can only be compared with one column of the "
            "same type, because a live owner might spell an equal value differently"
        )

    @property
    def compared(self) -> list[tuple[Field, Template]]:
        """`where` in the order of an item's values."""
        return sorted(self.where, key=lambda pair: self.target.lasting(pair[0]))

    @property
    def templates(self) -> Sequence[Template]:
        return [template for _, template in self.compared]

    @property
    def affected(self) -> Table:
        return self.target

    def columns(self) -> Iterator[Column]:
        yield from super().columns()
        yield from (guards := (*self.unless, *self.unless_mentioned))
        if guards and self.key:
            yield Column(self.target, self.key)
        yield from (Column(self.target, field.column) for field, _ in self.where)

    @property
    def base_id(self) -> str:
        return sql.digest(self.table.identity, self.claim, list(map(self.table.lasting_template, self.templates)))

    @property
    def claim(self) -> str:
        return sql.digest(self.target.identity, [self.target.lasting(field).stored for field, _ in self.compared])

    def values(self, text: TextOf = lambda field: sql.value_of(field, "t.")) -> list[str]:
        return [comparisons.of(self.target, field).fold(sql.joined(each, text)) for field, each in self.compared]

    def compile(self, model: Model, lookups: Lookups) -> RuleRow:
        owners = [rows_lookups.owners(other, lookups) for other in self._co_owners(model)]
        by_key, by_tenant = self.rendered_from_key_and_tenant(model)
        row = RuleRow(
            self.id,
            self.table.sql,
            target=self.target.sql,
            claim=self.claim,
            matches=rows_lookups.matches(self, lookups),
            owned=f"({' OR '.join(each.exists for each in owners)})",
            linked="false",
            tenant=tenants.tenant(field, "t.") if (field := model.tenants.get(self.target)) else None,
            guards=sorted({column.table.sql for column in (*self.unless, *self.unless_mentioned)}),
            derived=self.derived,
            values_of=sql.array(
                comparisons.of(self.target, field).fold(sql.text_of(field, "t.")) for field, _ in self.compared
            ),
            by_key=by_key,
            by_tenant=by_tenant,
            renders=f"SELECT {sql.array(self.values())} FROM {sql.items(self.reads, 't.')} WHERE {self.applies()}",
            owners=" UNION ALL ".join(each.rows for each in owners),
            pairs=self._pairs(),
            turn=self.turn,
        )
        guarded = rows_guards.with_guards(self, row, lookups) if self.key else row
        return deleted_referrers.with_referrers(self, guarded, lookups)

    def _pairs(self) -> dict[str, str] | None:
        pairs = {
            field.column: source.column
            for field, template in self.where
            for source in fields(template)
            if not field.keys and template == (Field(source.column),)
        }
        return pairs if len(pairs) == len(self.where) and not self.when else None

    def _co_owners(self, model: Model) -> list["RowsRule"]:
        """The rules that find their rows by the same columns, with this one first.

        One whose column is under `unless` is left out, so that a receipt counts the row that it keeps as linked.
        """

        def is_link(other: RowsRule) -> bool:
            links = (each.name for each in self.unless if each.table == other.table)
            return any(other.where == ((Field(self.key or ""), (Field(name),)),) for name in links)

        alike = (other for other in model.of(RowsRule) if other.target == self.target and other != self)
        return [self, *(other for other in alike if other.claim == self.claim and not is_link(other))]

    async def trial(self, model: Model, sampler: Sampler, objects: Objects) -> tuple[Reach, list[Caution]]:
        owner, target = sampler.relation(self.table), sampler.relation(self.target)
        compared, wanted = zip(*self.where, strict=True)
        rows = await sampler.rendered(owner, wanted, when=self.when)
        existing = None if rows is None else await sampler.existing(target, compared, rows)
        found = None if rows is None or existing is None else sum(row in existing for row in rows)
        cautions = []
        if rows and found == 0 and not self.optional:
            where = ", ".join(f"{templates.name_of(field)} = {templates.written(each)}" for field, each in self.where)
            detail = f"No sampled row of {quoted(owner.label)} leads to a row of {quoted(target.label)}."
            caution = Caution(self.place, "nothing_found", None, detail)
            filled = " AND ".join(f"{sql.identifier(field.column)} IS NOT NULL" for field in compared)
            if await sampler.fetch(target.label, f"SELECT FROM {target.sql} WHERE {filled} LIMIT 1"):
                caution = caution._replace(
                    ignore=f"nothing_found: {owner.label} to {target.label} where {where}",
                    at_stake=LEAKS + "With `sweep`, rows that are in use could pass for ownerless.",
                    answer="Correct the columns and templates in `where`. If such rows are rare, add to the rule:",
                    lines=["optional = true"],
                )
            cautions.append(caution)
        if self.unless_mentioned and self.key and target.columns[self.key].kind == "integer":
            label = f"{target.label}.{self.key}"
            detail = (
                f"{quoted(label)} is an integer, which is a poor fit for `unless_mentioned`: "
                "any equal number in the text keeps the row."
            )
            cautions.append(Caution(self.place, "integer_mentions", label, detail))
        return Reach(self.place, "rows", None if rows is None else len(rows), found, self.derived), cautions

    def review(self, look: Look) -> Json:
        # With a second field, another row that holds the same key need not render the same values.
        owners = [other for other in self._co_owners(look.model) if len({each.bare for each in other.reads}) == 1]
        owning = [Column(other.table, other.reads[0].column) for other in owners]
        return {
            "files": False,
            "named": " UNION ALL ".join(filter(None, self._named(look))) or None,
            "by": self.by,
            "links": places(self.unless),
            "mentions": places(self.unless_mentioned),
            "owners": places([*owning, *([Column(self.target, self.by)] if self.by else [])]),
            "advice": {
                "unless": [column.label for column in self.unless],
                "unless_mentioned": [column.label for column in self.unless_mentioned],
            },
        }

    def edge(self, look: Look) -> Json:
        """How a row of the target goes with its owner. Rows that are found by the same values of one go together."""
        return {
            "tie": " ".join([self.table.sql, *(templates.written(template) for _, template in self.where)]),
            "owner": self.table.sql,
            "member": self.target.sql,
            "items": look.items(self.table, self.reads) if list_in(self.reads) else None,
            "of_owner": ", ".join(look.if_owned(self, look.rendered(self.table, each)) for _, each in self.where),
            "of_member": ", ".join(look.text(self.target, field) for field, _ in self.where),
        }

    def _named(self, look: Look) -> Iterator[str | None]:
        """Under `by`, a reference to the primary key is evidence too, although no `unless` can answer it."""
        yield self._keys(look, self.key, "key")
        if self.by:
            yield self._keys(look, self.primary_key, "primary")

    def _keys(self, look: Look, column: str | None, how: str) -> str | None:
        """Derived rows may be referred to, and any number is the key of some row."""
        if self.derived or not column or (kind := self.target.columns[column].kind) == "integer":
            return None
        key = f"t.{sql.identifier(column)}"
        if kind == "uuid":
            found = f"{key} = ANY (ARRAY(SELECT c.value::uuid FROM candidates c WHERE c.value ~ '{_UUID}'))"
        else:
            found = f'{key}::text = ANY (ARRAY(SELECT c.value FROM candidates c) COLLATE "default")'
        fits = (f"{look.text(self.target, field)} ~ {shapes.pattern(template, {})}" for field, template in self.where)
        edge = self.edge(look)
        siblings = f"""{sql.literal(edge["tie"] + "/")} || lower(concat_ws('/', {edge["of_member"]}) COLLATE "C")"""
        return f"""SELECT {key}::text COLLATE "C", '{how}', t.reconciler_ties || ({siblings}) FROM every t
            WHERE {" AND ".join([found, *fits])}"""

    @classmethod
    def sketch(cls, declared: DeclaredRows) -> Sketch:
        by = f" its {declared.by}" if declared.by else ""
        links = [(f"links{by}", name) for name in declared.unless]
        mentions = [(f"mentions{by}", name) for name in declared.unless_mentioned]
        where = [f"{name} = {template}" for name, template in declared.where.items()]
        return Sketch(declared.table, label=where, keepers=[*links, *mentions])

    async def explain(self, scene: Scene, rows: Sequence[Row]) -> Mapping[Row, list[Node]]:
        return await rows_explain.explain(self, self._co_owners(scene.model), scene, rows)

    def owned_rows(self, pieces: RuleRow) -> str:
        rendered = f"SELECT {sql.array(self.values())} FROM {sql.items(self.reads, 't.')}"
        return f"""SELECT f.* FROM ({rendered}) i (rendered), LATERAL (
            SELECT t.tableoid, t.ctid FROM {self.target.sql} t WHERE {pieces.matches} OFFSET 0) f
            WHERE {self.applies()}"""
