import asyncio

import pytest

from tests.support import host_rows as host
from tests.support.process import until


async def furnish(world):
    document = await world.document(world.file())
    await world.org.ingest(document)
    member = await host.add_member(world.org)
    await host.grant(world.org, world.kb, "viewer", user_id=member)
    await host.grant(world.org, world.kb, "viewer", team_id=await host.add_team(world.org, member))
    await host.add_job(world.org, world.kb, document, "running")
    return document


@pytest.mark.parametrize("failing", ["audit_logs", "knowledge_ingestion_outbox"])
async def test_if_any_write_fails_none_commits(world, failing):
    document = await furnish(world)
    before = await host.everything(world.db)
    await world.add_trigger(failing, "true", on="INSERT")
    assert await host.sqlstate(world.org.delete_kb(world.kb)) == "P0001"
    assert await host.sqlstate(world.org.delete_document(document)) == "P0001"
    assert await host.everything(world.db) == before


async def test_nothing_is_deleted_before_the_commit_or_after_a_rollback(world):
    await furnish(world)
    await world.drain()
    before = await host.everything(world.db)
    caller = await world.in_transaction()
    await caller.delete_kb(world.kb)
    await world.drain()
    await caller.connection.execute("ROLLBACK")
    await world.drain()
    assert await host.everything(world.db) == before
    assert len(list(world.root.glob("*.pdf"))) == 1


async def test_a_kb_delete_hides_revokes_cancels_audits_and_enqueues(world):
    await furnish(world)
    request = "'); DROP TABLE users; --"
    event = await world.db.fetchval(
        """SELECT knowledge_lifecycle.delete_knowledge_base(
               organization_id => $1, actor_id => $2, knowledge_base_id => $3, request_id => $4)""",
        *(world.org.id, world.org.manager, world.kb, request),
    )

    assert await world.org.retrievable(world.kb) == 0
    assert await world.count("knowledge_bases", "lifecycle_state = 'deleted' AND active_document_version_id IS NULL")
    assert await world.count("document_versions", "status = 'superseded' AND superseded_at IS NOT NULL")
    assert await world.count("user_knowledge_permissions") == await world.count("team_knowledge_permissions") == 0
    assert await world.count(
        "knowledge_document_ingestion_jobs",
        """status = 'cancelled' AND NOT retryable AND completed_at IS NOT NULL
           AND safe_reason_code = 'ingestion.lifecycle_blocked'""",
    )
    (audit,) = await world.db.fetch(
        """SELECT actor_id, actor_type, category, status, action, target_type, target_id, "before", "after",
           audit_metadata FROM audit_logs"""
    )
    assert tuple(audit) == (
        *(world.org.manager, "user", "data_change", "success", "knowledge.delete", "knowledge_base"),
        *(str(world.kb), {"lifecycle_state": "active"}, {"lifecycle_state": "deleted"}),
        {
            "organization_id": str(world.org.id),
            "request_id": request,
            "event_id": str(event),
            "knowledge_base_id": str(world.kb),
        },
    )
    row = await world.event(event)
    assert (row["event_type"], row["status"]) == ("knowledge_base.purge", "pending")
    assert (row["target_ref"], row["knowledge_base_id"]) == ({"knowledge_base_id": str(world.kb)}, None)


async def test_archive_and_restore_are_audited_and_enqueue_nothing(world):
    for operation in ("archive", "restore"):
        await world.db.execute(
            f"SELECT knowledge_lifecycle.{operation}_knowledge_base($1, $2, $3)",
            *(world.org.id, world.org.manager, world.kb),
        )
    rows = await world.db.fetch("""SELECT action, "after" ->> 'lifecycle_state' FROM audit_logs ORDER BY occurred_at""")
    assert list(map(tuple, rows)) == [("knowledge.archive", "archived"), ("knowledge.restore", "active")]
    assert await world.events() == 0


@pytest.mark.parametrize("versioned", [True, False])
async def test_a_deleted_document_is_not_retrievable_from_the_commit_on(world, versioned):
    document = await world.document()
    if versioned:
        await world.org.ingest(document)
    assert await world.org.retrievable(world.kb) == 3
    await world.org.delete_document(document)
    assert await world.org.retrievable(world.kb) == 0
    assert await host.sqlstate(world.org.delete_document(document)) == "KL404"


async def test_a_deleted_kb_hides_its_unversioned_chunks_too(world):
    await world.document()
    await world.org.delete_kb(world.kb)
    assert await world.org.retrievable(world.kb) == 0


async def test_a_kb_delete_cancels_a_job_that_names_only_its_document(world):
    await host.add_job(world.org, None, await world.document(), "pending")
    await world.org.delete_kb(world.kb)
    assert await world.count("knowledge_document_ingestion_jobs", "status = 'cancelled'") == 1


async def test_a_document_delete_leaves_a_siblings_pointer_and_job(world):
    document, sibling = await world.document(), await world.document()
    version = await world.org.ingest(sibling)
    own_job = await host.add_job(world.org, world.kb, document, "retry_scheduled")
    await host.add_job(world.org, world.kb, document, "succeeded")
    await host.add_job(world.org, world.kb, sibling, "pending")
    await world.org.delete_document(document)
    assert await world.count("knowledge_bases", "active_document_version_id = $1", version)
    cancelled = await world.db.fetch("SELECT id FROM knowledge_document_ingestion_jobs WHERE status = 'cancelled'")
    assert [job["id"] for job in cancelled] == [own_job]


async def test_a_version_without_a_document_is_released_with_the_last_live_one(world):
    first, last = await world.document(), await world.document()
    await world.org.ingest(last)
    await world.db.execute("UPDATE document_versions SET legacy_document_id = NULL")
    await world.org.delete_document(first)
    assert await world.count("knowledge_bases", "active_document_version_id IS NOT NULL")
    await world.org.delete_document(last)
    assert await world.count("knowledge_bases", "active_document_version_id IS NULL")
    await world.drain()
    assert await world.count("document_versions") == 0


async def test_a_kb_that_the_host_keeps_locked_gives_55p03_and_changes_nothing(world):
    document = await furnish(world)
    before = await host.everything(world.db)
    ingestion = await world.in_transaction()
    await ingestion.connection.execute("SELECT FROM knowledge_bases FOR UPDATE")
    # Were the function to wait for a second, this would fire first, with another code.
    await world.db.execute("SET statement_timeout = '1s'")
    assert await host.sqlstate(world.org.delete_document(document)) == "55P03"
    assert await host.everything(world.db) == before


async def test_the_callers_settings_are_left_as_they_were(world):
    caller = await world.in_transaction()
    settings = "SELECT name, setting FROM pg_settings WHERE name NOT LIKE 'plpgsql.%'"
    before = await caller.connection.fetch(settings)
    await caller.delete_document(await world.document())
    assert await caller.connection.fetch(settings) == before


async def test_of_two_concurrent_deletes_one_wins(world):
    document = await world.document()
    first = await world.in_transaction()
    await first.delete_document(document)
    second = asyncio.create_task(host.sqlstate((await world.in_transaction()).delete_document(document)))
    await until(lambda: world.count("pg_stat_activity", "wait_event_type = 'Lock'"))
    await first.connection.execute("COMMIT")
    assert await second == "KL404"
    assert await world.events() == await world.count("audit_logs") == 1


async def test_an_id_can_be_deleted_seeded_again_and_deleted_again(world):
    shared_id = "00000000-0000-0000-0000-000000000000"
    for _ in range(2):
        await world.org.add_document(await world.org.add_kb(shared_id), str(world.file()), id=shared_id)
        event = await world.org.delete_kb(shared_id)
        await world.drain()
        assert await world.receipt(event) == {"documents_deleted": 1, "chunks_deleted": 3, "objects_deleted": 1}
