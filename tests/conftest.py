import asyncio
import gc
from contextlib import closing

import hypothesis
import pytest

from reconciler.postgres.connection import connect
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.support import launcher, library, servers
from tests.support.application import Application
from tests.support.azurite import Container, azurite_url
from tests.support.bucket import Bucket, s3_client
from tests.support.chroma import Chroma, chroma_url
from tests.support.databases import end_grace, new_database
from tests.support.installation import Installation
from tests.support.qdrant import Qdrant, qdrant_url
from tests.support.s3_proxy import s3_proxy
from tests.support.tcp_proxy import tcp_proxy
from tests.support.vector_tables import VectorColumns, vector_tables
from tests.support.world import World

servers.isolate_environment()
launcher.share_sdk_models()
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    """Or every full garbage collection would go through all the tests and libraries."""
    gc.freeze()


@pytest.fixture(scope="session")
def server_url():
    """A PostgreSQL server whose database `installed` is the template for tests."""

    async def install(url):
        async with connect(f"{url}/postgres") as connection:
            await connection.execute("CREATE DATABASE installed")
        await migrate(Settings(database_url=f"{url}/installed"), print, with_host_schema=True)
        await end_grace(f"{url}/installed")

    with servers.postgres_url() as url:
        asyncio.run(install(url))
        yield url


@pytest.fixture
async def empty_database(server_url):
    async with new_database(server_url, "template0") as dsn:
        yield dsn


@pytest.fixture
async def world(server_url, tmp_path):
    async with new_database(server_url, "installed") as dsn, World(dsn, tmp_path / "uploads") as world:
        yield world


@pytest.fixture
async def library_world(server_url, tmp_path):
    async with library.database(server_url) as dsn, Installation(dsn, tmp_path / "uploads", library.EVENTS) as world:
        yield world


@pytest.fixture(scope="session")
def s3():
    with servers.seaweedfs_url() if servers.ON_SEAWEEDFS else servers.minio_url() as url:
        yield s3_client(url)


@pytest.fixture
async def bucket(world, s3):
    """It is trusted, as a bucket in use is. `DELETE FROM knowledge_lifecycle.trusted_stores` makes it new."""
    bucket = Bucket(s3)
    world.use_bucket(bucket)
    await world.trust_bucket()
    return bucket


@pytest.fixture
async def proxy(world, bucket):
    """Puts the fault proxy between the product and the bucket."""
    async with s3_proxy(bucket.endpoint) as proxy:
        world.use_bucket(bucket, proxy)
        await world.trust_bucket()
        yield proxy


@pytest.fixture
async def postgresql(server_url):
    """A second database, as a store of vectors."""
    async with vector_tables(server_url, VectorColumns) as tables:
        yield tables


@pytest.fixture(scope="session")
def chroma_server():
    with chroma_url() as url:
        yield url


@pytest.fixture
def chroma(chroma_server):
    with closing(Chroma(chroma_server)) as database:
        yield database


@pytest.fixture(scope="session")
def azurite():
    with azurite_url() as url:
        yield url


@pytest.fixture
def container(azurite):
    with closing(Container(azurite)) as container:
        yield container


@pytest.fixture(scope="session")
def qdrant_server():
    with qdrant_url() as url:
        yield url


@pytest.fixture
def qdrant(qdrant_server):
    """The whole server, empty. Only `make test-slow` and `make test-apps` install it."""
    with closing(Qdrant(qdrant_server)) as server:
        yield server
        server.clear()


@pytest.fixture
async def link(world):
    """Puts a TCP proxy between the product and the database."""
    async with tcp_proxy(world.dsn) as proxy:
        world.settings["database_url"] = proxy.dsn
        yield proxy


@pytest.fixture
async def application(empty_database, tmp_path):
    async with Application(empty_database, tmp_path / "uploads") as application:
        yield application
