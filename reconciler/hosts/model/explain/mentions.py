"""Which keys a column mentions, as sql/model/functions/mentions/tokens.sql has it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from urllib.parse import unquote

from reconciler.hosts.model.explain.nodes import Row
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.tables import Column, Field

_TOKEN = re.compile("[0-9A-Za-z]+")
_UUID = re.compile("[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
_JSON_ESCAPE = re.compile(r'\\(?:u([0-9A-Fa-f]{4})|(["/\\])|[bfnrt])')
_ROUNDS = 5
_KEYS_PER_SCAN = 500


async def mentions(
    scene: Scene, column: Column, keys: Collection[str], leaving: Collection[Row]
) -> dict[str, set[Row]]:
    """For each key, the rows that mention it: all of those that may be `leaving`, and one of the others."""
    found: defaultdict[str, set[Row]] = defaultdict(set)
    unscanned = iter(keys)
    while some := list(islice(unscanned, _KEYS_PER_SCAN)):
        # No escape hides a letter or digit, so a text that mentions a key has its longest run of those.
        anchors = {key: max(_TOKEN.findall(key), key=len, default="").lower() for key in some}
        pattern = "|".join(set(anchors.values()))
        async for page in scene.reader.scan(column.table, (Field(column.name),), "v.text ~* $3", pattern, scene.gone):
            for row, text in page:
                lowered, readings = text.lower(), list(_readings(text))
                for key, anchor in list(anchors.items()):
                    if anchor in lowered and any(_mentions(reading, key) for reading in readings):
                        found[key].add(row)
                        if row not in leaving:
                            del anchors[key]
            if not anchors:
                break
    return found


def _readings(text: str) -> Iterator[str]:
    yield text
    for _ in range(_ROUNDS):
        decoded = _JSON_ESCAPE.sub(lambda it: chr(int(it[1], 16)) if it[1] else it[2] or " ", unquote(text))
        if decoded == text:
            return
        yield (text := decoded.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _mentions(text: str, key: str) -> bool:
    before = "(?<![0-9A-Za-z])" if _TOKEN.match(key) else ""
    after = "(?![0-9A-Za-z])" if _TOKEN.match(key[-1]) else ""
    return bool(re.search(before + re.escape(key) + after, text, re.IGNORECASE if _UUID.fullmatch(key) else 0))
