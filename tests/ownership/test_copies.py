"""Snapshot clones, failovers, early copies and independent installations."""

import pytest

from reconciler.engine import policy
from reconciler.ownership.tables import Held, Question
from reconciler.postgres.connection import connect
from reconciler.sandbox.postgres import Postgres
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.conformance.hosts import Model, Nodease
from tests.journal.actions import undo
from tests.support import backups, host_rows, library
from tests.support.bucket import Bucket
from tests.support.databases import end_grace
from tests.support.iam import role
from tests.support.installation import Installation
from tests.support.markers import WAITS, markers, take_over
from tests.support.process import until
from tests.support.release import NoHistory, extract_release
from tests.support.steps import claim
from tests.support.world import World


@pytest.fixture
async def production(tmp_path):
    """A world on a server of its own, which owns its volume."""
    with Postgres() as postgres:
        await migrate(Settings(database_url=postgres.url()), print, with_host_schema=True)
        async with World(postgres.url(), tmp_path / "uploads") as world:
            world.postgres = postgres
            await policy.set_policy(world.db, {"grace_seconds": 0})
            await world.deleted(world.file())
            await world.drain()
            yield world


@pytest.mark.slow
async def test_a_snapshot_clone_removes_nothing_and_undoes_nothing(production, s3):
    production.use_bucket(bucket := Bucket(s3))
    bucket.put("uploads/a.pdf")
    await production.trust_bucket()
    unable = role(bucket, without=("s3:PutObject",))
    assert (await production.cli("run", "--once", **unable)).code == 0
    kept = [await production.document(file := production.file()), await production.document("uploads/a.pdf")]
    carried_out = await production.deleted(production.file())

    with backups.clone(production.postgres) as server:
        assert (await production.cli("run", "--once", **unable)).code == 0
        await production.receipt(carried_out)
        async with backups.beside(production, server.url()) as clone:
            assert await host_rows.sqlstate(undo(clone, carried_out)) == "KL409"
            events = [await clone.org.delete_document(each) for each in kept]
            assert (await clone.cli("run", "--once", **unable)).code == 0
            assert [await clone.state(event) for event in events] == [WAITS, WAITS]
            assert [(await clone.cli(command)).code for command in ("doctor", "verify")] == [1, 1]
    assert file.exists() and bucket.keys() == {"uploads/a.pdf"}


@pytest.mark.slow
@pytest.mark.slow
@pytest.mark.parametrize("driver", [Nodease, Model])
async def test_a_failover_that_loses_a_delete_leaves_the_row_its_file(tmp_path, driver):
    with Postgres() as postgres:
        if driver is Model:
            async with connect(postgres.url()) as db:
                await db.execute(library.TABLES)
        source = library.MODEL if driver is Model else None
        await migrate(Settings(database_url=postgres.url()), print, source, with_host_schema=not source)
        place = (postgres.url(), tmp_path / "uploads")
        async with Installation(*place, library.EVENTS) if source else World(*place) as world:
            host = driver(world.db)
            host.default_tenant = await host.add_tenant()
            row = await host.add_row(file := world.file())
            await world.drain()
            with backups.clone(postgres) as behind:
                await host.delete(row)
                await world.drain()
                async with backups.beside(world, behind.url()) as promoted:
                    await take_over(promoted)
                    await promoted.drain()
                    assert file.exists() and await promoted.events() == 0


async def test_a_restart_and_a_failover_need_nobody(production):
    await policy.set_policy(production.db, {"grace_seconds": 3600})
    mistake = await production.deleted(kept := production.file())
    production.postgres.stop("immediate")
    production.postgres.start()
    await backups.reconnect(production)
    who = ("--organization", production.org.id, "--actor", production.org.manager)
    assert (await production.cli("undo", *who, "--event", mistake)).code == 0
    await policy.set_policy(production.db, {"grace_seconds": 0})

    with backups.clone(production.postgres, "--write-recovery-conf") as standby:
        await production.drain()
        event = await production.deleted(file := production.file())
        await until(lambda: production.count("pg_stat_replication", "state = 'streaming'"))
        production.postgres.stop()
        standby.run("pg_ctl", "promote", "--wait")
        async with backups.beside(production, standby.url()) as promoted:
            await promoted.drain()
            await promoted.receipt(event)
    assert kept.exists() and not file.exists()


@pytest.mark.slow
async def test_a_running_daemon_stops_when_its_database_is_replaced(world):
    document = await world.document(file := world.file())
    await world.deleted(world.file())
    daemon = world.start()
    await until(lambda: world.all_events("status = 'succeeded'"))
    await backups.restore(world.dsn, await backups.dump(world.dsn))
    await backups.reconnect(world)
    event = await world.org.delete_document(document)
    await world.reaches(event, "retry_scheduled")
    assert (await world.state(event), file.exists()) == (WAITS, True)
    assert await daemon.metric("reconciler_store_not_ours", store="local")


async def test_a_verdict_counts_only_for_a_batch_of_the_same_database(world):
    await world.deleted(world.file())
    async with world.queue() as queue:
        claimed = await claim(queue)
        installation, question = await queue.ownership.installation(), Question("local", "", None, [])
        assert await queue.ownership.check(installation, question, False, Held(claimed.fence, claimed.events))
        assert not await queue.ownership.check(installation, question, False, Held("another", claimed.events))


async def test_a_dump_from_right_after_migrate_does_not_take_the_store(empty_database, tmp_path):
    async with Installation(empty_database, tmp_path / "uploads", library.EVENTS) as world:
        await world.db.execute(library.TABLES)
        await library.add_file(world.db, "a", "t", file := world.file(), 1)
        await migrate(Settings(database_url=world.dsn), print, library.MODEL)
        await end_grace(world.dsn)
        await policy.set_policy(world.db, {"grace_seconds": 0})
        async with backups.staging(world) as copy:
            await copy.db.execute("DELETE FROM file")
            await copy.drain()
            assert file.exists() and await copy.events("safe_reason_code = 'store_not_ours'")
        await world.db.execute("DELETE FROM file")
        await world.drain()
        assert not file.exists()


@pytest.mark.slow
async def test_a_copy_from_before_the_upgrade_is_no_independent_installation(empty_database, tmp_path):
    try:
        release = extract_release(tmp_path / "release", 2)
    except NoHistory as reason:
        pytest.skip(str(reason))
    await release.cli(empty_database, "migrate", "--with-host-schema")
    async with World(empty_database, tmp_path / "uploads") as world:
        document = await world.document(file := world.file())
        world.file(".reconciler-volume")
        async with backups.staging(world) as copy:
            for each in (world, copy):
                await migrate(Settings(database_url=each.dsn), print)
                await end_grace(each.dsn)
                await policy.set_policy(each.db, {"grace_seconds": 0})
            await world.drain()
            event = await copy.org.delete_document(document)
            await copy.drain()
            assert (file.exists(), await copy.state(event)) == (True, WAITS)


@pytest.mark.slow
async def test_independent_installations_share_a_store(world, library_world):
    await library.add_file(library_world.db, "a", "t", world.file("a.pdf"), 1)
    await library_world.db.execute("DELETE FROM file")
    await world.deleted(world.file("b.pdf"))
    for each in (world, library_world):
        await each.drain()
    assert not list(world.root.glob("*.pdf")) and len(markers(world.root)) == 2
    await take_over(world)
    assert (await world.cli("uninstall", "--yes")).code == 0
    assert (await library_world.cli("verify")).code == 0 and len(markers(world.root)) == 1
