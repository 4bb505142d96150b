"""A regular expression for what a template can render. A sweep takes only rows of that shape for the rule's."""

import re
from collections.abc import Iterable, Mapping

from reconciler.hosts.model import filters, sql
from reconciler.hosts.model.filters import Filter
from reconciler.hosts.model.tables import EACH, Field, Template

# Characters for private use stand for any of a class, so that filters can be applied to every form of a type's texts.
_HEX, _FIRST, _DIGIT = "\ue000\ue001\ue002"
_CLASSES = {_HEX: "[0-9a-f]", _FIRST: "[1-9]", _DIGIT: "[0-9]"}
_INTEGERS = ["0", *(sign + _FIRST + _DIGIT * more for sign in ("", "-") for more in range(19))]
_UUID = "-".join(_HEX * length for length in (8, 4, 4, 4, 12))
_FORMS = {"uuid": [_UUID]} | dict.fromkeys(("int2", "int4", "int8"), _INTEGERS)
# PostgreSQL's regular expressions count no further.
_MAX_COUNT = 255


def pattern(template: Template, types: Mapping[str, str]) -> str:
    """As SQL."""
    return sql.literal(expression(template, types))


def expression(template: Template, types: Mapping[str, str]) -> str:
    """A column that `types` lacks can hold any text."""
    parts = (_escaped(part) if isinstance(part, str) else _of(part, types.get(part.column, "")) for part in template)
    return f"^{''.join(parts)}$"


def _escaped(text: str) -> str:
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def _of(field: Field, type: str) -> str:
    if not (forms := _FORMS.get(type.removeprefix("_") if field.keys == (EACH,) else type)):
        return _of_text(field.filters)
    results = sorted({filters.apply(field.filters, form) for form in forms} - {""})
    # With no result, nothing must match.
    return f"(?:{'|'.join(_escaped(each).translate(str.maketrans(_CLASSES)) for each in results) or '(?!.)(?=.)'})"


def _of_text(chain: Iterable[Filter]) -> str:
    """From the characters that the result cannot have, and what the last filter says of its length."""
    absent: set[str] = set()
    shape = "{0}+"
    for name, arguments in chain:
        shape = "{0}+"
        if name == "basename":
            absent.add("/")
        elif name in ("before", "replace"):
            absent = (absent | ({arguments[0]} if len(arguments[0]) == 1 else set())) - set("".join(arguments[1:]))
        elif name == "slice" and arguments[1] is not None and arguments[1] - arguments[0] <= _MAX_COUNT:
            shape = f"{{0}}{{{{1,{arguments[1] - arguments[0]}}}}}"
        elif name == "pad":
            absent.discard("0")
            shape = f"{{0}}{{{{{arguments[0]},}}}}"
        elif name == "groups":
            absent.discard("/")
            shape = f"(?:{{0}}{{{{{arguments[0]}}}}}/)*{{0}}{{{{1,{arguments[0]}}}}}"
    return shape.format(f"[^{_escaped(''.join(sorted(absent)))}]" if absent else ".")
