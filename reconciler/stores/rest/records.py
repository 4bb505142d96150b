"""The ability of a store of vectors, on top of a kind's requests. It decides whom a failure is blamed on."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, MutableMapping, Sequence, Set
from typing import TypeVar

from reconciler.bisection import bisect
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, Permit, always, for_each
from reconciler.stores.records import ID, Record, Removed, Selection, Shares
from reconciler.stores.rest import server
from reconciler.stores.rest.client import Denied, Failed, NotFound, Overloaded, Rejected, ServerError
from reconciler.stores.rest.groups import Group, grouped, text_of
from reconciler.stores.rest.removal import Removal, look, read_all

Result = TypeVar("Result")

# Each can hold a large reply in memory, and a Chroma server has a single writer.
_GROUPS_AT_ONCE = 8
# After this long a delete starts no further group. Those that are left get no result, and go on in the next round.
_DELETE_SECONDS = 180
# Where the usual libraries put a document's text. Under any other key, its length gives it away.
_TEXT_KEYS = frozenset({"page_content", "text", "document", "content", "data", "_node_content"})
_LONGEST_FIELD = 256


class RestRecords:
    def __init__(self, requests: server.Server) -> None:
        self._server = requests

    async def probe(self, permit: Permit = always) -> None:
        try:
            await self._server.probe(permit)
        except Failed as failure:
            raise _outage(failure) from failure

    def refusal(self, collection: str) -> Reason | None:
        return None if self._server.allows(collection) else Reason.COLLECTION_NAME_REFUSED

    async def count(self, selections: Collection[Selection], permit: Permit) -> Mapping[Selection, int | Reason]:
        counts: dict[Selection, int | Reason] = {}

        async def count(collection: server.Collection, group: Group) -> None:
            seen = await look(collection, group, permit, only_count=True)
            counts.update({selection: seen.matched[selection] for selection in group})

        await self._each_group(selections, permit, counts, count, if_absent=lambda _: 0)
        return counts

    async def shares(self, selections: Collection[Selection], permit: Permit) -> Mapping[Selection, Shares | Reason]:
        shares: dict[Selection, Shares | Reason] = {}

        async def find(collection: server.Collection, group: Group) -> None:
            seen = await look(collection, group, permit, only_count=True)
            shares.update({selection: seen.shares[selection] for selection in group})

        await self._each_group(selections, permit, shares, find, if_absent=lambda _: Shares())
        return shares

    async def delete(
        self,
        selections: Collection[Selection],
        permit: Permit,
        results: dict[Selection, Removed | Reason],
        released: Set[Selection] = frozenset(),
    ) -> None:
        ours: dict[Selection, Removed | Reason] = {}
        removal, until = Removal(permit, ours, released), time.monotonic() + _DELETE_SECONDS

        async def remove(collection: server.Collection, group: Group) -> None:
            if not ours or time.monotonic() < until:
                await removal.run(collection, group)

        try:
            await self._each_group(selections, permit, ours, remove, lambda each: Removed(removal.gone[each]))
        finally:
            results.update(ours)

    async def followers(self, collection: str, permit: Permit) -> list[str]:
        return []

    async def size(self, collection: str, permit: Permit) -> int | Reason | None:
        if refusal := self.refusal(collection):
            return refusal
        try:
            opened = await self._server.open(collection, permit)
            return await opened.size(permit) if opened else None
        except Failed as failure:
            return None if await self._has_gone(collection, failure, permit) else await self._blame(failure, permit)

    async def drop(self, collection: str, permit: Permit) -> Removed | Reason:
        if refusal := self.refusal(collection):
            return refusal
        try:
            opened = await self._server.open(collection, permit)
            return await self._drop(collection, opened, permit) if opened else Removed(0)
        except Failed as failure:
            if await self._has_gone(collection, failure, permit):
                return Removed(0)
            return await self._blame(failure, permit)

    async def collections(self) -> AsyncIterator[list[str]]:
        try:
            async for names in self._server.names():
                yield names
        except Failed as failure:
            raise _outage(failure) from failure

    async def pages(self, collection: str, keys: Sequence[str] | None) -> AsyncIterator[list[Record]]:
        try:
            if not self.refusal(collection) and (opened := await self._server.open(collection, always)):
                async for page in read_all(opened, None, keys, always):
                    yield [_record(found, keys) for found in page.records]
        except Failed as failure:
            if not await self._has_gone(collection, failure, always):
                raise _outage(failure) from failure

    async def _drop(self, name: str, collection: server.Collection, permit: Permit) -> Removed | Reason:
        size, failure = await collection.size(permit), None
        try:
            if refusal := await collection.drop(permit):
                return refusal
        except Failed as error:
            failure = error
        if await self._server.open(name, permit):
            return await self._blame(failure, permit) if failure else Reason.OBJECT_FAILED
        return Removed(0) if isinstance(failure, NotFound) else Removed(size, collections=1)

    async def _each_group(
        self,
        selections: Collection[Selection],
        permit: Permit,
        results: MutableMapping[Selection, Result | Reason],
        work: Callable[[server.Collection, Group], Awaitable[None]],
        if_absent: Callable[[Selection], Result],
    ) -> None:
        """Runs `work`, which fills in `results`, and gives a result to each selection for which it cannot."""
        opened: dict[str, server.Collection | None] = {}

        async def attempt(group: Group) -> Reason | None:
            """A reason has the group split."""
            name = group[0].collection
            try:
                if name not in opened:
                    opened[name] = await self._server.open(name, permit)
                if collection := opened[name]:
                    if unfinished := [selection for selection in group if selection not in results]:
                        size = await collection.capacity(unfinished, permit)
                        for start in range(0, len(unfinished), size):
                            await work(collection, unfinished[start : start + size])
                    return None
            except Rejected as rejection:
                return rejection.reason
            except Failed as failure:
                if not await self._has_gone(name, failure, permit):
                    reason = await self._blame(failure, permit)
                    results.update({selection: reason for selection in group if selection not in results})
            results.update({selection: if_absent(selection) for selection in group if selection not in results})
            return None

        async def job(group: Group) -> None:
            if refusal := self.refusal(group[0].collection):
                results.update(dict.fromkeys(group, refusal))
            elif rejected := await bisect(group, attempt):
                # Something that is no such server may reject every request.
                await self.probe(permit)
                results.update({each: reason for each, reason in rejected.items() if each not in results})

        # One after the other, so that a record which is found by two sets of keys is counted once.
        for groups in grouped(selections):
            await for_each(groups, job, _GROUPS_AT_ONCE)

    async def _has_gone(self, collection: str, failure: Failed, permit: Permit) -> bool:
        """Whether it was dropped since we opened it. Chroma answers a read that meets the drop with a 500."""
        try:
            return isinstance(failure, NotFound | ServerError) and not await self._server.open(collection, permit)
        except Failed:
            return False

    async def _blame(self, failure: Failed, permit: Permit) -> Reason:
        """Raises Outage unless the rest of the server works."""
        if isinstance(failure, Overloaded):
            raise _outage(failure) from failure
        await self.probe(permit)
        return failure.reason


def _outage(failure: Failed) -> Outage:
    return Outage(Reason.STORE_DENIED if isinstance(failure, Denied) else Reason.STORE_UNAVAILABLE)


def _record(found: server.Found, keys: Sequence[str] | None) -> Record:
    """A list that names several owners is left out, as no delete would take its record."""
    fields = {}
    for key in found.fields if keys is None else keys:
        texts = {found.id} if key == ID else set(map(text_of, found.fields.get(key, ())))
        text = texts.pop() if len(texts) == 1 else None
        if text is not None and (keys is not None or (key not in _TEXT_KEYS and len(text) <= _LONGEST_FIELD)):
            fields[key] = text
    return Record(found.id, fields)
