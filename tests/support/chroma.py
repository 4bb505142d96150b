"""A real Chroma server on loopback, and one of its databases as seen from outside."""

import tempfile
import uuid
from contextlib import contextmanager

import httpx

from reconciler.sandbox.postgres import free_port
from tests.support import servers

# What `chroma run` does, without importing the client and its many dependencies.
_RUN = "import sys, chromadb_rust_bindings; chromadb_rust_bindings.cli(['chroma', 'run', *sys.argv[1:]])"


@contextmanager
def chroma_url(folder=None, port=None):
    """Serves this folder, or a new one."""
    port = port or free_port()
    with tempfile.TemporaryDirectory() as empty:
        options = ["--path", str(folder or empty), "--host", "127.0.0.1", "--port", str(port)]
        command = [servers.python_of("chroma"), "-c", _RUN, *options]
        with servers.server(command, port, {"ANONYMIZED_TELEMETRY": "False"}, cwd=empty):
            yield f"http://127.0.0.1:{port}"


class Chroma:
    """A new database, unless one is named."""

    def __init__(self, endpoint, database=None):
        self.endpoint = endpoint
        self.database = database or f"test-{uuid.uuid4().hex}"
        self.url = self.url_through(endpoint)
        self._http = httpx.Client(base_url=f"{endpoint}/api/v2/tenants/default_tenant", timeout=120)
        if not database:
            self._http.post("/databases", json={"name": self.database}).raise_for_status()

    def url_through(self, endpoint):
        """The store's URL, with a proxy in the server's place."""
        return f"chroma+{endpoint}?database={self.database}"

    def call(self, method, path="", body=None):
        """`path` is below the database's collections."""
        reply = self._http.request(method, f"/databases/{self.database}/collections{path}", json=body)
        assert reply.is_success, reply.text
        return reply.json()

    def create(self, collection):
        """Returns its id."""
        return self.call("POST", "", {"name": collection, "get_or_create": True})["id"]

    def add(self, collection, records):
        """Writes `{id: fields}`, into a new collection if need be."""
        path, items = f"/{self.create(collection)}/upsert", list(records.items())
        for start in range(0, len(items), 5000):
            part = items[start : start + 5000]
            body = {
                "ids": [str(name) for name, _ in part],
                "metadatas": [fields or None for _, fields in part],
                "documents": [f"The text of record {name}." for name, _ in part],
                "embeddings": [[1.0, n % 97, n % 89, n % 83] for n in range(start, start + len(part))],
            }
            self.call("POST", path, body)

    def records(self, collection):
        """`{id: fields}`, which is empty for an absent collection."""
        if collection not in self.collections():
            return {}
        found = self.call("POST", f"/{self.call('GET', f'/{collection}')['id']}/get", {"include": ["metadatas"]})
        return {name: fields or {} for name, fields in zip(found["ids"], found["metadatas"], strict=True)}

    def ids(self, collection):
        return set(self.records(collection))

    def collections(self):
        return {collection["name"] for collection in self.call("GET", "?limit=1000000")}

    def drop(self, collection):
        self.call("DELETE", f"/{collection}")

    def close(self):
        self._http.close()
