"""What the cycle does with every kind of store."""

import uuid

import pytest

from reconciler.sandbox.host import Organization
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
