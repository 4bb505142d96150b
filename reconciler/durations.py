"""Lengths of time as people write them, such as `90s`, `5m`, `1.5h` or `7d`."""

import re

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
# Far below what would overflow a timestamp, in Python or in PostgreSQL.
_MAX_DAYS = 36_500


def parse_duration(text: str) -> float:
    """In seconds. Raises ValueError, which pydantic and typer both report against the right field."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhd])", text.strip())
    if not match:
        raise ValueError('a duration is a number with s, m, h or d, such as "5m"')
    seconds = float(match[1]) * _UNIT_SECONDS[match[2]]
    if seconds > _MAX_DAYS * _UNIT_SECONDS["d"]:
        raise ValueError(f"a duration is at most {_MAX_DAYS}d")
    return seconds


def format_duration(seconds: float) -> str:
    """In the largest unit that gives a whole number."""
    unit = next((unit for unit in "dhm" if seconds and not seconds % _UNIT_SECONDS[unit]), "s")
    return f"{seconds / _UNIT_SECONDS[unit]:.12g}{unit}"
