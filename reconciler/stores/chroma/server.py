"""The requests of Chroma's API, version 2."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError

from reconciler.stores.calls import Permit, always
from reconciler.stores.chroma.lists import Lists
from reconciler.stores.records import ID
from reconciler.stores.rest.client import (
    Client,
    Failed,
    FilterRefused,
    ForeignReply,
    NotFound,
    Rejected,
    ServerError,
    TooLarge,
    segment,
)
from reconciler.stores.rest.groups import Group, integers, wanted
from reconciler.stores.rest.server import Found, Page, shrink_pages

_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9._-]{1,510}[a-zA-Z0-9]")
_NAMES_PAGE = 100
# Chroma writes at most 5,461 records at once.
_PAGE = 5400
# Chroma takes such a key for an operator or for a field of its own.
_RESERVED = ("$", "#", "chroma:")
# Chroma fails at 1,000 alternatives side by side, but not if they are nested.
_ALTERNATIVES = 50
# To find values in lists, Chroma compares each of them with each record, about ten million times a second. So few
# values cost no more than the scan that every filter makes.
_FEW_VALUES = 8
_CHEAP_COMPARISONS = 2_000_000
_MOST_COMPARISONS = 20_000_000


class NoSuchDatabase(Failed):
    pass


class _Error(BaseModel):
    error: str
    message: str


class _Named(BaseModel):
    id: str
    name: str


class _Records(BaseModel):
    ids: list[str]
    metadatas: list[dict[str, Any] | None] | None


_Listing = RootModel[list[_Named]]
_Number = RootModel[int]
_Anything = RootModel[Any]


def read_error(status: int, body: bytes) -> Failed | None:
    with suppress(ValidationError):
        error = _Error.model_validate_json(body)
        if status == 404 and error.error == "NotFoundError":
            return NotFound()
        return {400: Rejected(), 422: Rejected(), 500: ServerError()}.get(status)
    return None


class ChromaServer:
    title = "Chroma"

    def __init__(self, client: Client, tenant: str, database: str) -> None:
        self._client = client
        self._database = f"/api/v2/tenants/{segment(tenant)}/databases/{segment(database)}"
        # Only of the large collections in which many values were looked for.
        self._lists = defaultdict[str, Lists](Lists)

    def allows(self, name: str) -> bool:
        return bool(_NAME.fullmatch(name)) and ".." not in name

    async def probe(self, permit: Permit) -> None:
        try:
            await self._client.call("GET", self._database, _Named, permit)
        except NotFound:
            raise NoSuchDatabase from None

    async def open(self, name: str, permit: Permit) -> "ChromaCollection | None":
        collections = f"{self._database}/collections"
        ask = partial(self._client.call, "GET", f"{collections}/{segment(name)}", _Named, permit)
        try:
            found = await ask()
        except NotFound:
            # A wrong tenant or database gives the very same reply, and may have been put right before the probe.
            await self.probe(permit)
            try:
                found = await ask()
            except NotFound:
                return None
        if found.name != name:
            raise ForeignReply
        return ChromaCollection(self._client, collections, found, self._lists)

    async def names(self) -> AsyncIterator[list[str]]:
        # A database that does not exist is listed as an empty one.
        await self.probe(always)
        for offset in count(0, _NAMES_PAGE):
            path = f"{self._database}/collections?limit={_NAMES_PAGE}&offset={offset}"
            listed = (await self._client.call("GET", path, _Listing, always)).root
            yield [collection.name for collection in listed]
            if len(listed) < _NAMES_PAGE:
                return


class ChromaCollection:
    def __init__(self, client: Client, collections: str, named: _Named, lists: defaultdict[str, Lists]) -> None:
        self._client = client
        self._by_id = f"{collections}/{segment(named.id)}"
        self._by_name = f"{collections}/{segment(named.name)}"
        self.page_size = _PAGE
        self._lists = lists
        # The keys of the groups for which a survey has spared the search in lists.
        self._without_lists: set[tuple[str, ...]] = set()

    def own_id(self, text: str) -> str:
        return text

    async def capacity(self, group: Group, permit: Permit) -> int:
        keys = group[0].keys
        if len(group) <= _FEW_VALUES or ID in keys or keys in self._without_lists:
            return len(group)
        size = await self.size(permit)
        if len(group) * size <= _CHEAP_COMPARISONS:
            return len(group)
        if await self._lists[self._by_id].may_be_under(keys, len(group), size, partial(self._keys_of_lists, permit)):
            return max(_MOST_COMPARISONS // size, _FEW_VALUES)
        self._without_lists.add(keys)
        return len(group)

    async def _keys_of_lists(self, permit: Permit) -> set[str]:
        """It reads from the end, because a delete moves the records after it towards the start."""
        keys: set[str] = set()
        end = await self.size(permit)
        while end:
            start = max(end - self.page_size, 0)
            try:
                page = await self._get({"offset": start, "limit": end - start}, permit, has_fields=True)
            except TooLarge as refusal:
                shrink_pages(self, refusal)
                continue
            keys |= {key for _, fields in page for key, value in fields.items() if isinstance(value, list)}
            end = start
        return keys

    async def read(self, group: Group | None, keys: Sequence[str] | None, cursor: int | None, permit: Permit) -> Page:
        start, limit, has_fields = cursor or 0, self.page_size, keys is None or any(key != ID for key in keys)
        body: dict[str, object] = {"offset": start, "limit": limit}
        if group:
            # Never both: Chroma would compare each id with each record that the filter matches.
            test = _equals if group[0].keys in self._without_lists else _holds
            body |= {"ids": wanted(group)[ID]} if ID in group[0].keys else {"where": _where(group, test)}
        page = await self._get(body, permit, has_fields=has_fields)
        records = [Found(name, _fields(fields, keys)) for name, fields in page]
        return Page(records, start + len(records) if len(records) >= limit else None)

    async def _get(
        self, query: dict[str, object], permit: Permit, *, has_fields: bool
    ) -> list[tuple[str, dict[str, Any]]]:
        """Each record's id and metadata."""
        body = query | {"include": ["metadatas"] * has_fields}
        reply = await self._client.call("POST", f"{self._by_id}/get", _Records, permit, body)
        metadatas = (reply.metadatas or []) if has_fields else [None] * len(reply.ids)
        if len(metadatas) != len(reply.ids):
            raise ForeignReply
        return [(name, fields or {}) for name, fields in zip(reply.ids, metadatas, strict=True)]

    async def delete(self, group: Group, records: Sequence[Found], is_exact: bool, permit: Permit) -> None:
        body: dict[str, object] = {"ids": [record.id for record in records]}
        has_lists = any(isinstance(each, list) for record in records for each in record.fields.values())
        if is_exact and ID not in group[0].keys and not has_lists:
            # Unlike an id, the filter spares a record that has passed to another owner since we read it.
            body = {"where": _where(group, _equals), "limit": len(records)}
        await self._client.call("POST", f"{self._by_id}/delete", _Anything, permit, body)

    async def size(self, permit: Permit) -> int:
        return (await self._client.call("GET", f"{self._by_id}/count", _Number, permit)).root

    async def drop(self, permit: Permit) -> None:
        await self._client.call("DELETE", self._by_name, _Anything, permit)


def _fields(metadata: dict[str, Any], keys: Sequence[str] | None) -> dict[str, Sequence[object]]:
    """Only what is a list in Chroma is one here."""
    values = {key: metadata[key] for key in (metadata if keys is None else keys) if key in metadata}
    return {key: value if isinstance(value, list) else (value,) for key, value in values.items()}


def _where(group: Group, test: Callable[[str, list[str]], dict[str, Any]]) -> dict[str, Any]:
    return _joined("$and", [test(key, texts) for key, texts in wanted(group).items()])


def _holds(key: str, texts: list[str]) -> dict[str, Any]:
    """As its value or in its list, whose items only `$contains` sees."""
    tests = [{key: {"$contains": value}} for value in (*texts, *integers(texts))]
    nested = (_joined("$or", tests[start : start + _ALTERNATIVES]) for start in range(0, len(tests), _ALTERNATIVES))
    return _joined("$or", [_equals(key, texts), *nested])


def _equals(key: str, texts: list[str]) -> dict[str, Any]:
    if key.startswith(_RESERVED):
        raise FilterRefused
    return _joined("$or", [{key: {"$in": values}} for values in (texts, integers(texts)) if values])


def _joined(operator: str, conditions: list[dict[str, Any]]) -> dict[str, Any]:
    return {operator: conditions} if len(conditions) > 1 else conditions[0]
