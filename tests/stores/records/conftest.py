import pytest

pytest.register_assert_rewrite("tests.stores.records.rig")

from tests.stores.records.kinds import KINDS  # noqa: E402
from tests.stores.records.rig import opened  # noqa: E402
from tests.support.http_proxy import http_proxy  # noqa: E402


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param(request.getfixturevalue)


@pytest.fixture
def outside(kind):
    return kind.outside


@pytest.fixture
async def store(outside):
    async with opened(outside.url) as store:
        yield store


@pytest.fixture
async def gateway(outside):
    """The fault proxy, for a kind that speaks HTTP. Its `store` is reached through it."""
    async with http_proxy(outside.endpoint) as proxy, opened(outside.url_through(proxy.url)) as proxy.store:
        yield proxy
