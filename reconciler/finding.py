"""One result of a check, as `doctor` and `verify` show it."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    check: str
    level: Literal["ok", "skipped", "warning", "problem"]
    detail: str
    fix: str | None = None
    counts: dict[str, int] | None = None
