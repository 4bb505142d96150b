"""Which of the tables whose keys the same records hold owns those records, and which table links two of them."""

from collections.abc import AsyncIterator, Collection, Sequence
from itertools import islice, product
from typing import NamedTuple

from reconciler.hosts.model.draft.ownership import Judge
from reconciler.hosts.model.draft.records.claims import Claim
from reconciler.hosts.model.draft.samples import Sample, can_name
from reconciler.hosts.model.draft.tokens import singulars
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import Field
from reconciler.hosts.model.values import words

# The key by which Qdrant advises to part one collection into many.
_PARTITION = "tenant_id"
# Where records hold an id under several keys, these are the indexed ones.
_INDEXED = ("ref_doc_id", _PARTITION)
_ROLES = {"by", "author", "creator", "editor", "owner", "uploader", "parent", "previous", "next"}
_PAIRS = 200
_COLUMNS = 4


class Link(NamedTuple):
    """A table whose rows have both the key of a collection's owner and that of its records' owner."""

    sample: Sample
    outer: str
    inner: str
    sampled: int
    found: int
    doubt: str | None


def is_partition(claim: Claim) -> bool:
    """Whether its values part the store, as the names of collections do."""
    return claim.column.key in (None, _PARTITION)


def overlap(one: Claim, other: Claim) -> bool:
    return bool(one.holders & other.holders)


def _role(claim: Claim) -> bool:
    return bool(_ROLES.intersection(words((claim.column.key or "").rpartition(".")[2])))


def distinct(claims: Sequence[Claim]) -> list[Claim]:
    """Without those that find the same records for the same rows as another."""
    kept: list[Claim] = []

    def rank(each: Claim) -> tuple[object, ...]:
        name = (each.column.key or "").rpartition(".")[2]
        return each.column.key is not None, _role(each), -len(each.holders), name not in _INDEXED, -each.naming

    for each in sorted(claims, key=rank):
        pairs = {(number, each.column.values[number]) for number in each.holders}
        if not any(other.sample is each.sample and pairs <= other.column.values.items() for other in kept):
            kept.append(each)
    return kept


class Owners:
    def __init__(self, sampler: Sampler, judge: Judge, samples: Collection[Sample]) -> None:
        self._sampler = sampler
        self._judge = judge
        self._samples = samples

    def doubt(self, claim: Claim, others: Collection[Claim]) -> str | None:
        """Records also name their author or their category, and must outlive those."""
        if claim.doubt or is_partition(claim):
            return claim.doubt
        if _role(claim):
            return "its key names a related row, which need not be the owner"
        for other in others:
            if other is not claim and overlap(claim, other) and not _role(other) and not self._is_finer(claim, other):
                return f"the same records name rows of {quoted(other.table)}, which may be their owners"
        return None

    def _is_finer(self, claim: Claim, other: Claim) -> bool:
        down, up = (bool(self._references(a.sample, b)) for a, b in ((claim, other), (other, claim)))
        if down != up:
            return down
        both = claim.column.values.keys() & other.column.values.keys()
        mine, theirs = ({each.column.values[number] for number in both} for each in (claim, other))
        return is_partition(other) or len(mine) > len(theirs)

    def _references(self, sample: Sample, claim: Claim) -> list[Field]:
        """The columns of a table that refer to the claim's table."""
        return [each for each in _scalars(sample) if self._judge.target(sample, each) == claim.table]

    async def links(self, outer: Claim, inner: Claim) -> list[Link]:
        """The inner table itself if it has the outer key, and otherwise those that have both."""
        both = sorted(outer.holders & inner.holders)
        pairs = list(dict.fromkeys((outer.column.values[n], inner.column.values[n]) for n in both))[:_PAIRS]
        key = Field(inner.key_column)
        own = self._references(inner.sample, outer)
        if outer.is_unmistakable:
            own += [each for each in _scalars(inner.sample) if each not in (*own, key)]
        if found := [each async for each in self._holding(inner.sample, [(each, key) for each in own], pairs)]:
            return [max(found, key=lambda each: each.found)]
        links = []
        for sample in (each for each in self._samples if each not in (outer.sample, inner.sample)):
            columns = islice(product(self._references(sample, outer), self._references(sample, inner)), _COLUMNS)
            async for link in self._holding(sample, list(columns), pairs):
                is_link = _is_link_table(link, outer, inner)
                links.append(link if is_link else link._replace(doubt="its table may only refer to both rows"))
        return [each for each in links if not each.doubt] or links

    async def _holding(
        self, sample: Sample, columns: Sequence[tuple[Field, Field]], pairs: Sequence[tuple[str, str]]
    ) -> AsyncIterator[Link]:
        for outer, inner in columns:
            if found := await self._sampler.existing(sample.relation, [outer, inner], pairs):
                doubt = None if len(found) * 2 >= len(pairs) else "most sampled records match no row of its table"
                yield Link(sample, outer.column, inner.column, len(pairs), len(found), doubt)


def _scalars(sample: Sample) -> list[Field]:
    return [each for each in sample.values if not each.keys and can_name(sample.relation, each)]


def _is_link_table(link: Link, outer: Claim, inner: Claim) -> bool:
    relation = link.sample.relation
    ends = {word for each in (outer, inner) for word in singulars(each.sample.relation.name)}
    return set(relation.primary_key) == {link.outer, link.inner} or ends.issuperset(singulars(relation.name))
