import pytest

from reconciler.sandbox.postgres import Postgres
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.support import library
from tests.support.databases import end_grace
from tests.support.installation import Installation
from tests.support.world import World


@pytest.fixture
def own_server():
    """For tests that stop the server or read its log."""
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
async def own_world(own_server, tmp_path):
    await migrate(Settings(database_url=own_server.url()), print, with_host_schema=True)
    await end_grace(own_server.url())
    async with World(own_server.url(), tmp_path / "uploads") as world:
        yield world


@pytest.fixture
async def own_library(own_server, tmp_path):
    await library.install(own_server.url())
    async with Installation(own_server.url(), tmp_path / "uploads", library.EVENTS) as world:
        yield world
