"""The two kinds of orphan, and the list of them that `--list` writes and `--delete` reads."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from reconciler.errors import UsageError
from reconciler.hosts.model.rules import RowsRule
from reconciler.reasons import Reason
from reconciler.stores.locators import Declared
from reconciler.stores.parser import LocatorParser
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


Orphan = OrphanObject | OrphanRows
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


def read_list(file: Path, parser: LocatorParser, rules: Mapping[str, RowsRule]) -> Iterator[Orphan]:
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


def _read_line(line: bytes, parser: LocatorParser, rules: Mapping[str, RowsRule]) -> Orphan | None:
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
    if not (rule := rules.get(orphan.rule)):
        cause = 'none is at the place that "rule" gives'
    elif orphan.table != rule.target.sql:
        cause = f"{rule.place} deletes from {rule.target.sql}"
    elif set(orphan.where) != set(column_names(rule)):
        cause = f"{rule.place} finds its rows by {', '.join(column_names(rule))}"
    else:
        return orphan
    raise ValueError(f"fits no `sweep` rule of the installed model: {printable(cause)}")


def _cause(error: ErrorDetails) -> str:
    """Without the line's values, which name files."""
    if error["type"] == "json_invalid":
        return f"it is not valid JSON ({error['ctx']['error'].replace(' line 1 ', ' ')})"
    if error["type"].startswith("union_tag"):
        return '"kind" must be "object" or "rows"'
    if len(error["loc"]) < 2:
        return "it is not a JSON object"
    problems = {"missing": "is missing", "extra_forbidden": "is not a known key"}
    return f"{json.dumps(str(error['loc'][1])[:40])} {problems.get(error['type'], error['msg'].removeprefix('Input '))}"
