"""The kinds of orphan, and the list of them that `--list` writes and `--delete` reads."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from reconciler.errors import UsageError
from reconciler.hosts.model.rules import RowsRule, Rule, VectorsRule
from reconciler.reasons import Reason
from reconciler.stores.locators import Declared
from reconciler.stores.parser import LocatorParser
from reconciler.stores.records import ID
from reconciler.sweep.inventory import packed
from reconciler.text import printable

MAX_LINES = 1_000_000
MAX_LINE_BYTES = 256 << 10


class _Entry(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    def line(self) -> bytes:
        """Letters of any script stay readable, and nothing can steer a terminal or break the line."""
        text = json.dumps(self.model_dump(), ensure_ascii=False)
        if not text.isprintable():
            text = "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)
        return text.encode() + b"\n"


class OrphanObject(_Entry):
    kind: Literal["object"]
    locator: str
    modified: str | None
    size: int

    @property
    def identity(self) -> str:
        return packed(self.locator)


class OrphanRows(_Entry):
    """The ownerless rows that have one value under one rule. `objects` has a few of theirs, for the reader."""

    kind: Literal["rows"]
    table: str
    where: dict[str, str]
    rows: int
    objects: list[str]
    modified: str | None
    rule: str

    @property
    def identity(self) -> str:
        return packed([self.rule, self.where])


class OrphanVectors(_Entry):
    """An ownerless collection, or the ownerless records in one that have these fields and this id."""

    kind: Literal["collection", "records"]
    store: str
    collection: str
    where: dict[str, str]
    id: str | None
    records: int
    rule: str

    @classmethod
    def of(cls, rule: VectorsRule, rendered: Sequence[str], records: int) -> Self:
        where = dict(zip(rule.keys, rendered[1:], strict=True))
        id = where.pop(ID, None)
        return cls(
            kind="collection" if rule.drop else "records",
            store=rule.store,
            collection=rendered[0],
            where=where,
            id=id,
            records=records,
            rule=rule.place,
        )

    @property
    def wanted(self) -> dict[str, str]:
        """The value for each of its rule's keys."""
        return self.where | ({} if self.id is None else {ID: self.id})

    def rendered(self, rule: VectorsRule) -> list[str]:
        return [self.collection, *(self.wanted[key] for key in rule.keys)]

    @property
    def identity(self) -> str:
        return packed([self.rule, self.collection, self.wanted])


Orphan = OrphanObject | OrphanRows | OrphanVectors
_ORPHAN: TypeAdapter[Orphan] = TypeAdapter(Annotated[Orphan, Field(discriminator="kind")])


def column_names(rule: RowsRule) -> list[str]:
    """In the order of the rule's rendered values."""
    return [".".join((field.column, *field.keys)) for field, _ in rule.compared]


def time_text(seconds: float | None) -> str | None:
    """None too for a time that no calendar has, which a file can be given."""
    try:
        return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
    except (ValueError, OverflowError, OSError):
        return None


def read_list(file: Path, parser: LocatorParser, rules: Mapping[str, Rule]) -> Iterator[Orphan]:
    """`rules` are those with `sweep`, by their places."""
    try:
        with file.open("rb") as stream:
            for number in count(1):
                if not (line := stream.readline(MAX_LINE_BYTES + 1)):
                    return
                try:
                    if number > MAX_LINES:
                        raise ValueError(f"is past the limit of {MAX_LINES:,} lines: split the list")
                    if orphan := _read_line(line, parser, rules):
                        yield orphan
                except ValueError as error:
                    raise UsageError(f"line {number} of the list {error}. Nothing was removed.") from None
    except OSError as error:
        raise UsageError(f"cannot read the list: {error.strerror}. Nothing was removed.") from None


def _read_line(line: bytes, parser: LocatorParser, rules: Mapping[str, Rule]) -> Orphan | None:
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"is longer than {MAX_LINE_BYTES >> 10} KiB")
    try:
        if not (text := line.decode("utf-8-sig").strip()):
            return None
        orphan = _ORPHAN.validate_json(text)
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8") from None
    except ValidationError as error:
        raise ValueError(f"is not one that `reconciler sweep --list` prints: {_cause(error.errors()[0])}") from None
    if isinstance(orphan, OrphanObject):
        if isinstance(placed := parser.parse(Declared(orphan.locator, "")), Reason):
            raise ValueError(f"names no object of the configured stores ({placed})")
        return orphan
    if cause := _misfit(orphan, rules.get(orphan.rule)):
        raise ValueError(f"fits no `sweep` rule of the installed model: {printable(cause)}")
    return orphan


def _misfit(orphan: OrphanRows | OrphanVectors, rule: Rule | None) -> str | None:
    if isinstance(orphan, OrphanRows) and isinstance(rule, RowsRule):
        if orphan.table != rule.target.sql:
            return f"{rule.place} deletes from {rule.target.sql}"
        columns = column_names(rule)
        return None if set(orphan.where) == set(columns) else f"{rule.place} finds its rows by {', '.join(columns)}"
    if isinstance(orphan, OrphanVectors) and isinstance(rule, VectorsRule):
        if orphan.store != rule.store:
            return f"{rule.place} deletes from the store {rule.store}"
        if set(orphan.wanted) == set(rule.keys) and (orphan.kind == "collection") == rule.drop:
            return None
        keys = ", ".join(key or "id" for key in rule.keys)
        return f"{rule.place} drops whole collections" if rule.drop else f"{rule.place} finds its records by {keys}"
    return 'none is at the place that "rule" gives'


def _cause(error: ErrorDetails) -> str:
    """Without the line's values, which name files."""
    if error["type"] == "json_invalid":
        return f"it is not valid JSON ({error['ctx']['error'].replace(' line 1 ', ' ')})"
    if error["type"].startswith("union_tag"):
        return '"kind" must be "object", "rows", "records" or "collection"'
    if len(error["loc"]) < 2:
        return "it is not a JSON object"
    problems = {"missing": "is missing", "extra_forbidden": "is not a known key"}
    return f"{json.dumps(str(error['loc'][1])[:40])} {problems.get(error['type'], error['msg'].removeprefix('Input '))}"
