"""Whether a table owns objects that are named by nothing but a small number, which many tables have for a key."""

import re
from collections import defaultdict
from collections.abc import Collection

from reconciler.hosts.model.draft import forms
from reconciler.hosts.model.draft.candidates import Candidate
from reconciler.hosts.model.draft.inventory import Inventory
from reconciler.hosts.model.draft.ownership import ENOUGH, Judge, only_numbers
from reconciler.hosts.model.draft.samples import Sample
from reconciler.hosts.model.draft.tokens import is_number, singulars
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.tables import Field

_NUMBERS = 200


class Numbers:
    def __init__(self, inventory: Inventory, judge: Judge, samples: Collection[Sample]) -> None:
        self._inventory = inventory
        self._sampler = inventory.objects.sampler
        self._judge = judge
        self._samples = samples

    async def weigh(self, computed: list[Candidate]) -> None:
        """Any small number is the key of some row, so something else must single the table out."""
        groups: defaultdict[object, list[Candidate]] = defaultdict(list)
        for each in computed:
            groups[each.pattern].append(each)
        for alike in groups.values():
            if weak := [each for each in alike if not each.doubt and only_numbers(each)]:
                numbers = self._numbers(weak[0])
                tried = set(sorted(numbers, key=int)[:: len(numbers) // _NUMBERS + 1])
                holders = {sample: await self._held(sample, tried) for sample in self._samples if sample.key}
                for each in weak:
                    each.doubt = await self._chance(each, alike, numbers, holders)

    async def _chance(
        self, each: Candidate, alike: list[Candidate], numbers: set[str], holders: dict[Sample, float | None]
    ) -> str | None:
        held = holders[each.sample]
        if not held or held < 0.5:
            return "most objects with such a name have a number that is no key of this table"
        # How well each other table that has these numbers fits: by its share of them, and of its rows that have one.
        rivals: dict[Sample, float] = {}
        for other, theirs in holders.items():
            if other is not each.sample and other.key and self._judge.target(other, other.key) != each.table:
                if theirs is None:
                    return f"the keys of {quoted(other.relation.label)}, which may match too, could not be read"
                if theirs >= 0.5:
                    shares = (o.share for o in alike if o.sample is other and other.key in o.reads)
                    rivals[other] = theirs * max(shares, default=0)
        if not rivals:
            return None if each.share >= 0.8 else "small numbers can match by chance"
        fit, closest = held * each.share, max(rivals, key=lambda other: rivals[other])
        if fit >= rivals[closest] and all(_naming(each, each.sample) > _naming(each, other) for other in rivals):
            return None
        if fit >= 0.8 > rivals[closest] and await self._lacks_the_same(each, numbers):
            return None
        return f"small numbers can match by chance, and the keys of {quoted(closest.relation.label)} match too"

    def _numbers(self, each: Candidate) -> set[str]:
        """What stands in the place of the key in every listed name of this pattern."""

        def matching(part: str | Field) -> str:
            if isinstance(part, str):
                return re.escape(part)
            if part.bare != each.sample.key or forms.is_partial(part):
                return "[^/]+"
            return "([0-9/]*[0-9])" if any(one.name == "groups" for one in part.filters) else "([0-9]+)"

        pattern = re.compile("".join(map(matching, each.template)) + ("" if each.under else "$"))
        assert each.store
        found = filter(None, map(pattern.match, self._inventory.paths[each.store]))
        return {match[1].replace("/", "").lstrip("0") or "0" for match in found}

    async def _held(self, sample: Sample, numbers: set[str]) -> float | None:
        """The share of these that are keys of the table."""
        assert sample.key
        if not any(is_number(value) for value, _ in sample.values.get(sample.key, ())):
            return None if sample.relation.label in self._sampler.skipped else 0
        found = await self._sampler.existing(sample.relation, [sample.key], [(number,) for number in numbers])
        return None if found is None else len(found) / max(len(numbers), 1)

    async def _lacks_the_same(self, each: Candidate, numbers: set[str]) -> bool:
        """Whether the table has the gaps that the objects' numbers have, as deletes leave them."""
        ordered = sorted(map(int, numbers))
        gaps = {str(number + 1) for number in ordered[:-1][:_NUMBERS]} - numbers
        if each.store not in self._inventory.complete or len(gaps) < ENOUGH:
            return False
        held = await self._held(each.sample, gaps)
        return held is not None and held <= 0.2


def _naming(each: Candidate, sample: Sample) -> int:
    """How many of the last words of the table's name are in the fixed text. Django puts its application's first."""
    said, name = singulars(each.fixed_text), singulars(sample.relation.name)
    return next((count for count, word in enumerate(reversed(name)) if word not in said), len(name))
