"""Templates that look like a list or a pattern and are none. Each is refused with the spelling that was meant."""

import re
from collections.abc import Iterable, Iterator, Sequence

from reconciler.hosts.model.filters import BASENAME, Filter
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.tables import EACH, Field, Table, Template, fields
from reconciler.hosts.model.templates import literal, name_of, written

# As PostgreSQL reads a position in a JSON array.
_POSITION = re.compile(r"\s*[+-]?[0-9]+")
# The arrays whose elements can hold JSON.
_WITH_KEYS = ("_json", "_jsonb", "_text", "_varchar")


def without_positions(field: Field) -> Field:
    return field._replace(keys=tuple(EACH if _POSITION.fullmatch(key) else key for key in field.keys))


def _spelled(field: Field) -> str:
    return quoted(written((field,)))


def in_lists(reads: Sequence[Field]) -> Iterator[str]:
    for field in reads:
        if (meant := without_positions(field)) != field:
            yield (
                f"{_spelled(field)} names a position, so what moves in its list would be deleted; "
                f"write {_spelled(meant)} for every item"
            )
    if len(paths := list(dict.fromkeys(field.bare for field in reads if field.is_list))) > 1:
        yield f"goes through both {_spelled(paths[0])} and {_spelled(paths[1])}, and a rule may use only one such path"


def outside_templates(*named: Field | None) -> Iterator[str]:
    for field in named:
        if field and field.plain_star:
            yield f"{quoted(name_of(field))} is a list, which only a template can go through"


def of_arrays(table: Table, reads: Iterable[Field]) -> Iterator[str]:
    for field in reads:
        column = table.columns[field.column]
        keys = field.keys[1:] if field.keys[:1] == (EACH,) else field.keys
        meant = field._replace(keys=(EACH, *keys) if column.type in _WITH_KEYS else (EACH,))
        if column.kind == "array" and without_positions(field) == field != meant:
            yield f"the column {quoted(column.name)} is an array; write {_spelled(meant)} for each of its items"


def _before_star(template: Template) -> str | None:
    """The template up to the first * in its fixed text, as it is written."""
    for place, part in enumerate(template):
        if isinstance(part, str) and "*" in part:
            return written(template[:place]) + literal(part.partition("*")[0])
    return None


def in_locators(template: Template, keep: Iterable[str]) -> Iterator[str]:
    if (start := _before_star(template)) is not None:
        if "{" not in start or start[-1].isalnum() or start[-1] == "}":
            start = f"{{{fields(template)[0].column}}}/" if "{" not in start else f"{start}/"
        yield f"a * in fixed text is no wildcard; to own all that starts alike, write under = {quoted(start)}"
    starred = (entry.partition("*")[0].rpartition("/")[0] or "FOLDER" for entry in keep if "*" in entry)
    for folder in dict.fromkeys(starred):
        yield f"a * in `keep` is no wildcard; list each locator, or keep a whole folder with {quoted(f'{folder}/')}"


def at_any_depth(table: Table, field: Field) -> Iterator[str]:
    """Only single names are looked for at any depth."""
    first_name = Filter("before", ("/",))
    is_one_name = table.columns[field.column].kind in ("integer", "uuid")
    for each in field.filters:
        adds_a_slash = each.name == "groups" or (each.name == "replace" and "/" in each.arguments[1])
        is_one_name = each in (first_name, BASENAME) or (is_one_name and not adds_a_slash)
    if not is_one_name:
        meant = written(("*/", field._replace(filters=(*field.filters, first_name)), "/"))
        yield f"a leading */ keeps nothing for a value with a / in it; write under = {quoted(meant)}"


def in_values(templates: Iterable[Template]) -> Iterator[str]:
    if any(_before_star(template) is not None for template in templates):
        yield (
            "a * in fixed text is no wildcard, since `where` compares whole values; leave that column out, "
            'or go through a list as in "{ids.*}"'
        )
