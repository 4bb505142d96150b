"""Whether the rows for which a template finds objects own them. A wrong rule destroys data, so any doubt counts."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import product

from reconciler.hosts.model import templates
from reconciler.hosts.model.draft.candidates import Candidate
from reconciler.hosts.model.draft.samples import Sample
from reconciler.hosts.model.draft.tokens import Vocabulary, is_generated, is_number, singulars
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import EACH, Field, fields
from reconciler.hosts.model.values import named_after, words

# So many rows must have an object before anything but a generated name is believed.
ENOUGH = 3
_SUGGESTIONS_PER_PATTERN = 3


def _values(each: Candidate, field: Field) -> set[str]:
    return {value for value, _ in each.sample.values[field]}


def is_unmistakable(each: Candidate) -> bool:
    """Whether it holds a value that cannot be in a name by chance."""
    return any(all(map(is_generated, _values(each, field))) for field in each.reads)


def only_numbers(each: Candidate) -> bool:
    """Whether nothing but small numbers, and words that many rows share, tie its objects to its rows."""

    def tells_little(field: Field) -> bool:
        values = _values(each, field)
        if all(map(is_number, values)):
            return True
        return len(values) * 2 <= len(each.sample.values[field]) and not any("." in value for value in values)

    return not is_unmistakable(each) and all(map(tells_little, each.reads))


class Judge:
    def __init__(self, sampler: Sampler, vocabulary: Vocabulary, samples: Collection[Sample]) -> None:
        self._vocabulary = vocabulary
        self._samples = samples
        labels = {each.sql: each.label for each in sampler.tables.usable}
        self._targets = {
            (key.source, column): labels.get(key.target, key.target)
            for key in sampler.foreign_keys
            for column in key.columns
        }

    def reference(self, each: Candidate) -> str | None:
        """The table to which it refers, if it reads nothing but references."""
        targets = [self.target(each.sample, field) for field in each.reads]
        return targets[-1] if targets and all(targets) else None

    def target(self, sample: Sample, field: Field) -> str | None:
        if not field.keys and (target := self._targets.get((sample.relation.sql, field.column))):
            return target
        name = next(part for part in reversed((field.column, *field.keys)) if part != EACH)
        # Of `file` and `chat_file`, `file_id` means the first.
        named = (other.relation for other in self._samples if named_after(name, other.relation))
        meant = min(named, key=lambda relation: len(relation.name), default=sample.relation)
        return None if field == sample.key or meant is sample.relation else meant.label

    def doubt(self, each: Candidate) -> str | None:
        """What speaks against a computed rule by itself."""
        keyed, unmistakable = each.sample.key in each.reads, is_unmistakable(each)
        if each.sample.has_vectors:
            return "chunks usually cite a file and do not own it"
        if target := self.reference(each):
            return f"it reads only a reference to {quoted(target)}, whose rows are the likelier owners"
        if not each.distinct and (each.under or not unmistakable or self._reads_only_ids(each)):
            return "several rows give the same name, so its objects may belong to something else"
        # A plain word, as in `flags/{country}.png`, is likelier to pick one of the application's own files.
        if not keyed and not (self._is_own_name(each) if each.under else unmistakable or _reads_a_file_name(each)):
            return "it does not read its row's key, so its objects may belong to something else"
        if each.found < (1 if unmistakable else ENOUGH):
            return "so few rows can match by chance"
        if each.share < 0.5 and not (unmistakable and self._vocabulary.knows(each.fixed_text)):
            return "most sampled rows have no such object"
        last = fields(each.template)[-1].bare
        if each.under and each.template[-1] != "/" and not all(map(_is_id, _values(each, last))):
            return "one value can be the beginning of another"
        return None

    def _reads_only_ids(self, each: Candidate) -> bool:
        return all(words(templates.name_of(field))[-1:] in (["id"], ["uuid"]) for field in each.reads)

    def _is_own_name(self, each: Candidate) -> bool:
        """Whether it reads a generated value whose column is not named as the id of something else."""
        own = set(singulars(each.sample.relation.name))
        names = (singulars(templates.name_of(field)) for field in each.reads)
        foreign = any(len(name) > 1 and name[-1] in ("id", "uuid") and name[-2] not in own for name in names)
        return is_unmistakable(each) and not foreign


def _reads_a_file_name(each: Candidate) -> bool:
    return any("." in value for field in each.reads for value in _values(each, field))


def _is_id(value: str) -> bool:
    return is_number(value) or is_generated(value)


def weigh_rivals(computed: list[Candidate]) -> None:
    """Of the tables whose computed rules find the same objects, only one that stands out can be their owner."""
    sure = {each: (not only_numbers(each), each.sample.key in each.reads) for each in computed if not each.doubt}
    for each, standing in sure.items():
        for other in (o for o in sure if o.sample is not each.sample and sure[o] >= standing):
            if len(each.real & other.real) * 2 >= len(each.real):
                each.doubt = f"rows of {quoted(other.table)} match the same objects"


def prefer_whole_values(plain: list[Candidate], computed: list[Candidate]) -> list[Candidate]:
    """A rule that puts an address together again ignores its host and bucket, so the address itself takes its place.

    Returns the computed rules that still find more.
    """
    needless = set()
    for whole, each in product(plain, computed):
        if whole.sample is each.sample and whole.reads == each.reads and whole.real & each.real:
            if not each.doubt:
                whole.doubt, each.doubt = None, "it ignores the place that the address names"
            if each.real <= whole.real:
                needless.add(each)
    return [each for each in computed if each not in needless]


def without_noise(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Drops what matches another rule's objects by chance, and all but a few suggestions that differ only in table."""
    every = list(candidates)
    sure = [each for each in every if not each.doubt]
    owned = {place for each in sure for place in each.objects}
    beyond_doubt = {place for each in sure if is_unmistakable(each) for place in each.objects}

    def is_chance(each: Candidate) -> bool:
        taken = owned if each.share < 0.5 else beyond_doubt
        return each.computed and only_numbers(each) and not each.objects.isdisjoint(taken)

    every = [each for each in every if not (each.doubt and is_chance(each))]
    alike: defaultdict[object, list[Candidate]] = defaultdict(list)
    for each in sorted(every, key=lambda each: (-each.share * len(each.real), each.sample.key not in each.reads)):
        if each.computed and each.doubt:
            alike[each.pattern].append(each)
    noise = {each for group in alike.values() for each in group[_SUGGESTIONS_PER_PATTERN:]}
    return [each for each in every if each not in noise]
