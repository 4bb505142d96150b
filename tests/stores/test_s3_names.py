"""Which key a locator means, when its name can be read or spelled in several ways."""

from unicodedata import normalize

import pytest

from tests.support.iam import role
from tests.support.servers import ON_SEAWEEDFS

COMPOSED = "uploads/1_보고서.pdf"
DECOMPOSED = normalize("NFD", COMPOSED)


@pytest.fixture(params=["unversioned", "versioned"])
def bucket(request, bucket):
    if request.param == "versioned":
        bucket.set_versioning()
    return bucket


async def test_a_plus_in_a_url_is_a_space_or_a_plus(world, bucket):
    meant = {"a+b": "a b", "c+d": "c+d", "e+%2B+f": "e + f", "g%20h+i": "g h+i", "j%20k+l": "j%20k+l"}
    bucket.put(*(f"uploads/{key}" for key in meant.values()), "uploads/bare key", "uploads/x y", "uploads/x+y")
    events = [await world.deleted(bucket.url("uploads/") + written) for written in meant]
    ambiguous = await world.deleted(bucket.url("uploads/") + "x+y")
    await world.deleted("uploads/bare+key")
    await world.drain()
    assert [(await world.receipt(event))["objects_deleted"] for event in events] == [1] * 5
    assert await world.state(ambiguous) == ("dead_lettered", "locator_ambiguous")
    assert bucket.versions() == ["uploads/bare key", "uploads/x y", "uploads/x+y"]


async def test_a_live_url_with_a_plus_keeps_the_key_with_a_space(world, bucket):
    bucket.put("uploads/1_in use.pdf")
    await world.document(bucket.url("uploads/") + "1_in+use.pdf")
    event = await world.deleted(bucket.url("uploads/1_in use.pdf"))
    await world.drain()
    assert ((await world.receipt(event))["objects_shared"], bucket.keys()) == (1, {"uploads/1_in use.pdf"})


@pytest.mark.slow
async def test_a_role_that_cannot_look_takes_a_plus_for_a_plus(world, bucket):
    bucket.put("uploads/a+b")
    await world.deleted(bucket.url("uploads/") + "a+b")
    await world.cli("run", "--once", s3_versions="keep", **role(bucket, ("s3:GetObject", "s3:ListBucketVersions")))
    assert bucket.keys() == set()


async def test_an_absent_key_that_exists_in_another_spelling_is_a_dead_letter(world, bucket):
    stored = {DECOMPOSED, f"{DECOMPOSED}.2", f"{COMPOSED}.3"}
    stored |= {"uploads/a b", "uploads/c d", f"uploads/팀/{normalize('NFD', '가')}"}
    bucket.put(*stored)
    locators = (COMPOSED, bucket.url(f"{COMPOSED}.2"), f"{DECOMPOSED}.3")
    locators += ("uploads/a%20b", "uploads/c+d", "uploads/팀/가")
    events = [await world.deleted(locator) for locator in locators]
    absent = await world.deleted(f"{COMPOSED}.4")
    await world.drain()
    assert {await world.state(event) for event in events} == {("dead_lettered", "object_misspelled")}
    assert (await world.state(absent), bucket.keys()) == (("succeeded", None), stored)


async def test_a_backslash_in_place_of_a_slash_is_no_success(world, bucket):
    bucket.put("uploads/team/a.pdf")
    events = [await world.deleted(f"uploads/team{separator}a.pdf") for separator in ("\\", "\\\\", "/\\")]
    # Only one key of a batch is sure to be looked up after its delete.
    for n in range(10):
        await world.deleted(f"uploads/{n}")
    bucket.put(*(f"uploads/{n}" for n in range(10)))
    await world.drain()
    # SeaweedFS finds the object by every spelling, and deletes it by one. The last attempt makes a dead letter.
    expected = ("retry_scheduled", "object_failed") if ON_SEAWEEDFS else ("dead_lettered", "object_misspelled")
    assert ({await world.state(event) for event in events}, bucket.keys()) == ({expected}, {"uploads/team/a.pdf"})


@pytest.mark.slow
@pytest.mark.parametrize("separators", ["/\\", "\\/"])
async def test_a_live_row_keeps_an_object_that_a_deleted_one_names_with_the_other_slash(world, bucket, separators):
    # A key with a control character is deleted by a request of its own.
    names = "a.pdf", "b\x01.pdf"
    bucket.put(*(f"uploads/team/{name}" for name in names))
    for name in names:
        await world.document(f"uploads/team{separators[0]}{name}")
        await world.deleted(f"uploads/team{separators[1]}{name}")
    await world.drain()
    assert bucket.keys() == {f"uploads/team/{name}" for name in names}


async def test_a_spelling_that_goes_in_the_same_batch_makes_no_dead_letter(world, bucket):
    bucket.put(DECOMPOSED)
    await world.deleted(COMPOSED)
    await world.deleted(DECOMPOSED)
    await world.drain()
    assert (await world.events("status = 'succeeded'"), bucket.versions()) == (2, [])


@pytest.mark.parametrize("has_its_own", [False, True])
async def test_a_live_row_keeps_another_spelling_only_if_it_has_no_object_of_its_own(world, bucket, has_its_own):
    bucket.put(DECOMPOSED, *[COMPOSED] * has_its_own)
    await world.document(bucket.url(COMPOSED))
    await world.deleted(DECOMPOSED)
    await world.drain()
    assert bucket.keys() == {COMPOSED if has_its_own else DECOMPOSED}


async def test_a_live_bare_key_that_was_encoded_keeps_its_object(world, bucket):
    stored = {"uploads/a b": "uploads/a%20b", "uploads/c d": "uploads/c+d"}
    bucket.put(*stored)
    for key, live in stored.items():
        await world.document(live)
        await world.deleted(key)
    await world.drain()
    assert (await world.events("status = 'succeeded'"), bucket.keys()) == (2, set(stored))


@pytest.mark.slow
@pytest.mark.parametrize(("key", "unversioned", "versioned"), [("uploads/a b", 2, 3), (COMPOSED, 3, 3)])
async def test_the_look_ups_that_an_encoded_url_costs(world, bucket, proxy, key, unversioned, versioned):
    bucket.put(key)
    await world.deleted(bucket.url(key))
    await world.drain()
    assert (proxy.count("head_object"), proxy.count("list_versions")) in [(unversioned, 0), (0, versioned)]
    assert bucket.versions() == []


async def test_a_korean_key_that_exists_costs_one_look_up_before_its_delete_and_one_after(world, bucket, proxy):
    bucket.put(COMPOSED)
    await world.deleted(COMPOSED)
    await world.drain()
    assert (proxy.count("head_object") + proxy.count("list_versions"), bucket.versions()) == (2, [])
