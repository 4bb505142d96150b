"""Ids as people type them, and values as they are shown to people."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID


def read_id(text: str) -> UUID | None:
    try:
        return UUID(text.strip().strip("\"',"))
    except ValueError:
        return None


def printable(text: str) -> str:
    """For users' text, such as a tenant or a table's name, which must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def moment(when: datetime | str) -> str:
    if isinstance(when, str):
        if when.endswith("infinity"):
            return when
        when = datetime.fromisoformat(when)
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def history_text(entry: dict[str, Any], actor: str) -> str:
    text = f"{moment(entry['at'])} by {actor}"
    if entry["request_id"]:
        # repr() turns control characters into text.
        text += f", request {entry['request_id']!r}"
    if entry["abandon_unreachable"]:
        text += ", abandoning unreachable objects"
    return text
