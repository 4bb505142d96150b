"""Where the journal and the restored database do not fit together, a replay keeps the data and says why."""

import pytest

from reconciler.engine import policy
from reconciler.sandbox.host import Organization
from tests.journal.actions import documents, hold, holds, restore, undo
from tests.support import backups


@pytest.mark.slow
async def test_a_replay_over_a_missing_segment_needs_a_flag(world, journal, tmp_path):
    document = await world.document(world.file())
    await policy.set_policy(world.db, {"grace_seconds": 3600})
    await world.drain()
    backup = await backups.dump(world.dsn)
    event = await world.org.delete_document(document)
    await world.drain()
    await undo(world, event)
    await world.drain()
    with_the_undo = max(journal.glob("0*/*.jsonl"))
    await hold(world, None)
    await world.drain()
    with_the_undo.rename(tmp_path / "away")

    await restore(world, backup)
    refused = await world.cli("replay", "--apply")
    assert refused.code == 1 and "--accept-gaps" in refused.err
    assert (await documents(world), await holds(world)) == ({document: "completed"}, set())
    assert (await world.cli("replay", "--apply", "--accept-gaps")).code == 0
    assert await documents(world) == {document: "delete_pending"}


async def test_a_replay_names_what_is_in_another_organization_and_the_holds_that_it_releases(world, journal):
    other = await Organization.create(world.db)
    kb, empty_kb = await other.add_kb(), await other.add_kb()
    document = await other.add_document(kb)
    await hold(world, None, "case\x1b 1")
    await world.drain()
    backup = await backups.dump(world.dsn)
    await hold(world, None, "case\x1b 1", place=False)
    await world.db.execute("UPDATE documents SET knowledge_base_id = $1 WHERE id = $2", world.kb, document)
    await world.db.execute("UPDATE knowledge_bases SET organization_id = $1 WHERE id = $2", world.org.id, empty_kb)
    await world.org.delete_document(document)
    await world.org.delete_kb(empty_kb)
    await world.drain()

    await restore(world, backup)
    report = (await world.cli("replay", "--apply")).out
    assert f"Document {document} was kept" in report and f"Knowledge base {empty_kb} was kept" in report
    assert f'The hold "case\\x1b 1" on organization {world.org.id} was released' in report
    assert (await documents(world), await world.events()) == ({document: "completed"}, 0)
