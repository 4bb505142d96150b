import pytest

from tests.support.bucket import Bucket
from tests.support.s3_cases import history
from tests.support.s3_proxy import error

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("status", ["Enabled", "Suspended"])
async def test_every_version_of_exactly_that_key_goes_and_markers_last(world, bucket, proxy, status):
    bucket.put("uploads/a.pdf")
    bucket.set_versioning()
    history(bucket, "uploads/a.pdf")
    history(bucket, "uploads/a.pdf.bak")
    marker = bucket.client.list_object_versions(Bucket=bucket.name)["DeleteMarkers"][0]["VersionId"]
    bucket.set_versioning(status)
    event = await world.deleted("uploads/a.pdf")
    await world.drain()
    assert (await world.receipt(event))["objects_deleted"] == 1
    assert bucket.versions() == ["uploads/a.pdf.bak"] * 3
    deletes = [request for request in proxy.requests if request.operation == "delete_objects"]
    assert [marker.encode() in request.body for request in deletes] == [False, True]


async def test_more_versions_than_a_page_all_go(world, bucket):
    bucket.set_versioning()
    for _ in range(210):
        bucket.client.put_object(Bucket=bucket.name, Key="uploads/a b", Body=b"")
    history(bucket, "uploads/a b")
    await world.deleted(bucket.url("uploads/a b"))
    await world.drain()
    assert bucket.versions() == []


@pytest.mark.parametrize("versioned", [False, True])
async def test_a_url_whose_two_readings_both_exist_is_a_dead_letter(world, bucket, versioned):
    if versioned:
        bucket.set_versioning()
    bucket.put("uploads/a b.pdf", "uploads/a%20b.pdf")
    event = await world.deleted(bucket.url("uploads/a b.pdf"))
    await world.drain()
    assert (await world.state(event), len(bucket.keys())) == (("dead_lettered", "locator_ambiguous"), 2)


async def test_either_reading_is_found_under_a_delete_marker(world, bucket):
    bucket.set_versioning()
    history(bucket, "uploads/a b.pdf")
    history(bucket, "uploads/c%20d.pdf")
    await world.deleted(bucket.url("uploads/a b.pdf"))
    await world.deleted(bucket.url("uploads/c d.pdf"))
    await world.drain()
    assert bucket.versions() == []


async def test_keep_leaves_old_versions_and_the_receipt_says_so(world, bucket):
    unversioned = await world.deleted("uploads/first.pdf")
    await world.drain(s3_versions="keep")
    assert (await world.receipt(unversioned))["objects_deleted"] == 1

    bucket.set_versioning()
    bucket.put("uploads/a b.pdf")
    event = await world.deleted(bucket.url("uploads/a b.pdf"), chunks=0)
    await world.drain(s3_versions="keep")
    assert await world.receipt(event) == {"documents_deleted": 1, "objects_version_kept": 1}
    assert (bucket.keys(), bucket.versions()) == (set(), ["uploads/a b.pdf"] * 2)


async def test_versioning_that_is_switched_on_after_we_asked_is_noticed(world, bucket, proxy):
    bucket.put("uploads/a.pdf")

    async def switch_on(request):
        if request.operation == "delete_objects":
            bucket.set_versioning()

    proxy.rule = switch_on
    event = await world.deleted("uploads/a.pdf")
    await world.drain()
    assert ((await world.receipt(event))["objects_deleted"], bucket.versions()) == (1, [])


@pytest.mark.parametrize("denied", [{"get_versioning"}, {"get_versioning", "list_versions"}])
async def test_a_role_that_may_not_ask_is_not_taken_to_mean_unversioned(world, bucket, proxy, denied):
    bucket.set_versioning()
    history(bucket, "uploads/a.pdf")

    async def deny(request):
        return error(403, "AccessDenied") if request.operation in denied else None

    proxy.rule = deny
    event = await world.deleted("uploads/a.pdf")
    await world.drain()
    if "list_versions" in denied:
        assert (await world.state(event), len(bucket.versions())) == (("retry_scheduled", "s3_denied"), 3)
    else:
        assert ((await world.receipt(event))["objects_deleted"], bucket.versions()) == (1, [])


async def test_a_locked_object_has_its_own_reason_and_stays_as_it_was(world, s3):
    bucket = Bucket(s3, ObjectLockEnabledForBucket=True)
    world.use_bucket(bucket)
    bucket.put("uploads/locked.pdf", "uploads/free.pdf")
    s3.put_object_legal_hold(Bucket=bucket.name, Key="uploads/locked.pdf", LegalHold={"Status": "ON"})
    s3.delete_object(Bucket=bucket.name, Key="uploads/locked.pdf")
    locked, free = await world.deleted("uploads/locked.pdf"), await world.deleted("uploads/free.pdf")
    await world.drain()
    assert await world.state(locked) == ("dead_lettered", "object_locked")
    assert (await world.receipt(free))["objects_deleted"] == 1
    assert (bucket.keys(), bucket.versions()) == (set(), ["uploads/locked.pdf"] * 2)
