"""Erased stays erased: a restore stops cleanup, and a replay makes the lost changes again."""

import asyncio
import shlex
import shutil
import signal

import pytest

from reconciler.engine import policy
from reconciler.journal.faults import JournalError
from reconciler.sandbox.postgres import Postgres
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.journal.actions import documents, hold, holds, restore, undo
from tests.support import backups, host_rows
from tests.support.databases import end_grace
from tests.support.docs import snippets
from tests.support.markers import WAITS, take_over
from tests.support.process import until
from tests.support.world import World


async def test_a_restore_stops_cleanup_until_the_runbook_has_made_every_lost_change_again(world, journal):
    org = world.org
    erased_kb, refilled_kb, held_kb, late_kb = [await org.add_kb() for _ in range(4)]
    erased, undone, deleted_again, taken_back, reseeded, hidden_later = [
        await world.document(world.file()) for _ in range(6)
    ]
    before_its_kb, _, _, stopped, held_too_late = [
        await org.add_document(kb, str(world.file())) for kb in (erased_kb, erased_kb, refilled_kb, held_kb, late_kb)
    ]
    await org.ingest(erased)
    await hold(world, released_kb := await org.add_kb(), "released")
    await policy.set_policy(world.db, {"grace_seconds": 3600})
    pending = [await org.delete_document(each) for each in (undone, deleted_again, stopped)]
    await world.drain()
    backup = await backups.dump(world.dsn)

    for event in pending[:2]:
        await undo(world, event)
    await undo(world, await org.delete_document(taken_back))
    await hold(world, held_kb, "case 7'\n", stop=True)
    await hold(world, released_kb, "released", place=False)
    newcomer = await host_rows.add_member(org, "manager")
    await world.db.execute("SELECT knowledge_lifecycle.delete_document($1, $2, $3)", org.id, newcomer, erased)
    for each in (deleted_again, reseeded, hidden_later, before_its_kb, held_too_late):
        await org.delete_document(each)
    await hold(world, late_kb)
    await policy.set_policy(world.db, {"grace_seconds": 0})
    await world.drain()
    for kb in (erased_kb, refilled_kb):
        await org.delete_kb(kb)
    await world.drain()
    expected, expected_holds, files = await documents(world), await holds(world), set(world.root.iterdir())
    assert expected == {undone: "completed", taken_back: "completed", stopped: "delete_pending"}
    written = "".join(path.read_text() for path in journal.rglob("*.jsonl"))
    assert str(erased) in written and not any(text in written for text in ("report", "uploads", "ample"))

    await restore(world, backup)
    # By now the grace period of the backup's deletes is over.
    await world.db.execute(f"UPDATE {world.events_table} SET created_at = created_at - interval '2 h'")
    await world.make_due()
    await policy.set_policy(world.db, {"brake": 3})
    other = await org.add_document(refilled_kb)
    await world.db.execute("UPDATE documents SET created_at = now() WHERE id = $1", reseeded)
    restored = await documents(world)
    with pytest.raises(JournalError, match="behind the journal"):
        await world.drain()
    assert (await documents(world), set(world.root.iterdir())) == (restored, files)
    assert await host_rows.sqlstate(undo(world, pending[2])) == "KL409"
    later = await org.delete_document(hidden_later)
    for settings in ({}, {"journal": None}):
        assert (await world.cli("status", "--json", **settings)).json["journal"]["problem"] == "behind"
        assert (await world.cli("verify", "--json", **settings)).json["findings"]["behind_journal"] > 0
    doctor = await world.cli("doctor")
    assert doctor.code == 1 and "behind the journal" in doctor.out
    refused = await world.cli("replay", "--apply", database_url=await world.login("worker"))
    assert refused.code == 1 and "owner's login" in refused.err

    blocks = snippets("docs/nodease/operations.md#restore-and-replay", "sh")
    commands = [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]
    results = [await world.cli(*command) for command in commands]
    assert [each.code for each in results] == [0, 0, 1, 0, 0, 0, 0], results
    assert f"Knowledge base {refilled_kb} was kept" in results[3].out
    assert await host_rows.sqlstate(undo(world, later)) == "KL409"
    audited = await world.count("audit_logs", "audit_metadata ->> 'request_id' = 'journal-replay'")
    assert audited == 3 + 2 + 6, "holds, undos and deletes"
    assert (await world.cli("replay", "--apply", "--json")).json["applied"] is None

    await world.drain()
    assert await documents(world) == expected | {other: "completed", reseeded: "completed"}
    assert (await holds(world), set(world.root.iterdir())) == (expected_holds, files)
    assert await world.count("knowledge_bases", "id = ANY ($1)", [erased_kb, refilled_kb]) == 1
    proof = await world.cli("proof", "--document", erased)
    assert proof.code == 0 and str(newcomer) in proof.out
    assert await world.state(pending[2]) == ("retry_scheduled", "on_hold")


@pytest.mark.slow
async def test_a_running_daemon_notices_a_restore_to_before_the_first_use(world, journal):
    erased, file = await world.document(world.file()), world.file()
    event = await world.deleted(file)
    backup = await backups.dump(world.dsn)
    who = ("--organization", world.org.id, "--actor", world.org.manager)
    assert (await world.cli("undo", *who, "--event", event)).code == 0
    daemon = world.start()
    await world.reaches(await world.org.delete_document(erased), "succeeded")

    await restore(world, backup)
    await until(lambda: daemon.metric("reconciler_journal_stopped", reason="behind"))
    await world.reaches(event, "retry_scheduled")
    assert await world.state(event) == WAITS
    await take_over(world)
    assert (await world.cli("replay", "--apply")).code == 0
    await until(lambda: world.events("status = 'succeeded'"))
    assert list((await documents(world)).values()) == ["completed"] and file.exists()
    assert await daemon.metric("reconciler_journal_stopped") == 0


@pytest.mark.slow
async def test_an_interrupted_replay_and_a_second_restore_end_the_same(world, journal):
    kb = await world.org.add_kb()
    locked = await world.org.add_document(kb)
    await world.document()
    await world.drain()
    backup = await backups.dump(world.dsn)
    await world.org.delete_kb(world.kb)
    await world.org.delete_document(locked)
    await hold(world, kb, "first")
    await world.drain()

    await restore(world, backup)
    await take_over(world)
    repair = await world.add_trigger("documents", f"NEW.id = '{locked}'", on="UPDATE")
    assert (await world.cli("replay", "--apply")).code == 1
    assert await world.events() == 1
    with pytest.raises(JournalError, match="behind"):
        await world.drain()
    await world.db.execute(repair)
    await hold(world, kb, "while behind")
    applied = (await world.cli("replay", "--apply", "--json")).json["applied"]
    assert (applied["documents_deleted"], applied["knowledge_bases_deleted"], applied["holds_placed"]) == (1, 0, 0)
    expected = await holds(world)

    await restore(world, backup)
    await take_over(world)
    done = await asyncio.gather(*(world.cli("replay", "--apply") for _ in range(2)))
    assert [each.code for each in done] == [0, 0], done
    await world.drain()
    assert (await documents(world), await holds(world), await world.events()) == ({}, expected, 2)


@pytest.mark.slow
async def test_a_point_in_time_recovery_under_two_running_replicas(tmp_path):
    (journal := tmp_path / "journal").mkdir()
    with Postgres() as postgres:
        postgres.stop()
        archive, base = postgres.folder / "archive", postgres.folder / "base"
        archive.mkdir()
        shutil.chown(archive, postgres.data.stat().st_uid)
        with open(postgres.data / "postgresql.conf", "a") as file:
            file.write(f"archive_mode = on\narchive_command = 'cp %p {archive}/%f'\n")
        postgres.start()
        await migrate(Settings(database_url=postgres.url()), print, with_host_schema=True)
        await end_grace(postgres.url())
        async with World(postgres.url(), tmp_path / "uploads") as world:
            world.settings["journal"] = str(journal)
            postgres.run("pg_basebackup", f"--dbname={postgres.url()}", f"--pgdata={base}", "--checkpoint=fast")
            replicas = [world.start(), world.start()]
            erased, file = await world.document(world.file()), world.file()
            await world.reaches(await world.deleted(world.file()), "succeeded")
            await policy.set_policy(world.db, {"grace_seconds": 3600})
            event = await world.deleted(file)
            # The recovery ends with this delete due and unstarted.
            async with world.db.transaction():
                await policy.set_policy(world.db, {"grace_seconds": 0})
                await world.db.execute(f"LOCK {world.events_table}")
                target = await world.db.fetchval("SELECT pg_current_xact_id()::text")
                for replica in replicas:
                    replica.signal(signal.SIGSTOP)
            who = ("--organization", world.org.id, "--actor", world.org.manager)
            await world.db.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'reconciler'"
            )
            assert (await world.cli("undo", *who, "--event", event)).code == 0
            await world.org.delete_document(erased)
            assert (await world.cli("hold", "place", *who, "--no-stop-cleanup")).code == 0
            await world.drain()
            last = await world.db.fetchval("SELECT pg_walfile_name(pg_switch_wal())")
            await until(lambda: world.count("pg_stat_archiver", "last_archived_wal >= $1", last))

            postgres.stop("immediate")
            shutil.rmtree(postgres.data)
            base.rename(postgres.data)
            (postgres.data / "recovery.signal").touch()
            shutil.chown(postgres.data / "recovery.signal", postgres.data.stat().st_uid)
            with open(postgres.data / "postgresql.conf", "a") as conf:
                conf.write(f"restore_command = 'cp {archive}/%f %p'\nrecovery_target_xid = {target}\n")
                conf.write("recovery_target_action = promote\n")
            postgres.start()
            await backups.reconnect(world)
            await until(lambda: world.db.fetchval("SELECT NOT pg_is_in_recovery()"))
            for replica in replicas:
                replica.signal(signal.SIGCONT)
            for replica in replicas:
                await until(lambda r=replica: r.metric("reconciler_journal_stopped", reason="behind"))
            assert erased in await documents(world) and await world.state(event) in (("pending", None), WAITS)

            await take_over(world)
            assert (await world.cli("replay", "--apply")).code == 0
            await until(lambda: world.all_events("status IN ('succeeded', 'cancelled')"))
            assert list((await documents(world)).values()) == ["completed"] and file.exists()
            assert len(await holds(world)) == 1 and (await world.cli("verify")).code == 0


@pytest.mark.slow
async def test_a_large_kb_makes_bounded_segments_and_is_replayed_whole(world, journal):
    await world.db.execute(
        """INSERT INTO documents (id, knowledge_base_id, filename, source_type, status, chunk_size, chunk_overlap,
               meta_info, created_at)
           SELECT gen_random_uuid(), $1, '', 'API', 'completed', 1, 0, '{}', clock_timestamp()
           FROM generate_series(1, 100000)""",
        world.kb,
    )
    await policy.pause(world.db, None)
    await world.drain()
    backup = await backups.dump(world.dsn)
    await world.org.delete_kb(world.kb)
    await world.drain()
    sizes = [path.stat().st_size for path in journal.rglob("*.jsonl")]
    assert len(sizes) > 5 and max(sizes) < 1_100_000

    await restore(world, backup)
    applied = (await world.cli("replay", "--apply", "--json")).json["applied"]
    assert (applied["knowledge_bases_deleted"], applied["documents_deleted"], await world.events()) == (1, 100_000, 1)
