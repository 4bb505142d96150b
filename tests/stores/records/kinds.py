"""How each kind of store of vectors joins the suite: a class, and a line in KINDS.

A class gets `fixture`, which gives any fixture by its name. Its `outside` sees an empty store, with `url`, `add`,
`ids` and `collections` as in tests/support/chroma.py. The records of one `add` have the same keys, and their ids are
small numbers.
"""

import pytest

from tests.support.vector_tables import VectorTables


class InChroma:
    # Whether one field of a collection can hold texts and numbers.
    mixes_types = True
    key_header = "x-chroma-token"
    refused_names = ("../../x", "..", "a/b", "a?b=c", "%2e%2e", "ab", "a..b", "docs#", "docs\n", "d" * 513)
    odd_names = ("a.b-c_D", "0f8fad5b-d9cb-469f-a165-70867728950e", "d" * 512)

    def __init__(self, fixture):
        self.outside = fixture("chroma")
        # URLs that lead to no such store.
        self.wrong_urls = [f"{self.outside.url}x", f"{self.outside.url}&tenant=other"]

    def add_documents(self, collection, records):
        """With fields that may hold lists. Returns what their keys start with."""
        self.outside.add(collection, records)
        return ""


class InQdrant:
    mixes_types = True
    key_header = "api-key"
    refused_names = ("../../x", "..", ".", "a/b", "docs?x=", "docs\0", "d" * 256)
    odd_names = ("docs#x", "%64ocs", "%2e%2e", "a b+ü", "7")

    def __init__(self, fixture):
        self.outside = fixture("qdrant")
        self.wrong_urls = [f"{self.outside.url}/other"]

    add_documents = InChroma.add_documents


class InPostgresql:
    mixes_types = False
    refused_names = ("docs\0", "d" * 256)
    odd_names = ('docs"; DROP TABLE docs; --', "../../x", "a.b ü", "d" * 63, "7")

    def __init__(self, fixture):
        self.outside = fixture("postgresql")
        self.wrong_urls = [f"{self.outside.url}x", f"{self.outside.url}?schema=other"]

    def add_documents(self, collection, records):
        VectorTables.add(self.outside, collection, records)
        return "metadata."


OVER_HTTP = [
    pytest.param(InChroma, id="chroma"),
    pytest.param(InQdrant, id="qdrant", marks=pytest.mark.slow),
]
KINDS = [*OVER_HTTP, pytest.param(InPostgresql, id="postgresql", marks=pytest.mark.slow)]
