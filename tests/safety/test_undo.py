"""An undo restores exactly what was there, or refuses with the reason."""

import asyncio
import json

import asyncpg
import pytest

from reconciler.engine import policy
from reconciler.gateway import AsyncLifecycle, ResourceDeleted
from reconciler.sandbox.host import Organization
from tests.support import host_rows
from tests.support.process import until

RESTORED = "knowledge_bases documents document_versions document_chunks user_knowledge_permissions"


async def rows(world):
    query = "SELECT to_jsonb(t) - 'updated_at' FROM {} t ORDER BY id"
    return [await world.db.fetch(query.format(table)) for table in (*RESTORED.split(), "team_knowledge_permissions")]


async def undo(org, event, actor=None):
    """The refusal's SQLSTATE and detail, or None."""
    try:
        query = "SELECT knowledge_lifecycle.undo_delete($1, $2, $3)"
        await org.connection.execute(query, org.id, actor or org.manager, event)
    except asyncpg.PostgresError as error:
        return error.sqlstate, error.detail
    return None


@pytest.mark.parametrize("ownerless", [False, True])
async def test_documents_and_a_kb_come_back_as_they_were(world, ownerless):
    org, kb = world.org, world.kb
    first, second, failed = [await world.document(world.file()) for _ in range(3)]
    await org.ingest(first)
    await world.drain()
    await world.db.execute("UPDATE documents SET status = 'failed' WHERE id = $1", failed)
    await world.db.execute("UPDATE document_versions SET legacy_document_id = NULL WHERE $1", ownerless)
    member = await host_rows.add_member(org)
    await host_rows.grant(org, kb, "builder", user_id=member)
    await host_rows.grant(org, kb, "viewer", team_id=await host_rows.add_team(org, member))
    await policy.set_policy(world.db, {"grace_seconds": 3600})
    before = await rows(world)

    events = [await org.delete_document(each) for each in (first, failed, second)]
    await world.drain()
    assert await undo(org, events[0]) is None and await org.retrievable(kb) == 3
    assert [await undo(org, each) for each in events[1:]] == [None, None]
    assert await rows(world) == before

    await world.db.execute("UPDATE knowledge_bases SET lifecycle_state = 'archived'")
    before = await rows(world)
    assert await undo(org, await org.delete_kb(kb)) is None
    await policy.set_policy(world.db, {"grace_seconds": 0})
    await world.drain()
    assert await rows(world) == before and len(list(world.root.glob("*.pdf"))) == 3
    assert await world.events("safe_reason_code = 'undone'") == 4
    assert await world.count("audit_logs", "action = 'knowledge.delete.undo'") == 4
    assert (await world.cli("verify")).code == 0


async def test_each_refusal_names_its_reason_and_changes_nothing(world):
    org = world.org
    started, twice, old, in_kb = [await world.deleted("s3://away/uploads/a") for _ in range(4)]
    await undo(org, twice)
    await world.db.execute("DELETE FROM knowledge_lifecycle.cleanup_deletes WHERE event = $1", old)
    async with world.queue() as queue:
        assert (await queue.claim(1, "", alone=False, retries_before=None)).events == [str(started)]
        await queue.release()
    await org.delete_kb(world.kb)
    before = await host_rows.everything(world.db)

    assert [(await undo(org, each))[1] for each in (started, twice, old, in_kb)] == [
        "cleanup_started",
        "already_undone",
        "accepted_before_upgrade",
        "knowledge_base_deleted",
    ]
    assert await undo(org, in_kb, await host_rows.add_member(org)) == ("KL403", None)
    assert await undo(await Organization.create(world.db), in_kb) == ("KL404", None)
    async with world.db.transaction():
        with pytest.raises(ResourceDeleted, match="cleanup_started"):
            await AsyncLifecycle(world.db).undo_delete(org.id, org.manager, started)
    assert await host_rows.everything(world.db) == before


async def test_an_undo_and_a_claim_exclude_each_other(world):
    won, lost = await world.deleted(kept := world.file()), await world.deleted()
    undoing = await world.in_transaction()
    await undo(undoing, won)
    claiming = await world.in_transaction()
    await claiming.connection.execute(
        """SET LOCAL search_path = knowledge_lifecycle;
           SELECT claim('o', 30, event_types(), 10, '', false, NULL, NULL)"""
    )
    await undoing.connection.execute("COMMIT")
    late = asyncio.create_task(undo(Organization(await world.connect(), world.org.id, world.org.manager), lost))
    await until(lambda: late.done() or world.count("pg_locks", "NOT granted"))
    await claiming.connection.execute("COMMIT")
    assert await late in (("KL409", "cleanup_started"), ("55P03", None))
    await world.drain()
    assert kept.exists() and await world.state(won) == ("cancelled", "undone")


async def test_a_newer_active_version_stays_and_a_grant_of_a_removed_team_is_left_out(world):
    org = world.org
    first, second = await world.document(), await world.document()
    await org.ingest(first)
    event = await org.delete_document(first)
    newer = await org.ingest(second)
    assert await undo(org, event) is None
    assert await world.count("document_versions", "(status = 'ready') = (id = $1)", newer) == 2

    teams = [await host_rows.add_team(org, org.manager) for _ in range(2)]
    for team in teams:
        await host_rows.grant(org, world.kb, "viewer", team_id=team)
    event = await org.delete_kb(world.kb)
    await world.db.execute(f"DELETE FROM team_memberships; DELETE FROM teams WHERE id = '{teams[0]}'")
    assert await undo(org, event) is None
    assert await world.db.fetchval("SELECT array_agg(team_id) FROM team_knowledge_permissions") == teams[1:]


@pytest.mark.parametrize("order", [1, -1])
async def test_the_latest_ingestion_is_active_again_in_whichever_order_deletes_are_undone(world, order):
    org, events = world.org, []
    for _ in range(2):
        latest = await org.ingest(document := await world.document())
        events.append(await org.delete_document(document))
    assert [await undo(org, each) for each in events[::order]] == [None, None]
    assert await world.db.fetchval("SELECT active_document_version_id FROM knowledge_bases") == latest
    assert await world.count("document_versions", "(status = 'ready') = (id = $1)", latest) == 2


async def test_the_brake_counts_a_kbs_documents_but_no_undone_delete_and_no_old_version(world):
    org = world.org
    await policy.set_policy(world.db, {"brake": 2})
    for _ in range(3):
        await undo(org, await world.deleted())
    small = await world.deleted()
    await world.drain()
    assert (await world.receipt(small))["documents_deleted"] == 1

    await world.document(), await world.document()
    large = await org.delete_kb(world.kb)
    await policy.set_policy(world.db, {"grace_seconds": 60})
    live = await org.add_document(await org.add_kb())
    await org.ingest(live), await org.ingest(live)
    await world.drain()
    assert await world.state(large) == ("retry_scheduled", "brake_tripped")
    assert await world.events("status <> 'succeeded' AND event_type ~ 'version'") == 0
    assert await undo(org, large) is None


async def test_named_holds_are_independent_and_one_can_stop_cleanup(world):
    org = world.org
    who = ("--organization", org.id, "--actor", org.manager)
    document = await world.document(file := world.file())
    await org.ingest(document), await org.ingest(document)
    await org.delete_kb(world.kb)
    elsewhere = await org.delete_document(await org.add_document(await org.add_kb(), str(file)))

    assert (
        "2 accepted deletes will still"
        in (await world.cli("hold", "place", *who, "--name", "a", "--no-stop-cleanup")).out
    )
    stop = ("--knowledge-base", world.kb, "--name", "b")
    assert (await world.cli("hold", "place", *who, *stop)).code == 0
    await world.db.execute("SELECT knowledge_lifecycle.place_hold($1, $2)", org.id, org.manager)
    await world.db.execute("SELECT knowledge_lifecycle.release_hold($1, $2)", org.id, org.manager)
    assert await world.count("knowledge_lifecycle.legal_holds") == 2
    await world.drain()
    assert await world.events("safe_reason_code = 'on_hold'") == 2
    assert (await world.receipt(elsewhere))["objects_shared"] == 1

    assert (await world.cli("hold", "release", *who, *stop)).code == 0
    await world.drain()
    assert await world.all_events("status = 'succeeded'") and not file.exists()


async def test_delete_counts_first_and_an_operator_undoes_and_pauses_only_its_own(world):
    org = world.org
    who = ("--organization", org.id, "--actor", org.manager)
    document, _ = await world.document(shared := world.file()), await world.document(world.file(), 4)
    await org.add_document(await org.add_kb(), str(shared))
    targets = ("--document", document, "--knowledge-base", world.kb)
    before = await host_rows.everything(world.db)
    counts = json.loads((await world.cli("delete", *who, *targets, "--dry-run", "--json")).out)
    assert counts == {"knowledge_bases": 1, "documents": 2, "chunks": 7, "objects": 1, "objects_shared": 1}
    refused = await world.cli("delete", *who, *targets, "--knowledge-base", org.id)
    assert refused.code == 1 and str(org.id) in refused.err
    assert await host_rows.everything(world.db) == before

    before = await rows(world)
    events = (await world.cli("delete", *who, *targets)).out
    operator = await world.login("operator", "--as-user", org.manager)
    done = await world.cli("undo", *who, "--event", "-", stdin=events, database_url=operator)
    assert (done.code, done.out) == (0, "Undid 2 of 2.\n"), done.err
    assert await rows(world) == before

    connection = await world.connect(operator)
    assert await policy.pause(connection, org.id)
    for scope in (None, (await Organization.create(world.db)).id):
        assert await host_rows.sqlstate(policy.pause(connection, scope)) == "KL403"
    assert await host_rows.sqlstate(policy.set_policy(connection, {"brake": 1})) == "42501"
    assert await world.db.fetchval("SELECT login FROM knowledge_lifecycle.cleanup_history") in operator
