import pytest

from tests.stores.conformance.kinds import KINDS


@pytest.fixture(params=KINDS)
def store(request, world):
    return KINDS[request.param](world, request.getfixturevalue)
