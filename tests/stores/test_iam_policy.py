import pytest

from tests.support.iam import role


@pytest.mark.parametrize("versioned", [False, True])
async def test_the_documented_policy_is_enough(world, bucket, versioned):
    if versioned:
        bucket.set_versioning()
    bucket.put("uploads/a b.pdf", "uploads/c%20d.pdf", "uploads/e.pdf")
    for locator in (bucket.url("uploads/a b.pdf"), bucket.url("uploads/c d.pdf"), "uploads/e.pdf"):
        await world.deleted(locator)
    without = () if versioned else ("s3:DeleteObjectVersion", "s3:ListBucketVersions")
    await world.cli("run", "--once", **role(bucket, without))
    assert (await world.events("status = 'succeeded'"), bucket.versions()) == (3, [])


async def test_a_role_that_may_not_delete_makes_no_dead_letter(world, bucket):
    bucket.put("uploads/a.pdf")
    event = await world.deleted("uploads/a.pdf")
    await world.cli("run", "--once", **role(bucket, without=("s3:DeleteObject", "s3:DeleteObjectVersion")))
    assert await world.state(event) == ("retry_scheduled", "s3_denied")
    assert (await world.event(event))["attempt_count"] == 0
