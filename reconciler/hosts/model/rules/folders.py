"""What `under` adds to a `files` rule, whose locators are then prefixes. So are the entries of `keep` that end in `/`."""

from reconciler.hosts.model import templates
from reconciler.hosts.model.rules.rule import TextOf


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
