"""The journal, undo and holds in a copy, and after a restore."""

import pytest

from reconciler.engine import policy
from reconciler.journal.faults import JournalError
from tests.journal.actions import documents, hold, restore, undo
from tests.support import backups, host_rows
from tests.support.bucket import Bucket
from tests.support.markers import WAITS, take_over


@pytest.mark.parametrize("place", ["folder", "bucket"])
@pytest.mark.slow
async def test_a_copy_with_its_own_volume_writes_nothing_to_the_journal(world, tmp_path, s3, place):
    (folder := tmp_path / "journal").mkdir()
    bucket = Bucket(s3)
    world.settings |= {
        "journal": str(folder) if place == "folder" else f"s3://{bucket.name}/journal",
        "s3_endpoint_url": bucket.endpoint,
    }
    document = await world.document(file := world.file())
    await world.deleted(world.file())
    await world.drain()
    segments = bucket.keys() | set(folder.rglob("*.jsonl"))

    async with backups.staging(world) as copy:
        production = world.root.rename(tmp_path / "production")
        world.root.mkdir()
        adopted = await copy.cli("adopt-volume", "--empty")
        assert adopted.code == 0 and "journal belongs to another database" in adopted.err
        for options in ((), ("--store", "journal")):
            done = await copy.cli("adopt-volume", "--take-over", *options)
            assert done.code == 1 and "only together with every store" in done.err
        event = await copy.org.delete_document(document)
        with pytest.raises(JournalError, match="another database"):
            await copy.drain()
        assert (await copy.state(event), (await copy.event(event))["attempt_count"]) == (WAITS, 0)
        assert (await copy.cli("replay", "--apply")).code == 0
        assert [(await copy.cli(command)).code for command in ("doctor", "verify")] == [1, 1]

    world.root.rename(tmp_path / "staging")
    production.rename(world.root)
    assert bucket.keys() | set(folder.rglob("*.jsonl")) == segments
    assert (await world.cli("replay", "--apply")).code == 0
    await world.drain()
    assert await documents(world) == {document: "completed"} and file.exists()


@pytest.mark.slow
@pytest.mark.parametrize("with_journal", [False, True])
async def test_no_document_returns_without_its_file(world, tmp_path, with_journal):
    if with_journal:
        (folder := tmp_path / "journal").mkdir()
        world.settings["journal"] = str(folder)
    await policy.set_policy(world.db, {"grace_seconds": 3600})
    erased_kb, held_kb = await world.org.add_kb(), await world.org.add_kb()
    await world.org.add_document(erased_kb, str(world.file()))
    spared = await world.org.add_document(held_kb, str(world.file()))
    carried_out = [await world.deleted(world.file()), await world.org.delete_kb(erased_kb)]
    waiting = await world.org.delete_document(spared)
    await hold(world, held_kb, stop=True)
    await world.drain()
    backup = await backups.dump(world.dsn)
    await policy.set_policy(world.db, {"grace_seconds": 0})
    await world.drain()
    assert await documents(world) == {spared: "delete_pending"}

    await restore(world, backup)
    for event in (*carried_out, waiting):
        assert await host_rows.sqlstate(undo(world, event)) == "KL409"
    assert "their files were not all found: 2" in await take_over(world)
    for event in carried_out:
        assert await host_rows.sqlstate(undo(world, event)) == "KL409"
    await undo(world, waiting)
    await undo(world, await world.deleted(world.file()))
    assert (await documents(world))[spared] == "completed"


@pytest.mark.parametrize("stop", [False, True])
async def test_a_delete_under_a_lost_hold_waits(world, tmp_path, stop):
    (folder := tmp_path / "journal").mkdir()
    world.settings["journal"] = str(folder)
    document = await world.document(file := world.file())
    await world.drain()
    backup = await backups.dump(world.dsn)
    await hold(world, world.kb, stop=stop)
    await world.drain()

    await restore(world, backup)
    await take_over(world)
    event = await world.org.delete_document(document)
    with pytest.raises(JournalError, match="behind"):
        await world.drain()
    assert (await world.cli("replay", "--apply")).code == 0
    await world.drain()
    assert (await world.state(event), file.exists()) == (("retry_scheduled", "on_hold"), True)
    await undo(world, event)
