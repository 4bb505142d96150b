"""Qdrant's filters for a group, and the paths and ids in them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from uuid import UUID

from reconciler.stores.records import ID
from reconciler.stores.rest.client import FilterRefused
from reconciler.stores.rest.groups import Group, integers, text_of, wanted

Condition = dict[str, Any]

_UUID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# For each type of index, any one value that it can hold.
_SOME_VALUE = {"keyword": "", "integer": 0, "uuid": str(UUID(int=0))}


def point_id(text: str) -> int | str | None:
    """None if no point can have this id. Qdrant would refuse a whole request for it."""
    if _UUID.fullmatch(text):
        return str(UUID(text))
    return next(iter(integers([text], range(2**64))), None)


def path(key: str) -> str:
    """Only a dot keeps its meaning. `owners[0]` would otherwise match a record by one of its owners."""
    if '"' in key or "\\" in key:
        raise FilterRefused
    return ".".join(part if re.fullmatch(r"[\w-]+", part) else f'"{part}"' for part in key.split("."))


def values_at(payload: Any, key: str) -> Sequence[object]:
    for part in key.split("."):
        if not isinstance(payload, dict) or part not in payload:
            return ()
        payload = payload[part]
    return payload if isinstance(payload, list) else (payload,)


def keys_of(payload: Mapping[str, Any], start: str = "") -> Iterator[str]:
    """Those that a path can reach."""
    for name, value in payload.items():
        if name and "." not in name:
            yield from keys_of(value, f"{start}{name}.") if isinstance(value, dict) else [start + name]


def conditions(group: Group, only_indexes: Mapping[str, str]) -> list[Condition] | None:
    """All must hold, and None matches nothing. `only_indexes` has the types to which strict mode limits keys."""
    texts = wanted(group)
    found = [_equals(path(key), values, only_indexes) for key, values in texts.items() if key != ID]
    if ID not in texts:
        return found
    ids = [name for name in map(point_id, texts[ID]) if name is not None]
    return [*found, {"has_id": ids}] if ids else None


def no_other_owner(key: str, values: Sequence[object], only_indexes: Mapping[str, str]) -> list[Condition]:
    """Qdrant matches a list by any item. These hold while it has no more items than `values`, and each of those."""
    texts = sorted({text for text in map(text_of, values) if text}) if len(values) > 1 else []
    no_longer = {"key": path(key), "values_count": {"lte": len(values)}}
    return [no_longer, *(_equals(path(key), [text], only_indexes) for text in texts)]


def _equals(key: str, texts: list[str], only_indexes: Mapping[str, str]) -> Condition:
    numbers, index = integers(texts), only_indexes.get(key)
    if index not in _SOME_VALUE:
        return {"should": [{"key": key, "match": {"any": values}} for values in (texts, numbers) if values]}
    indexed = {"keyword": texts, "integer": numbers, "uuid": list(filter(_UUID.fullmatch, texts))}[index]
    alternatives: list[Condition] = [{"key": key, "match": {"any": indexed}}] if indexed else []
    if index != "keyword" or numbers:
        # A value of another type than the index's cannot be asked for, but all records that have such a value can.
        has_indexed_value = {"key": key, "match": {"except": [_SOME_VALUE[index]]}}
        alternatives.append({"must_not": [{"is_empty": {"key": key}}, has_indexed_value]})
    return {"should": alternatives}
