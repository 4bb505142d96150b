"""The docs, as input for tests."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / name).read_text()


def snippets(name, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```$", page(name), re.MULTILINE | re.DOTALL)


def anchors(name):
    headings = re.findall(r"^#+ (.*)$", page(name), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_snippet(name, number):
    """Runs one of a page's Python blocks, and returns what it defined."""
    exec(snippets(name, "python")[number], names := {})
    return names
