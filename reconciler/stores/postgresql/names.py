"""Which table a collection's name stands for.

PostgreSQL cuts a name after 63 bytes, and lowers its letters unless the application quotes it. Two rows' names can thus
become one. So a table counts as a name's own only if those changes touch nothing but its template's fixed text.
"""

import re
from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase

_MAX_BYTES = 63
_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def lowered(name: str) -> str:
    return name.translate(_LOWER)


def is_storable(text: str) -> bool:
    return not re.search("[\0\ud800-\udfff]", text)


def spellings(name: str) -> list[str]:
    """What PostgreSQL makes of the name with quotes, and without."""
    cut = name.encode()[:_MAX_BYTES].decode(errors="ignore")
    return list(dict.fromkeys([cut, lowered(cut)]))


class Templates:
    """Those of the rules, each as the fixed texts around its columns."""

    def __init__(self) -> None:
        self._patterns: dict[tuple[str, ...], re.Pattern[str]] = {}

    def expect(self, fixed: Sequence[str]) -> None:
        self._patterns[tuple(fixed)] = re.compile("(.+)".join(map(re.escape, fixed)), re.DOTALL)

    def is_own(self, name: str, table: str) -> bool:
        """For a table that has one of the name's spellings."""
        if table == name:
            return True
        verdicts = []
        for pattern in self._patterns.values():
            if found := pattern.fullmatch(name):
                spans = (found.span(group + 1) for group in range(pattern.groups))
                # Without some fixed text after it, a value cannot be told from the start of a longer one.
                ends = len(table) == len(name) or found.end(pattern.groups) < len(table) or not pattern.groups
                verdicts.append(ends and all(name[start:end] == table[start:end] for start, end in spans))
            elif pattern.fullmatch(table):
                return False
        return bool(verdicts) and all(verdicts)

    def name_of(self, table: str) -> str:
        """As its template renders it, if only one name can have led to this table."""
        names = set()
        for fixed in self._patterns:
            for kept in range(len(fixed[-1]) + 1):
                pattern = "(.+)".join(map(re.escape, [*fixed[:-1], fixed[-1][:kept]]))
                if found := re.fullmatch(pattern, table, re.DOTALL | re.IGNORECASE | re.ASCII):
                    names.add("".join(text + value for text, value in zip(fixed, [*found.groups(), ""], strict=True)))
        own = [name for name in names if table in spellings(name) and self.is_own(name, table)]
        return own[0] if len(own) == 1 else table
