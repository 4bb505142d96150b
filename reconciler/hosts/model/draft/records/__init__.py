"""Proposes `vectors` rules from the names of a store's collections, and from the first records of a few."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from reconciler.hosts.model import templates
from reconciler.hosts.model.draft.guesses import Draft, VectorsGuess
from reconciler.hosts.model.draft.ownership import ENOUGH, Judge
from reconciler.hosts.model.draft.records.claims import Claim, Column, columns_of, find_claims
from reconciler.hosts.model.draft.records.owners import Owners, distinct, is_partition, overlap
from reconciler.hosts.model.draft.samples import Sample, is_private
from reconciler.hosts.model.draft.tokens import Vocabulary, is_generated
from reconciler.hosts.model.glance import Glance, usual_keys
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import Field, Template
from reconciler.reasons import Reason
from reconciler.stores.records import ID, Record

LISTED = 10_000
# How many spellings are tried, of the collections' names and of each key's values.
_NAME_SPELLINGS = 40
_VALUE_SPELLINGS = 4
_KEYS = 30
# How many records are read: from each of a few collections that are named after rows, and from each of the others.
_MEMBERS, _MEMBER_RECORDS = 8, 250
_FIXED, _FIXED_RECORDS = 12, 2000
_FAMILIES = 12
_SUGGESTIONS = 3
_LOOK_UPS = 20
_OUTLINES = 5


class _Rule(NamedTuple):
    sample: Sample
    collection: Template
    # Empty for `drop`.
    where: Mapping[str, Template]
    sampled: int
    found: int
    doubt: str | None


class StoreDraft:
    def __init__(self, glance: Glance, sampler: Sampler, vocabulary: Vocabulary, samples: Collection[Sample]) -> None:
        self._glance = glance
        self._sampler = sampler
        self._vocabulary = vocabulary
        self._samples = [each for each in samples if not each.has_vectors]
        # A `rows` rule serves these better.
        self._own_tables = {each.relation.label for each in samples if each.has_vectors}
        self._judge = Judge(sampler, vocabulary, self._samples)
        self._owners = Owners(sampler, self._judge, self._samples)

    async def add_to(self, draft: Draft, names: Sequence[str]) -> None:
        families = await self._families(names)
        rules = [rule for family in families for rule in await self._of_family(family, names)]
        named = {name for each in families if _is_family(each) for name in _members(each, names)}
        unexplained = [name for name in names if name not in named and name not in self._own_tables]
        for name in self._fixed(unexplained):
            if found := await self._of_fixed(name):
                rules += found
                unexplained.remove(name)
        draft.vectors += [await self._tried(rule) for rule in rules]
        draft.seen += self._describe(names, unexplained)

    async def _claims(self, columns: Collection[Column]) -> list[Claim]:
        claims = await find_claims(self._sampler, self._judge, self._samples, columns)
        return [claim for each in claims.values() for claim in each]

    async def _families(self, names: Sequence[str]) -> list[Claim]:
        """The spellings under which collections are named after the rows of a table."""
        columns = columns_of(None, dict(enumerate(names)), self._vocabulary, _NAME_SPELLINGS)
        claims = sorted(await self._claims(columns), key=lambda each: (-each.naming, -len(each.found)))
        sure = [each for each in claims if not each.doubt]
        likely = [each for each in claims if each.doubt and (_is_family(each) or each.naming)]
        open_ones = [each for each in likely if not any(overlap(each, other) for other in sure)]
        return [*sure[:_FAMILIES], *open_ones[:_SUGGESTIONS]]

    async def _of_family(self, family: Claim, names: Sequence[str]) -> list[_Rule]:
        rules = [_rule(family, family.column.spelling.of(family.key_column), family.doubt)]
        if family.doubt:
            return rules
        records: list[Record] = []
        keys: list[str] = []
        members = sorted(family.holders)
        for number in members[:: len(members) // _MEMBERS + 1]:
            records += (page := await self._glance.first(names[number], _MEMBER_RECORDS))
            keys += [family.column.values[number]] * len(page)
        outer = Claim(Column(None, family.column.spelling, dict(enumerate(keys))), family.sample, family.found)
        claims = distinct([outer, *await self._in_records(records, "")])
        for inner in claims:
            if inner.sample is not outer.sample and not self._owners.doubt(inner, claims):
                rules += await self._composite(outer, inner, None)
        return rules

    async def _of_fixed(self, name: str) -> list[_Rule]:
        claims = distinct(await self._in_records(await self._glance.first(name, _FIXED_RECORDS), name))
        likely = [each for each in claims if not each.doubt] or claims
        doubts = {each: self._owners.doubt(each, likely) for each in claims}
        sure = [each for each in claims if not doubts[each]]
        suggested = [each for each in claims if doubts[each]][:_SUGGESTIONS]
        rules = [_rule(each, (name,), doubts[each]) for each in (*sure, *suggested)]
        for outer in filter(is_partition, sure):
            for inner in (each for each in sure if each.sample is not outer.sample and overlap(outer, each)):
                # The inner table has its rule already.
                rules += (r for r in await self._composite(outer, inner, name) if r.sample is not inner.sample)
        return rules

    async def _in_records(self, records: Sequence[Record], collection: str) -> list[Claim]:
        ids = {number: each.id for number, each in enumerate(records)}
        columns = columns_of(ID, ids, self._vocabulary, _VALUE_SPELLINGS, collection)
        for key in [each for each in usual_keys(records, 0) if not is_private(Field(each))][:_KEYS]:
            texts = {number: each.fields[key] for number, each in enumerate(records) if key in each.fields}
            columns += columns_of(key, texts, self._vocabulary, _VALUE_SPELLINGS)
        # A page's number is the key of some row too.
        return [each for each in await self._claims(columns) if each.is_unmistakable or each.naming]

    async def _composite(self, outer: Claim, inner: Claim, collection: str | None) -> list[_Rule]:
        rules = []
        for link in (await self._owners.links(outer, inner))[:_SUGGESTIONS]:
            around = outer.column.spelling.of(link.outer)
            where = {outer.column.key: around} if outer.column.key else {}
            where[inner.column.key or ID] = inner.column.spelling.of(link.inner)
            name = (collection,) if collection else around
            rules.append(_Rule(link.sample, name, where, link.sampled, link.found, link.doubt))
        return rules

    def _fixed(self, names: Iterable[str]) -> list[str]:
        """The names that the application has chosen. Among many, most are likelier its users' words."""
        plain = [name for name in names if not is_generated(name) and not self._vocabulary.has_value(name)]
        return (plain if len(plain) <= _FIXED else list(filter(self._vocabulary.knows, plain)))[:_FIXED]

    async def _tried(self, rule: _Rule) -> VectorsGuess:
        """From the rows' side, as `model check` will."""
        doubt, is_found = rule.doubt, False
        items = await self._sampler.rendered(rule.sample.relation, [rule.collection, *rule.where.values()]) or []
        for some in (items[:_LOOK_UPS], items[_LOOK_UPS:]):
            if not is_found:
                counts = (await self._glance.count(list(rule.where), some) or {}).values()
                is_found = any(isinstance(each, int) for each in counts)
                if Reason.FILTER_REFUSED in counts:
                    doubt = doubt or "the store refuses its filter, which may need an index"
        where = {key: templates.written(template) for key, template in rule.where.items()}
        id, optional = where.pop(ID, None), not is_found and not doubt and not self._glance.has_failed
        place = rule.sample.relation.label, self._glance.name, templates.written(rule.collection)
        return VectorsGuess(*place, not rule.where, where, id, rule.sampled, rule.found, optional, doubt)

    def _describe(self, names: Sequence[str], unexplained: Sequence[str]) -> list[str]:
        store = self._glance.name
        if not names and not self._glance.has_failed:
            return [f"The {store} store holds no collection."]
        outlines = Counter(map(self._vocabulary.outline, unexplained)).most_common(_OUTLINES)
        heading = (
            f"No rule explains {len(unexplained):,} of the {len(names):,} collections listed in the {store} store. "
            "With N for a number and * for other text:"
        )
        return [heading] * bool(outlines) + [f"  {count:,} like {quoted(outline)}" for outline, count in outlines]


def _is_family(claim: Claim) -> bool:
    return claim.is_unmistakable or len(claim.found) >= ENOUGH


def _members(family: Claim, names: Sequence[str]) -> list[str]:
    """With its orphans."""
    alike = family.alike
    return [names[number] for number, value in family.column.values.items() if value in alike]


def _rule(claim: Claim, collection: Template, doubt: str | None) -> _Rule:
    column = claim.column
    where = {} if column.key is None else {column.key: column.spelling.of(claim.key_column)}
    sampled = column.tried if where or claim.doubt else claim.alike.intersection(column.tried)
    return _Rule(claim.sample, collection, where, len(sampled), len(claim.found), doubt)
