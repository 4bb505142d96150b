"""A copy of the database removes nothing from the original's stores."""

import asyncio

import pytest

from tests.support import backups
from tests.support.bucket import Bucket
from tests.support.markers import WAITS, marker_path, markers, take_over, token
from tests.support.process import until


@pytest.mark.parametrize("store", ["local", pytest.param("s3", marks=pytest.mark.slow)])
async def test_a_restored_dump_removes_nothing_until_it_takes_over(world, driver, host, deleted, s3, store):
    if store == "s3":
        world.use_bucket(bucket := Bucket(s3))
        world.settings["local_root"] = None
        bucket.put(*(f"uploads/{name}" for name in "abc"))
        first, *locators = (f"s3://{bucket.name}/uploads/{name}" for name in "abc")
    else:
        first, *locators = map(world.file, "abc")

    def left():
        return {str(each)[-1] for each in (bucket.keys() if store == "s3" else world.root.glob("?"))}

    rows = [await host.add_row(locator) for locator in locators]
    await deleted(first)
    await world.drain(database_url=await world.login("worker"))
    async with backups.staging(world) as copy:
        assert (await copy.cli("migrate")).code == 0
        event = await driver(copy.db).delete(rows[0], copy.db)
        await copy.drain()
        assert (left(), await copy.state(event), (await copy.event(event))["attempt_count"]) == ({"b", "c"}, WAITS, 0)
        for command in ("doctor", "verify", "adopt-volume"):
            done = await copy.cli(command)
            assert done.code == 1 and "another database" in done.out + done.err, done
        assert (await copy.cli("verify", local_root=None, s3_bucket=None)).code == 1
        assert (await world.cli("verify")).code == 0

        assert f"Took over the store {store} from its former owner, last seen at 2" in await take_over(copy)
        await copy.drain()
        await copy.receipt(event)
        event = await host.delete(rows[1])
        await world.drain()
        assert (left(), await world.state(event)) == ({"c"}, WAITS)


async def test_a_copy_leaves_an_unmarked_store_alone_but_may_adopt_its_own(world, driver, host, tmp_path):
    row = await host.add_row(file := world.file())
    await world.drain()
    assert not markers(world.root)
    async with backups.staging(world) as copy:
        event = await driver(copy.db).delete(row, copy.db)
        await copy.drain()
        assert (file.exists(), await copy.state(event), markers(world.root)) == (True, WAITS, {})

        # Staging's own volume has the same path as production's.
        production = world.root.rename(tmp_path / "production")
        world.file(file.name)
        assert (await copy.cli("adopt-volume")).code == 0
        await copy.drain()
        assert not file.exists() and (production / file.name).exists()


@pytest.mark.slow
async def test_a_restore_in_place_waits_for_the_take_over(world, driver, host):
    row = await host.add_row(file := world.file())
    assert (await world.cli("adopt-volume")).code == 0
    await backups.restore(world.dsn, await backups.dump(world.dsn))
    world.db = await world.connect()
    event = await driver(world.db).delete(row, world.db)
    await world.drain()
    assert (file.exists(), await world.state(event)) == (True, WAITS)
    world.settings["database_url"] = await world.login("worker")
    await take_over(world, "--store", "local")
    await world.drain()
    assert not file.exists()


@pytest.mark.slow
async def test_only_the_owners_uninstall_removes_the_marker(world, deleted):
    await deleted(world.file())
    await world.drain()
    async with backups.staging(world) as copy:
        assert (await copy.cli("uninstall", "--yes")).code == 0
    await deleted(world.file())
    assert (await world.cli("uninstall", "--yes")).code == 1 and len(markers(world.root)) == 1
    await world.drain()
    assert (await world.cli("uninstall", "--yes")).code == 0 and not markers(world.root)


@pytest.mark.slow
async def test_racing_replicas_and_a_rewrite_of_every_table_need_nobody(world, deleted):
    tokens = set()
    for _ in range(3):
        for _ in range(6):
            await deleted(world.file())
        await asyncio.gather(*(world.drain(batch_size=1) for _ in range(3)))
        assert await world.all_events("status = 'succeeded'")
        tokens.add(token(world.root))
        await world.db.execute("VACUUM FULL knowledge_lifecycle.installation, knowledge_lifecycle.marker_tokens")
    await world.drain()
    assert len(tokens | {token(world.root)}) == 4


@pytest.mark.slow
async def test_a_damaged_marker_is_an_outage_and_a_missing_one_is_written_again(world, deleted):
    await deleted(world.file())
    await world.drain()
    (marker := marker_path(world.root)).write_text("{")
    event = await deleted(file := world.file())
    await world.drain()
    assert (file.exists(), await world.state(event)) == (True, ("retry_scheduled", "marker_unreadable"))
    assert [(await world.cli(command)).code for command in ("doctor", "adopt-volume")] == [1, 1]
    marker.unlink()
    await world.make_due()
    await world.drain()
    assert not file.exists() and marker.exists()


@pytest.mark.slow
async def test_an_idle_owner_renews_its_token_and_reports_a_take_over(world, deleted):
    await deleted(world.file())
    daemon = world.start(database_url=await world.login("worker"))
    await until(lambda: world.all_events("status = 'succeeded'"))
    first = token(world.root)
    await world.db.execute("UPDATE knowledge_lifecycle.marker_tokens SET at = at - interval '1 min'")
    await until(lambda: token(world.root) != first)
    async with backups.staging(world) as copy:
        await take_over(copy)
    await until(lambda: daemon.metric("reconciler_store_not_ours", store="local"))
    event = await deleted(file := world.file())
    await world.reaches(event, "retry_scheduled")
    assert file.exists()
    await take_over(world)
    await world.reaches(event, "succeeded")
    assert not await daemon.metric("reconciler_store_not_ours")
