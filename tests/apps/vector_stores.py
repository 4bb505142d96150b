"""The stores of vectors as the applications' tests see them: their settings, their contents, and an outage."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import httpx

from reconciler.sandbox.postgres import free_port
from tests.apps.rig import installed
from tests.support import servers
from tests.support.chroma import chroma_url
from tests.support.qdrant import stand_in_url


class Pgvector:
    is_down = False

    def __init__(self, db):
        self.db = db
        self.open_webui = {"VECTOR_DB": "pgvector", "USE_SLIM_DOCKER": "true"}

    def contents(self, collection):
        """The ids and texts in what Open WebUI calls a collection, as one text."""
        query = "SELECT id, text FROM document_chunk WHERE collection_name = %s"
        return str(self.db.execute(query, [collection]).fetchall())


class EmbeddedChroma:
    is_down = False

    def __init__(self):
        self.open_webui = {"VECTOR_DB": "chroma", "USE_SLIM_DOCKER": "false"}


class Link(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as store:
            other = {store: self.request, self.request: store}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select(other, [], [])[0]:
                    if not (data := end.recv(1 << 16)) or self.server.is_down:
                        return
                    other[end].sendall(data)


class Relay(ThreadingTCPServer):
    """The application and reconciler reach the store on the port `target` through this, and the test does not."""

    daemon_threads = True
    request_queue_size = 64
    is_down = False

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Link)
        self.target = target
        self.port = self.server_address[1]
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{target}", timeout=60)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.http.close()

    @contextmanager
    def down(self):
        self.is_down = True
        yield
        self.is_down = False


class Chroma(Relay):
    COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"

    def __init__(self, target):
        super().__init__(target)
        self.url = f"chroma+http://127.0.0.1:{self.port}"
        address = {"CHROMA_HTTP_HOST": "127.0.0.1", "CHROMA_HTTP_PORT": str(self.port)}
        self.open_webui = EmbeddedChroma().open_webui | address

    def contents(self, collection):
        found = self.http.get(f"{self.COLLECTIONS}/{collection}")
        if found.status_code == 404:
            return ""
        path = f"{self.COLLECTIONS}/{found.raise_for_status().json()['id']}/get"
        return self.http.post(path, json={"include": ["documents"]}).raise_for_status().text


class Qdrant(Relay):
    def __init__(self, target):
        super().__init__(target)
        address = f"http://127.0.0.1:{self.port}"
        self.url = f"qdrant+{address}"
        self.open_webui = {"VECTOR_DB": "qdrant", "USE_SLIM_DOCKER": "false", "QDRANT_URI": address}
        self.open_webui["QDRANT_TIMEOUT"] = "60"

    def contents(self, collection):
        part = {"file": "files", "user": "memories"}.get(collection.partition("-")[0], "knowledge")
        body = {"filter": {"must": [{"key": "tenant_id", "match": {"value": collection}}]}, "limit": 1000}
        found = self.http.post(f"/collections/open-webui_{part}/points/scroll", json=body | {"with_payload": True})
        return "" if found.status_code == 404 else found.raise_for_status().text


@contextmanager
def chroma_on(folder):
    """Serves a folder with the `chroma` command that comes with Open WebUI."""
    port = free_port()
    command = [installed("open-webui", "chroma"), "run", "--path", folder, "--host", "127.0.0.1", "--port", str(port)]
    with servers.server(command, port, {"ANONYMIZED_TELEMETRY": "False"}), Chroma(port) as store:
        yield store


@contextmanager
def new_chroma():
    with chroma_url() as url, Chroma(urlsplit(url).port) as store:
        yield store


@contextmanager
def new_qdrant():
    with stand_in_url() as url, Qdrant(urlsplit(url).port) as store:
        yield store
