"""Finds a group's records, deletes them and reads back, since no reply to a delete says what it removed."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import product
from math import prod

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit
from reconciler.stores.records import ID, Removed, Selection, Shares
from reconciler.stores.rest.client import Failed, NotFound, Rejected, TooLarge
from reconciler.stores.rest.groups import Group, text_of
from reconciler.stores.rest.server import Collection, Found, Page, shrink_pages

# How often to delete all that there is, before giving way to an application that keeps adding records.
_PASSES = 3
# A record with more owners stays.
_MOST_OWNERS = 256


async def read_all(
    collection: Collection, group: Group | None, keys: Sequence[str] | None, permit: Permit
) -> AsyncIterator[Page]:
    cursor = None
    while True:
        try:
            page = await collection.read(group, keys, cursor, permit)
        except TooLarge as refusal:
            shrink_pages(collection, refusal)
            continue
        yield page
        if (cursor := page.cursor) is None:
            return


@dataclass
class Look:
    """What a group's filter found. We compare each record ourselves, because a server may match more loosely."""

    # By id, the records that have no owner but released ones, with their selections.
    own: dict[str, tuple[Found, list[Selection]]] = field(default_factory=dict)
    matched: Counter[Selection] = field(default_factory=Counter)
    shared: set[str] = field(default_factory=set)
    shares: defaultdict[Selection, Shares] = field(default_factory=lambda: defaultdict(Shares))
    is_whole: bool = True
    # Whether it found nothing but `own`.
    is_exact: bool = True


async def look(
    collection: Collection,
    group: Group,
    permit: Permit,
    released: Set[Selection] = frozenset(),
    *,
    only_count: bool = False,
) -> Look:
    """Stops once it has enough for one delete, unless it only counts."""
    keys = group[0].keys
    owners: defaultdict[tuple[str | None, ...], list[Selection]] = defaultdict(list)
    for selection in group:
        pairs = zip(keys, selection.values, strict=True)
        owners[tuple(collection.own_id(text) if key == ID else text for key, text in pairs)].append(selection)
    seen = Look()
    async for page in read_all(collection, group, keys, permit):
        for record in page.records:
            texts = [{record.id} if key == ID else set(map(text_of, record.fields.get(key, ()))) for key in keys]
            selections = [selection for values in product(*texts) for selection in owners.get(values, ())]
            seen.matched.update(selections)
            if not selections:
                seen.is_exact = False
            elif any(len(each) > 1 for each in texts):
                seen.is_exact = False
                if (every := _owners(selections[0], texts)) and every <= released:
                    seen.own[record.id] = record, selections
                    continue
                seen.shared.add(record.id)
                for selection in selections:
                    seen.shares[selection][frozenset(every)] += 1
            elif not only_count:
                seen.own[record.id] = record, selections
        if page.cursor is not None and len(seen.own) >= collection.page_size:
            seen.is_whole = False
            break
    return seen


def _owners(one: Selection, texts: Sequence[Set[str | None]]) -> set[Selection]:
    """All selections that match a record with these texts, or none if a selection cannot name each owner."""
    named = [[text for text in each if text] for each in texts]
    if not prod(map(len, named)) == prod(map(len, texts)) <= _MOST_OWNERS:
        return set()
    choices = ([own] if key == ID else each for key, own, each in zip(one.keys, one.values, named, strict=True))
    return {Selection(one.collection, one.keys, values) for values in product(*choices)}


class Removal:
    """The deletes in one collection. Each look is also the read-back of the delete before it."""

    def __init__(self, permit: Permit, results: dict[Selection, Removed | Reason], released: Set[Selection]) -> None:
        self._released = released
        self._permit = permit
        self._results = results
        self.gone: Counter[Selection] = Counter()

    async def run(self, collection: Collection, group: Group) -> None:
        sent: dict[str, tuple[Found, list[Selection]]] = {}
        failure: Failed | None = None
        passes = 0
        while group:
            seen = await look(collection, group, self._permit, self._released)
            left = sent.keys() & seen.own.keys()
            for name in sent.keys() - left - seen.shared:
                record, owners = sent[name]
                # A record that several owners shared is counted once.
                self.gone.update(owners[:1] if any(len(each) > 1 for each in record.fields.values()) else owners)
            if left and failure:
                raise failure
            failing = {each for name in (seen.own if passes == _PASSES else left) for each in seen.own[name][1]}
            self._results.update(dict.fromkeys(failing, Reason.OBJECT_FAILED))
            going = [(name, own) for name, own in seen.own.items() if failing.isdisjoint(own[1])]
            if seen.is_whole:
                passes += 1
                unfinished = failing | {selection for _, own in going for selection in own[1]}
                for selection in set(group) - unfinished:
                    others = frozenset[Selection]().union(*seen.shares[selection]) - {selection}
                    self._results[selection] = Removed(self.gone[selection], seen.matched[selection], others=others)
            group = [selection for selection in group if selection not in self._results]
            sent = dict(going[: collection.page_size])
            records = [record for record, _ in sent.values()]
            failure = await self._delete(collection, group, records, seen.is_exact) if records else None

    async def _delete(self, collection: Collection, group: Group, records: list[Found], exact: bool) -> Failed | None:
        """A call that failed may still have deleted, so its failure waits for the read-back."""
        try:
            await collection.delete(group, records, exact, self._permit)
        except (NotFound, Rejected):
            raise
        except Failed as failure:
            return failure
        return None
