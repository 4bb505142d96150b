"""What goes, what stays, and what the receipt says."""

import pytest


class OnVolume:
    def __init__(self, world):
        self.world = world

    def put(self, name):
        return self.world.file(name)

    def names(self):
        return {path.name for path in self.world.root.glob("*.pdf")}


class InBucket:
    def __init__(self, bucket):
        self.bucket = bucket

    def put(self, name):
        self.bucket.put(f"uploads/{name}")
        return self.bucket.url(f"uploads/{name}")

    def names(self):
        return {key.removeprefix("uploads/") for key in self.bucket.keys()}  # noqa: SIM118


@pytest.fixture(params=["volume", "s3"])
def store(request, world, bucket):
    return OnVolume(world) if request.param == "volume" else InBucket(bucket)


async def test_a_row_takes_its_own_object_and_dependents_and_no_others(world, host, store):
    live = await host.add_row(store.put("live.pdf"))
    rows = [await host.add_row(store.put("a b.pdf"), dependents=5), await host.add_row()]
    events = [await host.delete(row) for row in rows]
    await world.drain()
    assert [await world.receipt(event) for event in events] == [
        host.row_counts(5) | {"objects_deleted": 1},
        host.row_counts(),
    ]
    assert ([await host.rows_left(row) for row in (*rows, live)], store.names()) == ([0, 0, 4], {"live.pdf"})


async def test_an_object_stays_while_a_live_row_of_any_tenant_names_it(world, host, store):
    locator = store.put("shared.pdf")
    first, last = await host.add_row(locator), await host.add_row(locator, tenant=await host.add_tenant())
    for row, outcome, left in ((first, "objects_shared", {"shared.pdf"}), (last, "objects_deleted", set())):
        event = await host.delete(row)
        await world.drain()
        assert await world.receipt(event) == host.row_counts() | {outcome: 1}
        assert (store.names(), await host.rows_left(row)) == (left, 0)


async def test_two_deleted_rows_do_not_keep_each_others_object(world, deleted, store):
    locator = store.put("shared.pdf")
    events = [await deleted(locator), await deleted(locator)]
    await world.drain()
    assert store.names() == set()
    assert sum([(await world.receipt(event)).get("objects_deleted", 0) for event in events]) == 1


async def test_a_delete_removes_nothing_until_it_commits(world, host, everything):
    row = await host.add_row(file := world.file())
    before = await everything()
    application = await world.connect()
    for end in ("ROLLBACK", "COMMIT"):
        await application.execute("BEGIN")
        await host.delete(row, application)
        await world.drain()
        assert (await everything(), file.exists()) == (before, True)
        await application.execute(end)
        await world.drain()
        assert (await host.rows_left(row), file.exists()) == ((4, True) if end == "ROLLBACK" else (0, False))
