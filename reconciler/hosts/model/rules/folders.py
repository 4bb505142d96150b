"""What `under` adds to a `files` rule, whose locators are then prefixes, as the folders under `keep` are."""

from collections.abc import Iterable

from reconciler.hosts.model import sql, templates
from reconciler.hosts.model.rules.rule import TextOf

# A path without its final slash names its folder too. A number turns up as a part of other text by chance.
_INSIDE = """
SELECT c.value, CASE WHEN n.how ^@ 'path in ' THEN n.how ELSE 'locator' END, n.ties
FROM (SELECT value, bool_or(whole) AS whole FROM candidates GROUP BY value) c,
    string_to_array(c.value || CASE WHEN strpos(c.value, '/') > 0 THEN '/' ELSE '' END, {ending}) pieces,
    generate_series(1, least(cardinality(pieces) - 1, 64)) count,
    regexp_replace(array_to_string(pieces[:count], {ending}) || {ending}, '^file:|(/)/+', E'\\\\1', 'g') start,
    ({names}) n (name, how, ties)
WHERE regexp_replace(n.name, '^file:|(/)/+', E'\\\\1', 'g') = start
    AND (start !~ '^[0-9/]*.$' OR c.whole AND c.value ~ '[A-Za-z]')"""


def prefix_template(text: str) -> str:
    if not templates.names_a_column(text):
        raise ValueError('must name a column in braces, as in "{id}/"')
    last = templates.split(text)[-1]
    if not isinstance(last, str) or last[-1].isalnum():
        raise ValueError(
            "must end in fixed text whose last character is no letter or digit, or else row 1 would own what row 10 "
            "does; for a folder, add a final /"
        )
    return text


def guarded(text: TextOf) -> TextOf:
    """A value of only slashes and dots would lift a prefix to a parent, which the rendered text need not show.

    It gets a `.` segment, which means the same while the item keeps objects, and by which the daemon deletes nothing.
    """
    return lambda field: f"regexp_replace({text(field)}, '^([./]+)$', E'\\\\1/./')"


def naming_inside(names: str, ending: str) -> str:
    """From a probe's query for the names of prefixes, one for the sampled values that start with any of them."""
    return _INSIDE.format(names=names, ending=f"encode(convert_to({sql.literal(ending)}, 'UTF8'), 'escape')")


def folders_in(keep: Iterable[str]) -> tuple[str, ...]:
    return tuple(entry for entry in keep if entry.endswith("/"))


def kept(keep: Iterable[str], under: str | None) -> tuple[str, ...]:
    """In a rule for folders, an entry that is written as the column has it may mean a folder too."""
    endings = ("", "/") if under and under.endswith("/") else ("",)
    return tuple(dict.fromkeys(entry + end * (not entry.endswith("/")) for entry in keep for end in endings))
