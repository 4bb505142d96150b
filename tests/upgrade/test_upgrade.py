"""Nodease's data, as each release stored it."""

import subprocess

import pytest

from reconciler.sandbox.host import Organization
from tests.support import backups
from tests.support.host_rows import everything, sqlstate
from tests.support.process import until
from tests.support.world import World
from tests.upgrade.schemas import schema_of


async def migrate(world):
    done = await world.cli("migrate")
    assert done.code == 0, done.err


async def assert_the_half_purged_kb_is_gone(used):
    world = used.world
    await world.reaches(used.half_purged, "succeeded")
    receipt = await world.receipt(used.half_purged)
    assert (receipt["documents_deleted"], receipt["chunks_deleted"]) == (30, 90)
    assert receipt["objects_deleted"] + receipt.get("objects_missing", 0) == 30
    assert await world.count("knowledge_bases", "id = $1", used.kb) == 0
    assert not list(world.root.glob("half/*")) and not [key for key in used.bucket.keys() if "half/" in key]  # noqa: SIM118


@pytest.mark.parametrize("schema", [2, 6])
def test_the_releases_processes_load_no_code_of_this_checkout(releases, schema):
    release = releases[schema]
    code = f"""{release.prelude}
import reconciler.cli.app, reconciler.daemon
for name, module in sys.modules.items():
    if "reconciler" in name:
        print(module.__file__)"""
    files = subprocess.run([*release.python, "-c", code], capture_output=True, text=True, check=True).stdout
    assert files and all(file.startswith(str(release.folder)) for file in files.splitlines())


async def test_the_new_code_finishes_what_the_release_left_on_the_schema_of_a_fresh_install(used, world):
    fresh, world = world, used.world
    accepted = await world.deleted()
    before = await everything(world.db)
    await migrate(world)
    refused = await world.cli("undo", *used.who, "--event", accepted, database_url=used.operator)
    assert refused.code == 1 and "accepted before the upgrade" in refused.err
    assert await everything(world.db) == before
    assert await schema_of(world.db) == await schema_of(fresh.db)
    assert (await world.cli("policy", "show", "--json")).json["grace_seconds"] == 300
    assert (await world.cli("policy", "set", "--grace", "0s")).code == 0

    gateway = Organization(await world.connect(used.gateway), world.org.id, world.org.manager)
    assert await sqlstate(gateway.delete_kb(used.held)) == "KL423"
    event = await gateway.delete_document(await world.document(file := world.file()))
    done = await world.cli(
        "redrive", *used.who, "--event", used.dead, "--abandon-unreachable", database_url=used.operator
    )
    assert done.code == 0, done.err
    await world.expire_leases()
    daemon = world.start(database_url=used.worker, retry_base_seconds=0.05)
    await assert_the_half_purged_kb_is_gone(used)
    await until(lambda: world.all_events("status = 'succeeded'"))
    assert (await world.receipt(used.dead))["objects_abandoned"] == 1
    assert ((await world.receipt(event))["objects_deleted"], file.exists()) == (1, False)
    assert (await daemon.stop(), (await world.cli("verify")).code) == (0, 0)


@pytest.mark.parametrize("schema", [2, 6])
async def test_a_released_daemon_stops_on_the_new_schema_and_removes_nothing(releases, world, schema):
    event = await world.deleted(file := world.file())
    daemon = world.start((*releases[schema].command, "run"))
    assert await daemon.exit_code() == 1
    assert ("upgrade reconciler" if schema == 6 else "out of date") in daemon.output
    # The first release blames the schema and advises `migrate`, which then names the cause.
    advised = world.start((*releases[schema].command, "migrate"))
    assert await advised.exit_code() == 1 and "upgrade reconciler" in advised.output
    assert file.exists() and await world.state(event) == ("pending", None)


@pytest.mark.slow
async def test_a_journal_its_holds_and_a_chosen_grace_period_are_carried_over(releases, empty_database, tmp_path):
    release = releases[6]
    await release.cli(empty_database, "migrate", "--with-host-schema")
    async with World(empty_database, tmp_path / "used") as world:
        (journal := tmp_path / "journal").mkdir()
        world.settings["journal"] = str(journal)
        who = ("--organization", world.org.id, "--actor", world.org.manager)

        def old(*arguments):
            return release.cli(world.dsn, *arguments, **world.settings)

        files = [world.file() for _ in range(3)]
        erased, waiting, undone = [await world.document(file) for file in files]
        await old("run", "--once")
        backup = await backups.dump(world.dsn)
        await world.org.delete_document(erased)
        await old("run", "--once")
        await old("policy", "set", "--grace", "1h")
        events = [await world.org.delete_document(each) for each in (waiting, undone)]
        await old("hold", "place", *who)
        await old("policy", "set", "--grace", "0s")

        await migrate(world)
        assert (await world.cli("policy", "show", "--json")).json["grace_seconds"] == 0
        assert [hold["stops_cleanup"] for hold in (await world.cli("hold", "list", "--json")).json["holds"]] == [False]
        assert (await world.cli("undo", *who, "--event", events[1])).code == 0
        await world.drain()
        assert [file.exists() for file in files] == [False, False, True]
        assert [(await world.cli("proof", "--document", each)).code for each in (erased, waiting)] == [0, 0]
        assert (await world.cli("verify")).code == 0

        # A backup of the release, with segments of both.
        await backups.restore(world.dsn, backup)
        await backups.reconnect(world)
        for command in (("migrate",), ("adopt-volume", "--take-over"), ("replay", "--apply"), ("run", "--once")):
            done = await world.cli(*command)
            assert done.code == 0, done.out + done.err
        assert [row["id"] for row in await world.db.fetch("SELECT id FROM documents")] == [undone]
        assert len((await world.cli("hold", "list", "--json")).json["holds"]) == 1 and files[2].exists()
