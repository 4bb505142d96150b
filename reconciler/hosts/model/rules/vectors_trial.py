"""Tries a `vectors` rule on sampled rows. No store complains of a misspelt key, so only this can show one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

import tomlkit

from reconciler.hosts.model import templates
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.glance import Count, Glance, Item, usual_keys
from reconciler.hosts.model.mistakes import printable, quoted
from reconciler.hosts.model.objects import Objects
from reconciler.hosts.model.rules.rule import LEAKS, Reach
from reconciler.hosts.model.sampling import ROWS
from reconciler.hosts.model.tables import fields
from reconciler.reasons import Reason
from reconciler.setting_names import store_variable
from reconciler.stores.records import ID, Record

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.vectors import VectorsRule

# A store with more collections than this is in use, even if these are empty.
_COLLECTIONS = 50
# For a hint, so many records are read from each of so many collections, and so many keys are tried on so many rows.
_RECORDS, _READ = 200, 5
_KEYS, _ROWS = 20, 10


async def trial(rule: "VectorsRule", objects: Objects, size: int = ROWS) -> tuple[Reach, list[Caution]]:
    sampler = objects.sampler
    items = await sampler.rendered(sampler.relation(rule.table), rule.templates, size, when=rule.when)
    reach = Reach(rule.place, rule.kind, None if items is None else len(items), None, rule.derived)
    if rule.store not in objects.stores.records:
        cause = f"{store_variable(rule.store)} names no store of vectors"
        sampler.skipped[f"the vectors in the {rule.store} store"] = cause
        return reach, []
    glance = objects.glance(rule.store, 1 / 2)
    if items is None or (counts := await glance.count(rule.keys, items)) is None:
        return reach, []
    results = [counts[item] for item in items]
    cautions = _refusals(rule, results) + await _cascades(rule, glance, [item for item in items if counts[item]])
    found = sum(isinstance(each, int) for each in results)
    # Where the store will not look, records may well be. But no collection has a name that it refuses.
    if not found and any(each not in (None, Reason.COLLECTION_NAME_REFUSED) for each in results):
        return reach, cautions
    if items and not found and not rule.optional:
        cautions += await _Miss(rule, glance, items).cautions()
    return reach._replace(found=found), cautions


def _refusals(rule: "VectorsRule", results: Sequence[Count]) -> list[Caution]:
    reasons = Counter(each for each in results if isinstance(each, Reason))
    detail = "The store refuses {} of {} sampled rows ({}). {}"
    return [
        Caution(rule.place, reason, None, detail.format(count, len(results), reason, reason.remedy))
        for reason, count in reasons.items()
    ]


async def _cascades(rule: "VectorsRule", glance: Glance, filled: Sequence[Item]) -> list[Caution]:
    """A drop never cascades. Where a template names the collections, any other name may hold a row's value too."""
    written, varies = templates.written(rule.collection), bool(fields(rule.collection))
    names = sorted({item[0] for item in filled})[:_READ] if varies else ["".join(map(str, rule.collection))]
    if rule.drop or not (followers := await glance.followers(names)):
        return []
    tables = "other tables" if varies else ", ".join(map(quoted, followers))
    return [
        Caution(
            rule.place,
            "foreign_key",
            None,
            f"Foreign keys lead from {tables} in the {rule.store} store to {quoted(written)}, and follow its deletes.",
            f"foreign_key: {rule.store} {written}" + ("" if varies else f" from {', '.join(followers)}"),
            "When this rule removes a record, PostgreSQL deletes or changes the rows that refer to it.",
            "If those rows must stay, change the foreign keys or the rule.",
        )
    ]


class _Miss:
    """No sampled row leads to anything. This finds out what the store has instead."""

    def __init__(self, rule: "VectorsRule", glance: Glance, items: Sequence[Item]) -> None:
        self._rule = rule
        self._glance = glance
        self._items = items
        self._collection = templates.written(rule.collection)
        self._where = {key: templates.written(template) for key, template in rule.where}

    async def cautions(self) -> list[Caution]:
        rule, glance = self._rule, self._glance
        what = "a collection" if rule.drop else "a record"
        detail = f"No sampled row of {quoted(rule.table.label)} leads to {what} in the {rule.store} store."
        names = await glance.names(_COLLECTIONS + 1)
        if len(names) <= _COLLECTIONS and not await self._filled(names):
            # A store that has stopped answering may be anything but empty.
            empty = Caution(rule.place, "nothing_found", None, f"{detail} That store is still empty.")
            return [] if glance.has_failed else [empty]
        filled = await self._filled([item[0] for item in self._items])
        records = [each for name in filled[:_READ] for each in await glance.first(name, _RECORDS)]
        answer, lines = "Correct the rule or the store's URL. If such vectors are rare, add:", ["optional = true"]
        if corrected := await self._corrected(records, [item for item in self._items if item[0] in filled][:_ROWS]):
            answer, lines = "Sampled rows do lead to records if the rule selects them by this instead:", corrected
        where = ", ".join(f"{key or 'id'} = {template}" for key, template in self._where.items())
        entry = f"nothing_found: {rule.table.label} in {rule.store} {self._collection}{f' where {where}' * bool(where)}"
        stake = LEAKS + "With `sweep`, vectors that are in use could pass for ownerless."
        hint = "" if glance.has_failed else f" {self._hint(names, records)}"
        return [Caution(rule.place, "nothing_found", None, detail + hint, entry, stake, answer, lines)]

    async def _filled(self, names: Sequence[str]) -> list[str]:
        """Those of the collections that have records."""
        sizes = await self._glance.count((), {(name,) for name in names}) or {}
        return sorted(name for (name,), size in sizes.items() if isinstance(size, int) and size)

    def _hint(self, names: Sequence[str], records: Sequence[Record]) -> str:
        if keys := usual_keys(records, 1 / 2)[:_KEYS]:
            return f"The records in {quoted(self._collection)} have the keys {', '.join(map(quoted, keys))}."
        if records:
            return f"The records in {quoted(self._collection)} have no key in common."
        # Any other name may hold a row's value.
        nearest = [] if fields(self._rule.collection) else get_close_matches(self._collection, names, 1, 0.8)
        advice = f"did you mean {quoted(nearest[0])}?" if nearest else "`reconciler model draft` finds those that do."
        if nearest == [self._collection]:
            return f"The collection {quoted(self._collection)} is empty."
        return f"No collection {quoted(self._collection)} has records; {advice}"

    async def _corrected(self, records: Sequence[Record], items: Sequence[Item]) -> list[str]:
        """The rule's lines with one key replaced, if it then finds something."""
        keys, present = self._rule.keys, usual_keys(records, 0)
        # A key that the records lack is wrong, whatever the others are.
        for wrong in [key for key in keys if key not in (ID, *present)] or keys:
            others = [key for key in (*present[:_KEYS], ID) if key not in keys]
            for other in dict.fromkeys([*get_close_matches(wrong, others, _KEYS, 0), *others]):
                tried = [other if key == wrong else key for key in keys]
                counts = await self._glance.count(tried, items) or {}
                if any(isinstance(each, int) for each in counts.values()):
                    return _lines(dict(zip(tried, self._where.values(), strict=True)))
        return []


def _lines(wanted: Mapping[str, str]) -> list[str]:
    where = tomlkit.inline_table()
    where.update({key: template for key, template in wanted.items() if key != ID})
    lines = [f"where = {printable(where.as_string())}"] if where else []
    return [*lines, f"id = {quoted(wanted[ID])}"] if ID in wanted else lines
