"""What can be read out of a sampled value or a column's name."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from reconciler.hosts.model.relations import Relation

# None stands for a position in an array.
JsonPath = tuple[str | None, ...]


def leaves(text: str) -> Iterator[tuple[JsonPath, str]]:
    """Each string and number in a JSON document, as text. What is not JSON, or was cut short, is one leaf."""
    document: object = text
    if text.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            document = json.loads(text, parse_int=str, parse_float=str)
    pending: list[tuple[JsonPath, object]] = [((), document)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            pending += (((*path, key), inner) for key, inner in reversed(value.items()))
        elif isinstance(value, list):
            pending += (((*path, None), inner) for inner in value)
        elif isinstance(value, str) and value:
            yield path, value


def words(name: str) -> list[str]:
    """In lower case, from snake_case or camelCase."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower())


def named_after(name: str, relation: Relation) -> bool:
    """Whether a column or JSON key is named as a reference to the table is: `document_id`, `ref_doc_id`, `fileIds`."""
    own, table = words(name), words(relation.name)
    if len(own) < 2 or not table:
        return False
    if name == relation.key:
        return True
    # Django puts the application's name before a table's, and other frameworks use the plural.
    return own[-1] in ("id", "ids") and len(own[-2]) >= 3 and table[-1].startswith(own[-2].removesuffix("y"))
