import pytest

from tests.stores.conformance.kinds import KINDS


# Only the slow tests have Azurite.
@pytest.fixture(params=[pytest.param(kind, marks=[pytest.mark.slow] * (kind == "azure")) for kind in KINDS])
def store(request, world):
    return KINDS[request.param](world, request.getfixturevalue)


@pytest.fixture
async def trusted_container(world, container):
    await container.join(world)
    return container
