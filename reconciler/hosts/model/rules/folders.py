"""What `under` adds to a `files` rule, whose locators are then prefixes. So are the entries of `keep` that end in `/`."""

from reconciler.hosts.model import templates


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
