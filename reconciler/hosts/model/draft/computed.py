"""Rules for the objects that no column names: the inferred templates that hold for other rows, and the fewest such."""

from collections.abc import Collection

from reconciler.hosts.model import templates
from reconciler.hosts.model.draft.candidates import Candidate
from reconciler.hosts.model.draft.inference import Inference, index_names
from reconciler.hosts.model.draft.inventory import Inventory, Place
from reconciler.hosts.model.draft.ownership import Judge, is_unmistakable, only_numbers
from reconciler.hosts.model.draft.samples import Sample, can_name
from reconciler.hosts.model.draft.tokens import HIDDEN, Vocabulary
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.sampling import OUT_OF_TIME
from reconciler.hosts.model.tables import Template, fields

# For each table and store.
_TRIED = 60
_RULES = 6
_SUGGESTIONS = 2


async def guess_computed(
    inventory: Inventory, vocabulary: Vocabulary, judge: Judge, samples: Collection[Sample], explained: set[Place]
) -> tuple[list[Candidate], dict[str, set[Place]]]:
    """Also gives, as sentences, the patterns that no rule can express, each with objects that have it."""
    sampler = inventory.objects.sampler
    chosen: list[Candidate] = []
    hints: dict[str, set[Place]] = {}
    tables = {sample: Inference(sample, vocabulary) for sample in samples if sample.rows}
    for store, paths in inventory.paths.items():
        index = index_names((path for path in paths if (store, path) not in explained), tables.values(), vocabulary)
        for sample, inference in tables.items():
            if sampler.seconds_left <= 0:
                sampler.skipped["some computed paths"] = OUT_OF_TIME
                break
            proposals = inference.proposals(index)
            verified = []
            for template, under in sorted(proposals, key=lambda each: -len(proposals[each]))[:_TRIED]:
                each = Candidate(sample, template, store, under, computed=True)
                witnesses: set[Place] = {(store, name) for name in proposals[template, under]}
                if not all(can_name(sample.relation, field) for field in fields(template)):
                    continue
                if HIDDEN in each.fixed_text:
                    if len(witnesses) > 1 and is_unmistakable(each) and not judge.reference(each):
                        hints.setdefault(_hint(each), witnesses)
                    continue
                if len(witnesses) < 2 and only_numbers(each):
                    continue
                await each.verify(inventory, sample.rendered(template), witnesses)
                # The fixed text of a single name could be anything.
                if len(each.real) > 1 or (each.real and vocabulary.knows(each.fixed_text)):
                    each.doubt = judge.doubt(each)
                    verified.append(each)
            chosen += _fewest(verified, explained)
    return chosen, hints


def _hint(each: Candidate) -> str:
    pattern = quoted(templates.written(each.template) + HIDDEN * each.under)
    return (
        f"Objects in the {each.store} store are named like {pattern} after rows of {quoted(each.table)}, "
        f"but no sampled column of the row gives what stands at each {HIDDEN}."
    )


def _fewest(candidates: list[Candidate], explained: set[Place]) -> list[Candidate]:
    sure = [each for each in candidates if not each.doubt]
    exact = _cover([each for each in sure if not each.under], explained)
    leftovers = []
    chosen = list(exact)
    for folder in _cover([each for each in sure if each.under], explained):
        inside = [each for each in exact if each.objects <= folder.objects]
        missed = folder.objects - explained - {place for each in inside for place in each.objects}
        if _serves_better(folder, inside, missed, explained):
            chosen = [*(each for each in chosen if each not in inside), folder]
        elif missed:
            folder.doubt = "other rules name most of what lies there, and this one also deletes the rest"
            leftovers.append(folder)
    chosen = chosen[:_RULES]
    explained = explained.union(*(each.objects for each in chosen + leftovers))
    return chosen + leftovers + _cover([each for each in candidates if each.doubt], explained)[:_SUGGESTIONS]


def _serves_better(folder: Candidate, inside: list[Candidate], missed: set[Place], explained: set[Place]) -> bool:
    """Than the rules that name single objects in it. Those release a file when its row changes, so they come first."""
    if len(missed) * 4 > len(folder.objects) or len(inside) > 4:
        return True
    # A file that lies beside the row's own is one of a kind, of which there will be others.
    if not explained.isdisjoint(folder.objects) and is_unmistakable(folder):
        return True
    fixed_names = all(each.reads == folder.reads for each in inside)
    return fixed_names and (len(inside) > 1 or folder.template[-1] == "/")


def _cover(candidates: list[Candidate], explained: set[Place]) -> list[Candidate]:
    """Takes the one that explains most, and then the simplest, for as long as any explains more."""
    chosen: list[Candidate] = []
    left = {each: each.objects - explained for each in candidates}
    while left := {each: objects for each, objects in left.items() if objects}:
        best = min(left, key=lambda each: (-len(left[each]), not is_unmistakable(each), _intricacy(each)))
        chosen.append(best)
        taken = left[best]
        left = {each: objects - taken for each, objects in left.items()}
    return chosen


def _intricacy(each: Candidate) -> tuple[int, ...]:
    template: Template = each.template
    filters = sum(len(field.filters) for field in fields(template))
    keys = sum(len(field.keys) for field in each.reads)
    return each.under, len(each.reads), each.sample.key not in each.reads, keys, len(each.fixed_text), filters
