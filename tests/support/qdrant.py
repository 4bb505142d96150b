"""Qdrant as seen from outside: the stand-in, or the empty server of your own that TEST_QDRANT_URL names."""

import os
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from reconciler.sandbox.postgres import free_port
from tests.support import servers


@contextmanager
def qdrant_url():
    if not (url := os.environ.get("TEST_QDRANT_URL")):
        with stand_in_url() as url:
            yield url
        return
    # Qdrant has no databases, so each test ends by dropping every collection.
    with closing(Qdrant(url)) as server:
        if server.collections() or "PYTEST_XDIST_WORKER" in os.environ:
            pytest.fail("TEST_QDRANT_URL must name a server without collections, and the tests must run without -n")
    yield url


@contextmanager
def stand_in_url(*options, port=None):
    port, program = port or free_port(), str(Path(__file__).with_name("qdrant_stand_in.py"))
    command = [servers.python_of("qdrant"), "-P", program, "--port", str(port), *options]
    with tempfile.TemporaryDirectory() as folder, servers.server(command, port, {"TMPDIR": folder}):
        yield f"http://127.0.0.1:{port}"


class Qdrant:
    """A record's id is a UUID or a number, and is given back as text."""

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.url = self.url_through(endpoint)
        self._http = httpx.Client(base_url=endpoint, timeout=120)

    def url_through(self, endpoint):
        """The store's URL, with a proxy in the server's place."""
        return f"qdrant+{endpoint}"

    def call(self, method, collection=None, path="", body=None):
        name = "" if collection is None else f"/{quote(collection, safe='')}"
        reply = self._http.request(method, f"/collections{name}{path}", json=body)
        assert reply.is_success, reply.text
        return reply.json()["result"]

    def create(self, collection):
        if not self.call("GET", collection, "/exists")["exists"]:
            self.call("PUT", collection, body={"vectors": {"size": 4, "distance": "Dot"}})

    def add(self, collection, records):
        """Writes `{id: fields}`, into a new collection if need be."""
        self.create(collection)
        points = [
            {"id": int(name) if str(name).isdigit() else str(name), "vector": [1, n % 97, 0, 0], "payload": fields}
            for n, (name, fields) in enumerate(records.items())
        ]
        for start in range(0, len(points), 5000):
            self.call("PUT", collection, "/points?wait=true", {"points": points[start : start + 5000]})

    def records(self, collection):
        """`{id: fields}`, which is empty for an absent collection."""
        found, body = {}, {"limit": 1000, "with_payload": True}
        while self.call("GET", collection, "/exists")["exists"]:
            page = self.call("POST", collection, "/points/scroll", body)
            found |= {str(point["id"]): point["payload"] or {} for point in page["points"]}
            body["offset"] = page["next_page_offset"]
            if body["offset"] is None:
                break
        return found

    def ids(self, collection):
        return set(self.records(collection))

    def collections(self):
        return {collection["name"] for collection in self.call("GET")["collections"]}

    def drop(self, collection):
        self.call("DELETE", collection)

    def index(self, collection, key, kind):
        self.call("PUT", collection, "/index?wait=true", {"field_name": key, "field_schema": kind})

    def alias(self, name, collection):
        action = {"create_alias": {"alias_name": name, "collection_name": collection}}
        self.call("POST", "aliases", body={"actions": [action]})

    def be_strict(self, collection, enabled=True, **limits):
        """As Qdrant Cloud is by default."""
        config = {"enabled": enabled, "unindexed_filtering_retrieve": False, "unindexed_filtering_update": False}
        self.call("PATCH", collection, body={"strict_mode_config": config | limits})

    def clear(self):
        for collection in self.collections():
            self.drop(collection)

    def close(self):
        self._http.close()
