"""The docs, as input for tests."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(name):
    """A file's text or, for a name such as `page.md#anchor`, that of one of its main sections."""
    file, _, anchor = str(name).partition("#")
    text = (ROOT / file).read_text()
    if not anchor:
        return text
    (section,) = (each for each in text.split("\n## ") if _anchor(each.partition("\n")[0]) == anchor)
    return section


def snippets(name, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```$", page(name), re.MULTILINE | re.DOTALL)


def anchors(name):
    return {_anchor(heading) for heading in re.findall(r"^#+ (.*)$", page(name), re.MULTILINE)}


def _anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def run_snippet(name, number):
    """Runs one of a page's Python blocks, and returns what it defined."""
    exec(snippets(name, "python")[number], names := {})
    return names
