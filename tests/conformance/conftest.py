"""What must hold for any host. Each test runs once for each driver in hosts.py."""

import pytest

from tests.conformance.hosts import HOSTS
from tests.support.installation import Installation


@pytest.fixture(params=HOSTS)
def driver(request):
    return HOSTS[request.param]


@pytest.fixture
async def world(driver, server_url, tmp_path):
    """Unlike the `world` of other folders, it knows nothing of any host's rows."""
    async with (
        driver.database(server_url) as dsn,
        Installation(dsn, tmp_path / "uploads", driver.events_table) as world,
    ):
        yield world


@pytest.fixture
async def host(driver, world):
    host = driver(world.db)
    host.default_tenant = await host.add_tenant()
    return host


@pytest.fixture
def deleted(host):
    """Adds a row and deletes it. Returns the event."""

    async def deleted(locator=None, dependents=3):
        return await host.delete(await host.add_row(locator, dependents))

    return deleted


@pytest.fixture
def everything(host):
    """Reads every row that a cleanup may change."""

    async def everything():
        tables = (*host.tables, host.events_table)
        return {table: await host.db.fetch(f"SELECT t::text FROM {table} t ORDER BY 1") for table in tables}

    return everything
