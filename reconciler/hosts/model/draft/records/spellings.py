"""The ways in which a collection's name, or a value in a record, may spell the key of a row."""

import re
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

from reconciler.hosts.model.draft.tokens import TOKEN, is_generated
from reconciler.hosts.model.filters import Filter
from reconciler.hosts.model.tables import Field

_CHARACTERS = 200
_PIECES = 8
_HEX = "[0-9a-fA-F]"
_UUID = re.compile(
    rf"(?<!{_HEX})({_HEX}{{8}})([-_]?)({_HEX}{{4}})\2({_HEX}{{4}})\2({_HEX}{{4}})\2({_HEX}{{12}})(?!{_HEX})"
)


class Spelling(NamedTuple):
    """A template with one field, which is still open."""

    before: str = ""
    filters: tuple[Filter, ...] = ()
    after: str = ""

    @property
    def fixed_text(self) -> str:
        return f"{self.before} {self.after}".strip()

    def of(self, column: str) -> tuple[str | Field, ...]:
        return tuple(part for part in (self.before, Field(column, (), self.filters), self.after) if part)


def readings(text: str) -> Iterator[tuple[Spelling, str]]:
    """Each spelling that could have given the text, with the key from which it would."""
    if len(text) > _CHARACTERS or not text.isprintable():
        return
    if uuid := _UUID.search(text):
        first, separator, *rest = uuid.groups()
        around = Spelling(text[: uuid.start()], (), text[uuid.end() :])
        yield around, uuid[0]
        if separator != "-":
            yield around._replace(filters=(Filter("replace", ("-", separator)),)), "-".join([first, *rest])
        # A key can have a prefix of its own.
        if around != Spelling():
            yield Spelling(), text
        return
    yield Spelling(), text
    pieces = [piece.span() for piece in TOKEN.finditer(text)]
    for (start, _), (_, end) in combinations_with_replacement(pieces if len(pieces) <= _PIECES else (), 2):
        around = Spelling(text[:start], (), text[end:])
        if around != Spelling() and not is_generated(around.fixed_text):
            yield around, text[start:end]
