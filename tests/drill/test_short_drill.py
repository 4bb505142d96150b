import pytest

from tests.drill.drill import drill
from tests.drill.plan import Plan


def assert_passed(result, kinds=6, deletes=2000):
    assert result.deletes >= deletes and len(result.faults) == kinds and result.safety_net["rows watched"]
    violations = {name: count for name, count in result.violations.items() if count}
    assert not violations, str(violations)


@pytest.mark.slow
async def test_a_short_drill_finds_no_violation(s3):
    assert_passed(result := await drill(s3, Plan(seed=1, deletes=2000, faults=18)))
    assert result.safety_net["deletes undone"] and result.safety_net["deletes in the journal"]


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_a_short_drill_with_a_model_finds_no_violation(s3):
    assert_passed(result := await drill(s3, Plan(seed=1, deletes=2000, faults=14, host="model")), kinds=7)
    assert all(result.safety_net[f"{name} in receipts"] for name in ("vectors", "collections"))
    assert result.safety_net["true proofs of vectors"] and result.safety_net["calls to Chroma that were failed"]


async def test_a_drill_with_one_fault_of_each_kind_finds_no_violation(s3):
    assert_passed(await drill(s3, Plan(seed=1, deletes=500, faults=6)), deletes=500)
