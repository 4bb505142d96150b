"""One suite for both stores."""

import uuid

import pytest

from reconciler.sandbox.host import Organization
from reconciler.stores.locators import MARKER
from tests.support.bulk import add_documents

NAMES = [
    "보고서 (최종).pdf",
    "a b.pdf",
    "a+b.pdf",
    "#1.pdf",
    "100%.pdf",
    "a%20b.pdf",
    "what?.pdf",
    "<a>&'\".pdf",
    " x ",
]


class OnVolume:
    def __init__(self, world):
        self.root = world.root
        (self.root / MARKER).touch()

    def put(self, *names):
        for name in names:
            (self.root / name).touch()

    def names(self):
        return {path.name for path in self.root.iterdir() if not path.name.startswith(".reconciler-")}

    def spellings(self, name):
        return [f"{self.root}/{name}", name, f"{self.root}//./{name}"]


class InBucket:
    def __init__(self, bucket):
        self.bucket = bucket

    def put(self, *names):
        self.bucket.put(*(f"uploads/u1/{name}" for name in names))

    def names(self):
        return {key.removeprefix("uploads/u1/") for key in self.bucket.keys()}  # noqa: SIM118

    def spellings(self, name):
        key, bucket = f"uploads/u1/{name}", self.bucket.name
        encoded = self.bucket.url(key).split("/", 3)[3]
        return [
            self.bucket.url(key),
            key,
            f"https://{bucket}.s3.amazonaws.com/{encoded}",
            f"https://s3.ap-northeast-2.amazonaws.com/{bucket}/{encoded}",
            f"s3://{bucket}/{encoded}",
            *([] if "?" in key else [f"https://{bucket}.s3.ap-northeast-2.amazonaws.com/{key}"]),
        ]


@pytest.fixture(params=["volume", "s3", "s3 versioned"])
def store(request, world, bucket):
    if request.param == "s3 versioned":
        bucket.set_versioning()
    return OnVolume(world) if request.param == "volume" else InBucket(bucket)


async def test_any_name_in_any_spelling_removes_exactly_its_object(world, store):
    events, bystanders = [], set()
    for name in NAMES:
        for way in range(len(store.spellings(name))):
            own = f"{uuid.uuid4().hex}_{name}"
            near = {f"{own}.bak", own.replace(" ", "+"), own.partition("#")[0], own.replace("보", "\u1107\u1169")}
            store.put(*near | {own})
            bystanders |= near - {own}
            events.append(await world.deleted(store.spellings(own)[way], chunks=0))
    await world.drain()
    assert store.names() == bystanders
    for event in events:
        assert await world.receipt(event) == {"documents_deleted": 1, "objects_deleted": 1}


@pytest.mark.parametrize("name", ["1_보고서 (최종).pdf", "보고서", "50%41.pdf"])
@pytest.mark.slow
async def test_a_shared_object_goes_only_with_its_last_document(world, store, name):
    other = await Organization.create(world.db)
    other_kb = await other.add_kb()
    spellings = store.spellings(name)
    for first, second in zip(spellings, spellings[1:] + spellings[:1], strict=True):
        store.put(name)
        sharer = await other.add_document(other_kb, second)
        event = await world.deleted(first)
        await world.drain()
        assert (await world.receipt(event)).keys() == {"documents_deleted", "chunks_deleted", "objects_shared"}
        assert store.names() == {name}

        event = await other.delete_document(sharer)
        await world.drain()
        assert ((await world.receipt(event))["objects_deleted"], store.names()) == (1, set())


async def test_a_sharer_is_found_behind_pages_of_names_that_look_alike(world, store):
    store.put("가", "나")
    await add_documents(world.db, world.kb, (store.spellings(chr(50000 + n))[1] for n in range(4500)))
    await world.org.add_document(world.kb, store.spellings("가")[0], id="ffffffff-ffff-ffff-ffff-ffffffffffff")
    await world.deleted(store.spellings("가")[1])
    await world.deleted(store.spellings("나")[1])
    await world.drain()
    assert store.names() == {"가"}


async def test_two_hidden_documents_do_not_keep_each_others_object(world, store):
    store.put("a b.pdf")
    for spelling in store.spellings("a b.pdf")[:2]:
        await world.document(spelling, chunks=0)
    event = await world.org.delete_kb(world.kb)
    await world.drain()
    assert await world.receipt(event) == {"documents_deleted": 2, "objects_deleted": 1, "objects_missing": 1}
    assert store.names() == set()


async def test_an_absent_object_is_no_obstacle(world, store):
    event = await world.deleted(store.spellings("never there.pdf")[0])
    await world.drain()
    receipt = await world.receipt(event)
    assert receipt.get("objects_missing", 0) + receipt.get("objects_deleted", 0) == 1


async def test_refused_locators_are_dead_letters_that_keep_object_and_document(world, bucket):
    outside = world.root.parent / "outside.pdf"
    outside.touch()
    world.file("folder/inside.pdf")
    world.file(MARKER)
    keys = {"backups/db.dump", "uploads/a.pdf", "uploads-old/a.pdf"}
    bucket.put(*keys)
    refused = {
        "../outside.pdf": "locator_traversal",
        "uploads/../backups/db.dump": "locator_traversal",
        f"s3://{bucket.name}/uploads/%2e%2e/backups/db.dump": "locator_traversal",
        outside: "locator_outside_root",
        world.root / "folder": "object_not_a_file",
        world.root: "locator_is_root",
        "uploads/": "locator_is_root",
        "backups/db.dump": "locator_outside_prefix",
        bucket.url("uploads-old/a.pdf"): "locator_outside_prefix",
        "s3://another/uploads/a.pdf": "locator_other_bucket",
        "https://example.invalid/uploads/a.pdf": "locator_other_host",
        bucket.url("uploads/a.pdf") + "?versionId=1": "locator_query",
    }
    events = {await world.deleted(locator): reason for locator, reason in refused.items()}
    await world.drain(s3_prefix="uploads")
    for event, reason in events.items():
        assert await world.state(event) == ("dead_lettered", reason)
    assert (await world.count("documents", "file_path IS NOT NULL"), await world.count("document_chunks")) == (12, 0)
    assert outside.exists() and (world.root / "folder/inside.pdf").exists() and bucket.keys() == keys


async def test_a_locator_for_a_store_that_is_not_configured_waits_until_it_is(world, bucket):
    bucket.put("uploads/a.pdf", "uploads/b.pdf")
    world.file(MARKER)
    in_s3 = [await world.deleted(bucket.url("uploads/a.pdf")), await world.deleted("uploads/b.pdf")]
    await world.drain(s3_bucket=None, retry_base_seconds=900)
    on_volume = await world.deleted(world.file())
    await world.drain(local_root=None, retry_base_seconds=900)
    assert {await world.state(event) for event in in_s3} == {("retry_scheduled", "s3_not_configured")}
    assert await world.state(on_volume) == ("retry_scheduled", "volume_not_configured")
    assert (await world.events("attempt_count = 0"), await world.count("document_chunks")) == (3, 9)

    world.start()
    for event in (*in_s3, on_volume):
        await world.reaches(event, "succeeded")
    assert bucket.keys() == set()
