"""Guesses at a model from samples of the database and from the stores. No sampled value gets into it."""

from reconciler.hosts.model.draft.candidates import Candidate
from reconciler.hosts.model.draft.columns import guess_columns
from reconciler.hosts.model.draft.computed import guess_computed
from reconciler.hosts.model.draft.guesses import Draft
from reconciler.hosts.model.draft.inventory import Inventory, Place, take_inventory
from reconciler.hosts.model.draft.nesting import weigh_nesting
from reconciler.hosts.model.draft.numbers import Numbers
from reconciler.hosts.model.draft.ownership import Judge, weigh_rivals, without_noise
from reconciler.hosts.model.draft.samples import Sample, take_sample
from reconciler.hosts.model.draft.soft_deletes import guess_soft_delete
from reconciler.hosts.model.draft.tokens import Vocabulary
from reconciler.hosts.model.draft.unexplained import describe
from reconciler.hosts.model.draft.vectors import guess_rows
from reconciler.hosts.model.objects import NO_STORE, open_objects
from reconciler.hosts.model.sampling import Sampler, sampling
from reconciler.postgres.connection import Connection
from reconciler.settings import Settings

_ROWS = 400
# Where a listing shows only a part of a store, it takes more rows to meet some of its objects.
_ROWS_FOR_A_PART = 2000


async def draft(connection: Connection, settings: Settings, seconds: float) -> Draft:
    async with sampling(connection, seconds) as sampler, open_objects(settings, sampler) as objects:
        result = Draft(skipped=sampler.skipped)
        inventory = await take_inventory(objects)
        whole_rows = _ROWS_FOR_A_PART if inventory.is_cut_short else _ROWS * bool(objects.stores)
        samples = [Sample(each) for each in sampler.tables.usable if sampler.tables.find(each.label) is each]
        for number, sample in enumerate(samples):
            if objects.stores or sample.has_vectors:
                samples[number] = await take_sample(sampler, sample.relation, whole_rows)
        await _draft_rows(result, sampler, samples)
        if objects.stores:
            await _draft_files(result, inventory, samples)
        else:
            sampler.skipped |= NO_STORE
    owners = {guess.table for guess in result.files if not guess.doubt and not guess.borrows_from}
    for sample in samples:
        if sample.relation.label in owners and (condition := guess_soft_delete(sample)):
            result.soft_deletes[sample.relation.label] = condition
    return result


async def _draft_files(result: Draft, inventory: Inventory, samples: list[Sample]) -> None:
    vocabulary = Vocabulary(each.relation for each in samples)
    for sample in samples:
        vocabulary.add_values(sample.texts())
    plain = [each for sample in samples for each in await guess_columns(inventory, vocabulary, sample)]
    weigh_nesting(plain)

    # A doubtful folder explains nothing, since what lies in it may have owners that are still to be found.
    explained = _objects([each for each in plain if not (each.under and each.doubt)])
    judge = Judge(inventory.objects.sampler, vocabulary, samples)
    computed, hints = await guess_computed(inventory, vocabulary, judge, samples, explained)
    await Numbers(inventory, judge, samples).weigh(computed)
    weigh_rivals(computed)
    weigh_nesting(plain + computed)

    chosen = without_noise(plain + computed)
    result.files = [each.as_guess() for sample in samples for each in chosen if each.sample is sample]
    result.seen = list(describe(inventory, vocabulary, explained | _objects(computed, sure=True), hints))


def _objects(candidates: list[Candidate], sure: bool = False) -> set[Place]:
    return {place for each in candidates if not (sure and each.doubt) for place in each.objects}


async def _draft_rows(result: Draft, sampler: Sampler, samples: list[Sample]) -> None:
    for sample in (each for each in samples if each.has_vectors):
        relation = sample.relation
        keys = [key for key in sampler.foreign_keys if key.source == relation.sql and key.cascades]
        cleaning = {relation.sql, *(key.target for key in keys)}
        if len(cleaning) == 1:
            result.vector_tables.append(relation.label)
        for owner in (each.relation for each in samples):
            if owner.key and owner.sql not in cleaning:
                result.rows += await guess_rows(sampler, owner, sample)
