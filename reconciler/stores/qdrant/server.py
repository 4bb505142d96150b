"""The requests of Qdrant's REST interface."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from pydantic import AliasPath, BaseModel, Field, ValidationError

from reconciler.reasons import Reason
from reconciler.stores.calls import Permit, always
from reconciler.stores.qdrant import filters
from reconciler.stores.records import ID
from reconciler.stores.rest.client import Client, Failed, FilterRefused, NotFound, Rejected, ServerError, segment
from reconciler.stores.rest.groups import Group
from reconciler.stores.rest.removal import read_all
from reconciler.stores.rest.server import Found, Page

Result = TypeVar("Result")

_NAME = re.compile(r'[^<>:"/\\|?*\x00-\x1f\ud800-\udfff]{1,255}')
_PAGE = 5400


class _Reply(BaseModel, Generic[Result]):
    result: Result


class _Error(BaseModel):
    text: str = Field(validation_alias=AliasPath("status", "error"))


class _Name(BaseModel):
    name: str


class _Names(BaseModel):
    collections: list[_Name]


class _Alias(BaseModel):
    alias_name: str
    collection_name: str


class _Aliases(BaseModel):
    aliases: list[_Alias]


class _StrictMode(BaseModel):
    enabled: bool | None = None
    unindexed_filtering_retrieve: bool | None = None
    unindexed_filtering_update: bool | None = None
    search_allow_exact: bool | None = None
    max_query_limit: int | None = None
    condition_max_size: int | None = None


class _Config(BaseModel):
    strict_mode_config: _StrictMode | None = None


class _Index(BaseModel):
    data_type: str


class _Info(BaseModel):
    config: _Config
    payload_schema: dict[str, _Index]


class _Point(BaseModel):
    id: int | str
    payload: dict[str, Any] | None = None


class _Points(BaseModel):
    points: list[_Point]
    next_page_offset: int | str | None = None


class _Count(BaseModel):
    count: int


def read_error(status: int, body: bytes) -> Failed | None:
    with suppress(ValidationError):
        text = _Error.model_validate_json(body).text
        if status == 404 and re.search(r"Collection `.*` doesn't exist", text):
            return NotFound()
        if status == 400 and "Index required" in text:
            return FilterRefused()
        return {400: Rejected(), 422: Rejected(), 500: ServerError()}.get(status)
    return None


class QdrantServer:
    title = "Qdrant"

    def __init__(self, client: Client) -> None:
        self._client = client

    def allows(self, name: str) -> bool:
        return bool(_NAME.fullmatch(name)) and name not in (".", "..")

    async def probe(self, permit: Permit) -> None:
        # The server tells its version and its health without a key.
        await self._client.call("GET", "/collections", _Reply[_Names], permit)

    async def open(self, name: str, permit: Permit) -> "QdrantCollection | None":
        try:
            reply = await self._client.call("GET", f"/collections/{segment(name)}", _Reply[_Info], permit)
        except NotFound:
            return None
        return QdrantCollection(self._client, name, reply.result)

    async def names(self) -> AsyncIterator[list[str]]:
        reply = await self._client.call("GET", "/collections", _Reply[_Names], always)
        yield [collection.name for collection in reply.result.collections]


class QdrantCollection:
    def __init__(self, client: Client, name: str, info: _Info) -> None:
        self._client = client
        self._name = name
        self._path = f"/collections/{segment(name)}"
        strict = info.config.strict_mode_config
        strict = strict if strict and strict.enabled else _StrictMode()
        needs_indexes = False in (strict.unindexed_filtering_retrieve, strict.unindexed_filtering_update)
        self._only_indexes = {key: index.data_type for key, index in info.payload_schema.items() if needs_indexes}
        self._counts_exactly = strict.search_allow_exact is not False
        self.page_size = min(_PAGE, strict.max_query_limit or _PAGE, strict.condition_max_size or _PAGE)

    def own_id(self, text: str) -> str:
        name = filters.point_id(text)
        return text if name is None else str(name)

    async def capacity(self, group: Group, permit: Permit) -> int:
        return len(group)

    async def read(self, group: Group | None, keys: Sequence[str] | None, cursor: object, permit: Permit) -> Page:
        fields = None if keys is None else [key for key in keys if key != ID]
        with_payload = fields is None or [filters.path(key) for key in fields] or False
        body = {"offset": cursor, "limit": self.page_size, "with_payload": with_payload, "with_vector": False}
        if group:
            if not (conditions := filters.conditions(group, self._only_indexes)):
                return Page([], None)
            body["filter"] = {"must": conditions}
        reply = await self._client.call("POST", f"{self._path}/points/scroll", _Reply[_Points], permit, body)
        return Page([_found(point, fields) for point in reply.result.points], reply.result.next_page_offset)

    async def delete(self, group: Group, records: Sequence[Found], is_exact: bool, permit: Permit) -> None:
        keys = [key for key in group[0].keys if key != ID]
        # All that have a single owner go together.
        alike = defaultdict(list)
        for record in records:
            alike[tuple(tuple(each) if len(each := record.fields[key]) > 1 else () for key in keys)].append(record)
        matches = filters.conditions(group, self._only_indexes) or []
        for same in alike.values():
            ids, fields = [filters.point_id(record.id) for record in same], same[0].fields
            unchanged = [each for key in keys for each in filters.no_other_owner(key, fields[key], self._only_indexes)]
            body = {"filter": {"must": [{"has_id": ids}, *matches, *unchanged]}}
            await self._client.call("POST", f"{self._path}/points/delete?wait=true", _Reply[Any], permit, body)

    async def size(self, permit: Permit) -> int:
        if not self._counts_exactly:
            return sum([len(page.records) async for page in read_all(self, None, (), permit)])
        reply = await self._client.call("POST", f"{self._path}/points/count", _Reply[_Count], permit, {"exact": True})
        return reply.result.count

    async def drop(self, permit: Permit) -> Reason | None:
        # An alias cannot be dropped, and a collection that has one may be in use under that name.
        reply = await self._client.call("GET", "/aliases", _Reply[_Aliases], permit)
        if any(self._name in (alias.alias_name, alias.collection_name) for alias in reply.result.aliases):
            return Reason.COLLECTION_NAME_REFUSED
        await self._client.call("DELETE", self._path, _Reply[Any], permit)
        return None


def _found(point: _Point, keys: Sequence[str] | None) -> Found:
    payload = point.payload or {}
    chosen = filters.keys_of(payload) if keys is None else keys
    return Found(str(point.id), {key: filters.values_at(payload, key) for key in chosen})
