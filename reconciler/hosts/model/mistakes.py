"""Telling the author of a model what is wrong, where it is, and what they may have meant."""

import json
import tomllib
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

import tomlkit

from reconciler.errors import ReconcilerError, UsageError

# The keys and list positions that lead to a value in the file.
KeyPath = tuple[str | int, ...]

# Finding a line parses the file a dozen times.
_MISTAKES_WITH_LINES = 20


class Mistake(NamedTuple):
    path: KeyPath
    message: str
    # False if the file could be right for another database.
    in_file: bool = True


def printable(text: str) -> str:
    """Characters that a terminal would obey or hide are written as TOML escapes them."""
    return "".join(
        char if char.isprintable() else f"\\u{ord(char):04X}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08X}"
        for char in text
    )


def quoted(text: str) -> str:
    """As a TOML string."""
    return printable(json.dumps(text, ensure_ascii=False))


def rule_lines(table: str, kind: str, /, **keys: object) -> list[str]:
    """One rule under a heading of its own, which can stand anywhere in a model. Keys that are None are left out."""
    rule = tomlkit.table()
    for key, value in keys.items():
        if isinstance(value, dict):
            rule[key] = tomlkit.inline_table()
            rule[key].update(value)
        elif value is not None:
            rule[key] = value
    return [printable(line) for line in tomlkit.dumps({"tables": {table: {kind: [rule]}}}).strip().split("\n")]


def place(path: KeyPath) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{tomlkit.key(step).as_string()}" for step in path)
    return printable("".join(steps).removeprefix("."))


def suggestion(typed: str, names: Iterable[str]) -> str:
    """The end of a message, or nothing if no name is near."""
    by_folded = {name.casefold(): name for name in names}
    nearest = get_close_matches(typed.casefold(), by_folded, n=1)
    return f"; did you mean {quoted(by_folded[nearest[0]])}?" if nearest else ""


def refusal(source: str, mistakes: Sequence[Mistake]) -> ReconcilerError:
    entries = []
    for number, mistake in enumerate(mistakes):
        line = _line(source, mistake.path) if number < _MISTAKES_WITH_LINES else None
        where = place(mistake.path) + (f" (line {line})" if line else "")
        entries.append(f"\n  {where}: {mistake.message}" if where else f"\n  {mistake.message}")
    if any(mistake.in_file for mistake in mistakes):
        return UsageError("the model is not valid:" + "".join(entries))
    return ReconcilerError("the model does not match the database:" + "".join(entries))


def _line(source: str, path: KeyPath) -> int | None:
    """tomllib keeps no positions, so this finds the shortest beginning of the file that has the value."""
    lines = source.split("\n")

    def has_value(count: int) -> bool | None:
        beginning = "\n".join(lines[:count])
        # The cut may fall inside a list of rules, or inside a list in one of them.
        for closing in ("\n", "\n]", "\n]}", "\n]}]"):
            with suppress(tomllib.TOMLDecodeError):
                return _has(tomllib.loads(beginning + closing), path)
        return None

    line = bisect_left(range(len(lines) + 1), True, key=lambda count: bool(has_value(count)))
    if line > len(lines):
        return _line(source, path[:-1])
    return line if line and has_value(line - 1) is False else None


def _has(value: Any, path: KeyPath) -> bool:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return False
    return True
