"""Suggests the tables whose rows may own a table's vectors."""

from reconciler.hosts.model import templates
from reconciler.hosts.model.draft.guesses import RowsGuess
from reconciler.hosts.model.draft.samples import Sample, can_name
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import Field
from reconciler.hosts.model.values import named_after


async def guess_rows(sampler: Sampler, owner: Relation, sample: Sample) -> list[RowsGuess]:
    assert owner.key
    if not can_name(owner, Field(owner.key)):
        return []
    target, placeholder = sample.relation, templates.written((Field(owner.key),))
    samples = {each: [value for value, _ in values] for each, values in sample.values.items() if not each.is_list}
    # Only the table's own name is tried in front of a key, so that a prefix cannot be a sampled value.
    stems = dict.fromkeys((owner.name, owner.name.removesuffix("s")))
    prefixes = ["", *(stem + separator for stem in stems for separator in "-_:/")]
    candidates: dict[tuple[Field, str], list[str]] = {}
    for each, values in samples.items():
        by_name = named_after((each.column, *each.keys)[-1], owner)
        for prefix in prefixes:
            keys = [value.removeprefix(prefix) for value in values if value.startswith(prefix) and len(value) <= 200]
            # Any small number is the key of some row.
            candidates[each, prefix] = [key for key in keys if prefix or by_name or not key.isdigit()]
    existing = await sampler.existing_keys(owner, {key for keys in candidates.values() for key in keys})

    guesses: dict[tuple[str, ...], RowsGuess] = {}
    # LlamaIndex writes an id under three keys, and indexes this one.
    for each, prefix in sorted(candidates, key=lambda candidate: candidate[0].keys != ("ref_doc_id",)):
        if found := [key for key in candidates[each, prefix] if key in existing]:
            where = {templates.name_of(each): templates.literal(prefix) + placeholder}
            guess = RowsGuess(owner.label, target.label, where, len(samples[each]), len(found))
            guesses.setdefault((each.column, prefix, *found), guess)
    return list(guesses.values())
