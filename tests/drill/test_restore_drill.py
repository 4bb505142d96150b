"""A restore and a replay, while a host deletes, undoes and holds, and replicas are killed."""

import asyncio
from contextlib import suppress
from random import Random

import asyncpg
import pytest

from reconciler.engine import operations, policy
from reconciler.hosts.nodease import operations as nodease
from tests.support import backups
from tests.support.markers import take_over
from tests.support.process import until

_UNFINISHED = "status IN ('pending', 'leased', 'retry_scheduled', 'dead_lettered')"


@pytest.mark.slow
async def test_a_restore_among_crashes_brings_nothing_back_and_loses_nothing_live(world, tmp_path):
    random, org = Random(1), world.org
    (journal := tmp_path / "journal").mkdir()
    world.settings |= {"journal": str(journal), "lease_seconds": 2, "batch_size": 10}
    kbs = [await org.add_kb() for _ in range(40)]
    live = {}
    for kb in kbs * 15:
        file = world.file()
        live[await org.add_document(kb, str(file), 1)] = kb, file
    await policy.set_policy(world.db, {"grace_seconds": 1})
    replicas, held = [world.start(), world.start()], set()

    async def act():
        document = random.choice(list(live))
        kb, choice = live[document][0], random.random()
        if kb in held or choice < 0.04:
            await nodease.change_hold(world.db, kb not in held, org.id, org.manager, kb, None, None, choice < 0.02)
            held.symmetric_difference_update({kb})
            return
        whole = choice > 0.98
        event = await (org.delete_kb(kb) if whole else org.delete_document(document))
        if random.random() < 0.3:
            await asyncio.sleep(random.random() / 10)
            # It is too late if the cleanup has started.
            with suppress(asyncpg.PostgresError):
                await nodease.undo(world.db, org.id, org.manager, event, None)
                return
        for each in [each for each in live if live[each][0] == kb] if whole else [document]:
            del live[each]

    async def work(steps):
        for step in range(1, steps + 1):
            await act()
            await asyncio.sleep(0.02)
            if step % 50 == 0:
                await replicas[0].port()
                replicas.pop(0).kill()
                replicas.append(world.start())

    await work(100)
    # The backup has a delete as waiting that is then undone.
    await policy.set_policy(world.db, {"grace_seconds": 3600})
    event = await org.delete_document(next(each for each in live if live[each][0] not in held))
    backup = await backups.dump(world.dsn)
    await nodease.undo(world.db, org.id, org.manager, event, None)
    await policy.set_policy(world.db, {"grace_seconds": 1})
    await work(200)
    await until(lambda: world.db.fetchval("SELECT NOT pending FROM knowledge_lifecycle.journal_state()"))

    await backups.restore(world.dsn, backup)
    await backups.reconnect(world)
    files = set(world.root.glob("*.pdf"))
    await policy.set_policy(world.db, {"grace_seconds": 0})
    for replica in replicas:
        await until(lambda each=replica: each.metric("reconciler_journal_stopped", reason="behind"))
    assert set(world.root.glob("*.pdf")) == files
    await take_over(world)
    assert (await world.cli("replay", "--apply")).code == 0

    assert {hold["knowledge_base_id"] for hold in await operations.holds(world.db, None)} == held
    for kb in held:
        await nodease.change_hold(world.db, False, org.id, org.manager, kb, None, None)
    await until(lambda: world.all_events(f"NOT {_UNFINISHED}"))
    assert dict(await world.db.fetch("SELECT id, status FROM documents")) == dict.fromkeys(live, "completed")
    assert set(world.root.glob("*.pdf")) == {file for _, file in live.values()}
    assert (await world.cli("verify")).code == 0
