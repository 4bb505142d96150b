"""Finds the tables whose keys stand in collections' names or in records."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from reconciler.hosts.model.draft.ownership import ENOUGH, Judge
from reconciler.hosts.model.draft.records.spellings import Spelling, readings
from reconciler.hosts.model.draft.samples import Sample, can_name
from reconciler.hosts.model.draft.tokens import Vocabulary, is_generated, is_number, singulars
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.values import named_after

_VALUES = 200


@dataclass(eq=False)
class Column:
    """Texts that have one spelling: collections' names if `key` is None, and else what records have under that key."""

    key: str | None
    spelling: Spelling
    # What may be a row's key, by the number of the name or the record.
    values: dict[int, str]
    # More words that may say whose they are.
    title: str = ""

    @property
    def tried(self) -> list[str]:
        distinct = list(dict.fromkeys(self.values.values()))
        return distinct[:: len(distinct) // _VALUES + 1]


@dataclass(eq=False)
class Claim:
    """Some of a column's values are keys of this table."""

    column: Column
    sample: Sample
    found: set[str]
    doubt: str | None = None

    @property
    def table(self) -> str:
        return self.sample.relation.label

    @property
    def key_column(self) -> str:
        assert self.sample.key
        return self.sample.key.column

    @property
    def holders(self) -> set[int]:
        return {number for number, value in self.column.values.items() if value in self.found}

    @property
    def alike(self) -> set[str]:
        """The values that look like its keys, so with those of rows that are gone."""
        forms = {_form(key) for key in self.found}
        return {value for value in self.column.values.values() if _form(value) in forms}

    @property
    def is_unmistakable(self) -> bool:
        return all(map(is_generated, self.found))

    @property
    def naming(self) -> float:
        """How much of the table's name stands beside its keys. Django puts its application's name first."""
        key = (self.column.key or "").rpartition(".")[2]
        said = singulars(f"{key} {self.column.spelling.fixed_text} {self.column.title}")
        name = singulars(self.sample.relation.name)
        if not name or not (name[-1] in said or named_after(key, self.sample.relation)):
            return 0
        return (1 + sum(word in said for word in name[:-1])) / len(name)


def _form(value: str) -> int | str:
    return 0 if is_number(value) else len(value) if is_generated(value) else value


def columns_of(
    key: str | None, texts: Mapping[int, str], vocabulary: Vocabulary, most: int, title: str = ""
) -> list[Column]:
    """The commonest spellings among the texts, of those whose fixed text may be printed."""
    alike: defaultdict[Spelling, dict[int, str]] = defaultdict(dict)
    read = {text: list(readings(text)) for text in set(texts.values())}
    for number, text in texts.items():
        for spelling, value in read[text]:
            alike[spelling][number] = value

    def is_layout(spelling: Spelling) -> bool:
        # The fixed text of a single value could be anything.
        varies = len(set(alike[spelling].values())) > 1
        if not varies and not vocabulary.knows(spelling.fixed_text):
            return False
        return all(vocabulary.censored(text) == text for text in (spelling.before, spelling.after))

    ranked = sorted(alike, key=lambda each: (-len(alike[each]), len(each.fixed_text)))
    return [Column(key, each, alike[each], title) for each in islice(filter(is_layout, ranked), most)]


async def find_claims(
    sampler: Sampler, judge: Judge, samples: Iterable[Sample], columns: Collection[Column]
) -> dict[Column, list[Claim]]:
    """With one query for each table."""
    tried = {column: column.tried for column in columns}
    values = {value for each in tried.values() for value in each}
    claims: dict[Column, list[Claim]] = {column: [] for column in columns}
    for sample in samples:
        if not sample.key or not sample.values.get(sample.key) or not can_name(sample.relation, sample.key):
            continue
        kind = sample.relation.columns[sample.key.column].kind
        wanted = [(value,) for value in values if _is_spelled_as(kind, value)]
        keys = {key for (key,) in await sampler.existing(sample.relation, [sample.key], wanted) or ()}
        for column in columns:
            if found := keys.intersection(tried[column]):
                claims[column].append(Claim(column, sample, found))
    return {column: _weighed(rivals, judge) for column, rivals in claims.items()}


def _is_spelled_as(kind: str, value: str) -> bool:
    """PostgreSQL reads more spellings than a template renders."""
    if kind == "uuid":
        return value.count("-") == 4 and value == value.lower()
    return kind != "integer" or value == "0" or not value.startswith("0")


def _weighed(claims: Sequence[Claim], judge: Judge) -> list[Claim]:
    """Of the tables that have the same values for keys, only one that stands out can be the owner."""

    def standing(each: Claim) -> tuple[bool, float]:
        assert each.sample.key
        return not judge.target(each.sample, each.sample.key), each.naming

    kept = []
    for each in claims:
        rivals = [o for o in claims if o is not each and len(o.found & each.found) * 2 >= len(each.found)]
        if any(standing(other) > standing(each) for other in rivals):
            continue
        kept.append(each)
        if equal := next((other for other in rivals if standing(other) == standing(each)), None):
            each.doubt = f"the keys of {quoted(equal.table)} match too"
        elif not each.is_unmistakable and not (each.naming and _is_frequent(each)):
            each.doubt = "numbers and plain words can match by chance"
    return kept


def _is_frequent(claim: Claim) -> bool:
    return len(claim.found) >= max(ENOUGH, len(claim.column.tried) / 2)
