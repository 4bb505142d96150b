"""Azure's storage emulator on loopback, and a container as a test sees it, through a client of its own."""

import base64
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from reconciler.sandbox.postgres import free_port
from reconciler.stores.markers import PREFIX
from reconciler.stores.stores import parser_for
from tests.support.servers import program, server

ACCOUNT = "testaccount"
KEY = base64.b64encode(b"the key of the test account").decode()


@contextmanager
def azurite_url():
    port = free_port()
    command = [
        *(program("azurite", "node"), program("azurite", "azurite-blob")),
        *("--blobHost", "127.0.0.1", "--blobPort", str(port), "--inMemoryPersistence", "--silent"),
        *("--disableTelemetry", "--skipApiVersionCheck"),
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        server(command, port, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}, folder),
    ):
        yield f"http://127.0.0.1:{port}"


class Container:
    def __init__(self, endpoint):
        # The SDK is slow to load, and most runs of the tests have no use for it.
        from azure.storage.blob import ContainerClient

        self.endpoint = endpoint
        self.name = f"test-{uuid.uuid4().hex[:12]}"
        self.client = ContainerClient(f"{endpoint}/{ACCOUNT}", self.name, KEY, retry_total=0)
        self.client.create_container()

    def url(self, proxy=None):
        return f"azure+{proxy.url if proxy else self.endpoint}/{ACCOUNT}/{self.name}/uploads/"

    async def join(self, world, proxy=None, *, trusted=True):
        """Makes its prefix `uploads/` the store `blobs`."""
        world.settings |= {"store_blobs_url": self.url(proxy), "store_blobs_key": KEY}
        if trusted:
            name = parser_for(world.load()).addresses["blobs"].fingerprint("")
            await world.db.execute("SELECT knowledge_lifecycle.trust_store($1)", name)

    def sas(self, permissions):
        from azure.storage.blob import generate_container_sas

        expiry = datetime.now(UTC) + timedelta(hours=1)
        return generate_container_sas(ACCOUNT, self.name, KEY, permission=permissions, expiry=expiry)

    def put(self, *names):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda name: self.client.upload_blob(name, b"x", overwrite=True), names))

    def put_directories(self, *names):
        """As a hierarchical namespace lists them, and Hadoop writes them."""
        for name in names:
            self.client.upload_blob(name, b"", metadata={"hdi_isfolder": "true"})

    def names(self):
        return {name for name in self.client.list_blob_names() if PREFIX not in name}

    def close(self):
        """A listing in Azurite reads the blobs of all containers."""
        if self.client.exists():
            self.client.delete_container()
        self.client.close()
