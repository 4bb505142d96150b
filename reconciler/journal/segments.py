"""The names and contents of segments. docs/nodease/operations.md describes the format."""

import hashlib
import json
import re
from typing import NamedTuple
from uuid import UUID

from reconciler.journal.faults import Fault, JournalError

# Far above the megabyte at which a segment is closed.
MAX_BYTES = 16_000_000
NUMBER_DIGITS = 12
# So a folder holds 1,000 numbers, and the newest segments are found without listing the others.
FOLDER_DIGITS = 9

_FORMAT = 1
_PATH = re.compile(r"([0-9]{9})/(\1[0-9]{3}-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.jsonl")


class Segment(NamedTuple):
    journal: str
    name: str
    lines: str


def path_of(name: str) -> str:
    """Also for the start of a name."""
    return f"{name[:FOLDER_DIGITS]}/{name}" + (".jsonl" if len(name) > NUMBER_DIGITS else "")


def name_at(path: str) -> str:
    if not (found := _PATH.fullmatch(path)):
        raise foreign(path)
    return found[2]


def foreign(path: str) -> JournalError:
    return JournalError(Fault.DAMAGED, f"{path[:200]!a} is not a segment.")


def torn(name: str) -> JournalError:
    return JournalError(Fault.DAMAGED, f"{path_of(name)} is torn or has been changed.")


def encode(segment: Segment) -> bytes:
    body = segment.lines.encode() + b"\n"
    header = {"format": _FORMAT, "journal": segment.journal, "name": segment.name, "sha256": _digest(body)}
    return json.dumps(header).encode() + b"\n" + body


def decode(name: str, data: bytes, journal: str | None) -> Segment:
    """`journal` is the id that it must have, if that is known."""
    first, _, body = data.partition(b"\n")
    try:
        header = json.loads(first)
        if header["format"] != _FORMAT:
            raise JournalError(Fault.DAMAGED, f"{path_of(name)} has a format that this release cannot read.")
        if header["name"] != name or header["sha256"] != _digest(body):
            raise torn(name)
        segment = Segment(str(UUID(header["journal"])), name, body.decode().removesuffix("\n"))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise torn(name) from None
    if journal not in (None, segment.journal):
        raise JournalError(Fault.DAMAGED, f"{path_of(name)} belongs to another database's journal.")
    return segment


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()
