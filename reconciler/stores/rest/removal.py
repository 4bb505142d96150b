"""Finds a group's records, deletes them and reads back, since no reply to a delete says what it removed."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit
from reconciler.stores.records import ID, Removed, Selection
from reconciler.stores.rest.client import Failed, NotFound, Rejected, TooLarge
from reconciler.stores.rest.groups import Group, text_of
from reconciler.stores.rest.server import Collection, Found, Page

# How often to delete all that there is, before giving way to an application that keeps adding records.
_PASSES = 3


async def read_all(
    collection: Collection, group: Group | None, keys: Sequence[str] | None, permit: Permit
) -> AsyncIterator[Page]:
    cursor = None
    while True:
        try:
            page = await collection.read(group, keys, cursor, permit)
        except TooLarge:
            if collection.page_size == 1:
                raise
            collection.page_size = max(collection.page_size // 4, 1)
            continue
        yield page
        if (cursor := page.cursor) is None:
            return


@dataclass
class Look:
    """What a group's filter found. We compare each record ourselves, because a server may match more loosely."""

    # By id, the records that have no other owner, with their selections.
    own: dict[str, tuple[Found, list[Selection]]] = field(default_factory=dict)
    matched: Counter[Selection] = field(default_factory=Counter)
    shared: set[str] = field(default_factory=set)
    is_whole: bool = True
    # Whether it found nothing but `own`.
    is_exact: bool = True


async def look(collection: Collection, group: Group, permit: Permit, *, only_count: bool = False) -> Look:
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
            if only_count:
                continue
            if not selections:
                seen.is_exact = False
            elif any(len(each) > 1 for each in texts):
                seen.is_exact = False
                seen.shared.add(record.id)
            else:
                seen.own[record.id] = record, selections
        if page.cursor is not None and len(seen.own) >= collection.page_size:
            seen.is_whole = False
            break
    return seen


class Removal:
    """The deletes in one collection. Each look is also the read-back of the delete before it."""

    def __init__(self, permit: Permit, results: dict[Selection, Removed | Reason]) -> None:
        self._permit = permit
        self._results = results
        self.gone: Counter[Selection] = Counter()

    async def run(self, collection: Collection, group: Group) -> None:
        sent: dict[str, tuple[Found, list[Selection]]] = {}
        failure: Failed | None = None
        passes = 0
        while group:
            seen = await look(collection, group, self._permit)
            left = sent.keys() & seen.own.keys()
            for name in sent.keys() - left - seen.shared:
                self.gone.update(sent[name][1])
            if left and failure:
                raise failure
            failing = {each for name in (seen.own if passes == _PASSES else left) for each in seen.own[name][1]}
            self._results.update(dict.fromkeys(failing, Reason.OBJECT_FAILED))
            going = [(name, own) for name, own in seen.own.items() if failing.isdisjoint(own[1])]
            if seen.is_whole:
                passes += 1
                unfinished = failing | {selection for _, own in going for selection in own[1]}
                for selection in set(group) - unfinished:
                    self._results[selection] = Removed(self.gone[selection], kept=seen.matched[selection])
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
