"""Guesses at a model from samples of the database and from the stores. No sampled value gets into it."""

import re

from reconciler.hosts.model.draft import records
from reconciler.hosts.model.draft.candidates import Candidate
from reconciler.hosts.model.draft.columns import guess_columns
from reconciler.hosts.model.draft.computed import guess_computed
from reconciler.hosts.model.draft.guesses import Draft
from reconciler.hosts.model.draft.inventory import Inventory, Place, take_inventory
from reconciler.hosts.model.draft.nesting import weigh_nesting
from reconciler.hosts.model.draft.numbers import Numbers
from reconciler.hosts.model.draft.ownership import Judge, prefer_whole_values, weigh_rivals, without_noise
from reconciler.hosts.model.draft.records import StoreDraft
from reconciler.hosts.model.draft.samples import Sample, take_sample
from reconciler.hosts.model.draft.soft_deletes import guess_soft_delete
from reconciler.hosts.model.draft.tokens import Vocabulary, is_generated
from reconciler.hosts.model.draft.unexplained import describe
from reconciler.hosts.model.draft.vectors import guess_rows
from reconciler.hosts.model.objects import NO_STORE, Objects, open_objects
from reconciler.hosts.model.sampling import Sampler, sampling
from reconciler.postgres.connection import Connection
from reconciler.settings import Settings

_ROWS = 400
# Where a listing shows only a part of a store, it takes more rows to meet some of its objects.
_ROWS_FOR_A_PART = 2000


async def draft(connection: Connection, settings: Settings, seconds: float) -> Draft:
    async with sampling(connection, seconds) as sampler, open_objects(settings, sampler) as objects:
        result = Draft(skipped=sampler.skipped)
        inventory, collections = await take_inventory(objects), await _list_collections(objects)
        whole_rows = _ROWS_FOR_A_PART if inventory.is_cut_short else _ROWS * bool(objects.stores)
        samples = _tables(sampler, {name for names in collections.values() for name in names})
        vocabulary = Vocabulary(each.relation for each in samples)
        for number, sample in enumerate(samples):
            if objects.stores or collections or sample.has_vectors:
                samples[number] = await take_sample(sampler, sample.relation, whole_rows)
                vocabulary.add_values(samples[number].texts())
        await _draft_rows(result, sampler, samples)
        for store, names in collections.items():
            await StoreDraft(objects.glance(store, 1 / 2), sampler, vocabulary, samples).add_to(result, names)
        if objects.stores:
            await _draft_files(result, inventory, vocabulary, samples)
        else:
            sampler.skipped |= NO_STORE
    owners = {guess.table for guess in result.files if not guess.doubt and not guess.borrows_from}
    owners |= {guess.table for guess in result.vectors if not guess.doubt}
    for sample in samples:
        if sample.relation.label in owners and (condition := guess_soft_delete(sample)):
            result.soft_deletes[sample.relation.label] = condition
    return result


async def _list_collections(objects: Objects) -> dict[str, list[str]]:
    collections = {}
    for store in objects.stores.records:
        names = await objects.glance(store, 1 / 4).names(records.LISTED + 1)
        collections[store] = sorted(names[: records.LISTED])
        if len(names) > records.LISTED:
            cause = f"a draft lists only the first {records.LISTED:,}"
            objects.sampler.skipped[f"some of the collections in the {store} store"] = cause
    return collections


def _tables(sampler: Sampler, collections: set[str]) -> list[Sample]:
    """A store can be this database, with thousands of tables whose names hold keys. Those count as collections."""
    samples = (Sample(each) for each in sampler.tables.usable if sampler.tables.find(each.label) is each)
    made = {name for name in collections if is_generated(name) or re.search("[0-9]", name)}
    return [each for each in samples if not (each.has_vectors and each.relation.label in made)]


async def _draft_files(result: Draft, inventory: Inventory, vocabulary: Vocabulary, samples: list[Sample]) -> None:
    plain = [each for sample in samples for each in await guess_columns(inventory, vocabulary, sample)]
    weigh_nesting(plain)

    # A doubtful folder explains nothing, since what lies in it may have owners that are still to be found.
    explained = _objects([each for each in plain if not (each.under and each.doubt)])
    judge = Judge(inventory.objects.sampler, vocabulary, samples)
    computed, hints = await guess_computed(inventory, vocabulary, judge, samples, explained)
    await Numbers(inventory, judge, samples).weigh(computed)
    weigh_rivals(computed)
    computed = prefer_whole_values(plain, computed)
    weigh_nesting(plain + computed)

    chosen = without_noise(plain + computed)
    result.files = [each.as_guess() for sample in samples for each in chosen if each.sample is sample]
    result.seen += describe(inventory, vocabulary, explained | _objects(computed, sure=True), hints)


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
