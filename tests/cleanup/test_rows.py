import asyncio

import pytest

from reconciler.sandbox.host import Organization
from tests.support import host_rows as host
from tests.support.bulk import add_documents

ONE_DOCUMENT = {"documents_deleted": 1, "chunks_deleted": 3, "objects_deleted": 1}


async def rows_left(world):
    return [await world.count(table) for table in ("documents", "document_versions", "document_chunks")]


async def test_a_document_goes_with_its_object_from_either_store(world, bucket):
    bucket.put("uploads/a.pdf", "uploads/b.pdf")
    file = world.file()
    events = [await world.deleted(file), await world.deleted(bucket.url("uploads/a.pdf"))]
    assert (await world.cli("run", "--once")).code == 0
    assert [await world.receipt(event) for event in events] == [ONE_DOCUMENT] * 2
    assert (file.exists(), bucket.keys(), await rows_left(world)) == (False, {"uploads/b.pdf"}, [0, 0, 0])
    assert await world.count("audit_logs") == 2


@pytest.mark.parametrize("order", ["document first", "kb first", "one batch", "two workers"])
async def test_a_document_and_then_its_kb_are_counted_once(world, order):
    await world.org.ingest(document := await world.document(world.file()))
    await world.document(world.file())
    events = await world.org.delete_document(document), await world.org.delete_kb(world.kb)
    if order == "two workers":
        await asyncio.gather(world.drain(event_types="document.purge"), world.drain(event_types="knowledge_base.purge"))
    elif order != "one batch":
        await world.drain(event_types="document.purge" if order == "document first" else "knowledge_base.purge")
    await world.drain()

    receipts = [await world.receipt(event) for event in events]

    def total(*names):
        return sum(receipt.get(name, 0) for receipt in receipts for name in names)

    assert (total("documents_deleted"), total("chunks_deleted")) == (2, 9)
    assert total("objects_deleted", "objects_missing") == 2
    assert (await rows_left(world), await world.count("knowledge_bases")) == ([0, 0, 0], 0)


async def test_a_kb_without_pointer_versions_or_files_goes_whole(world):
    await world.document(None)
    await world.document("")
    event = await world.org.delete_kb(world.kb)
    empty = await world.org.delete_kb(await world.org.add_kb())
    await world.drain()
    assert await world.receipt(event) == {"documents_deleted": 2, "chunks_deleted": 6}
    assert await world.receipt(empty) == {}
    assert await world.count("knowledge_bases") == 0


async def test_a_document_with_the_id_of_its_kb_does_not_end_the_kbs_event(world):
    await world.org.add_document(world.kb, None, id=world.kb)
    await world.document("../outside.pdf")
    event = await world.org.delete_kb(world.kb)
    await world.drain()
    assert await world.state(event) == ("dead_lettered", "locator_traversal")


async def test_a_failed_document_takes_only_its_own_rows(world):
    failed, healthy = await world.document(world.file(), chunks=1), await world.document(kept := world.file(), 0)
    version = await world.org.ingest(healthy)
    await world.org.add_chunks(failed, 1, version)
    await world.db.execute("UPDATE documents SET status = 'failed' WHERE id = $1", failed)
    await world.org.delete_document(failed)
    await world.drain()
    assert (await rows_left(world), await world.org.retrievable(world.kb), kept.exists()) == ([1, 1, 3], 3, True)


async def test_a_version_that_holds_a_siblings_chunks_stays(world):
    document, sibling = await world.document(), await world.document(chunks=0)
    await world.org.add_chunks(sibling, 2, await world.org.ingest(document))
    await world.org.delete_document(document)
    await world.drain()
    assert (await rows_left(world), await world.org.retrievable(world.kb)) == ([1, 1, 2], 0)


async def log_changes(world, *tables):
    """Returns a function for the most rows that one transaction changed, by an operation or by any."""
    await world.db.execute("CREATE TABLE changes (transaction bigint, operation text)")
    for table in tables:
        await world.add_trigger(
            table, "true", "INSERT INTO public.changes VALUES (txid_current(), TG_OP)", on="UPDATE OR DELETE"
        )
    return lambda operation="%": world.db.fetchval(
        "SELECT max(n) FROM (SELECT count(*) n FROM changes WHERE operation LIKE $1 GROUP BY transaction) t",
        operation,
    )


@pytest.mark.parametrize("target", ["document", "version"])
async def test_linked_chunks_go_in_bounded_transactions_and_children_first(world, target):
    document = await world.document(chunks=0)
    version = await world.org.ingest(document, 0)
    # A root, four sections, and leaves under the sections: parents come first in the table.
    await world.db.execute(
        """INSERT INTO document_chunks (id, parent_chunk_id, document_id, knowledge_base_id, document_version_id,
               content, embedding, chunk_index, token_count, metadata)
           SELECT md5(n::text)::uuid, CASE WHEN n > 4 THEN md5((1 + n % 4)::text) WHEN n > 0 THEN md5('0') END::uuid,
               $1, $2, $3, '', '[1]', n, 1, '{}' FROM generate_series(0, 29999) n""",
        *(document, world.kb, version),
    )
    await (world.org.delete_document(document) if target == "document" else world.org.ingest(document, 0))
    most = await log_changes(world, "document_chunks")
    await world.drain()
    assert await world.count("document_chunks") == await world.events("status <> 'succeeded'") == 0
    assert await world.events("safe_metadata @> '{\"chunks_deleted\": 30000}'") == 1
    assert await most() <= 24_000
    assert await most("UPDATE") is None


@pytest.mark.slow
async def test_a_long_history_is_detached_in_bounded_transactions(world):
    await world.document()
    await world.db.execute(
        """INSERT INTO rag_answer_runs (id, organization_id, knowledge_base_id, correlation_id, status,
               retention_expires_at, created_at)
           SELECT gen_random_uuid(), $1, $2, 'c', 'completed', now(), now() FROM generate_series(1, 100000)""",
        *(world.org.id, world.kb),
    )
    event = await world.org.delete_kb(world.kb)
    most = await log_changes(world, "rag_answer_runs")
    await world.drain()
    assert await world.receipt(event) == {"documents_deleted": 1, "chunks_deleted": 3}
    assert await world.count("rag_answer_runs", "knowledge_base_id IS NULL") == 100_000
    assert await most() <= 4000


async def test_a_kb_of_many_pages_goes_past_a_bad_document_and_is_judged_at_the_end(world):
    for _ in range(40):
        await world.document(world.file())
    await world.org.add_document(world.kb, "../outside.pdf", id="00000000-0000-0000-0000-000000000001")
    event = await world.org.delete_kb(world.kb)
    await world.drain(batch_size=1)
    row = await world.event(event)
    assert (row["status"], row["safe_reason_code"]) == ("dead_lettered", "locator_traversal")
    assert row["safe_metadata"] == {"documents_deleted": 40, "objects_deleted": 40, "chunks_deleted": 123}
    assert await rows_left(world) == [1, 0, 0]


async def test_a_locked_document_waits_alone_at_no_cost(world):
    locked = await world.document(world.file())
    event, other = await world.org.delete_document(locked), await world.deleted(world.file())
    holder = await world.in_transaction()
    await holder.add_chunks(locked, 1)
    await world.drain()
    assert await world.receipt(other) == ONE_DOCUMENT
    assert await world.state(event) == ("retry_scheduled", "row_busy")
    assert (await world.event(event))["attempt_count"] == 0

    await holder.connection.execute("COMMIT")
    await world.make_due()
    await world.drain()
    assert await world.receipt(event) == {"documents_deleted": 1, "chunks_deleted": 4, "objects_missing": 1}


async def test_a_document_goes_while_an_ingestion_holds_its_kb(world):
    document = await world.document()
    version = await world.org.ingest(document)
    await host.add_job(world.org, world.kb, document, "succeeded", result_document_version_id=version)
    event = await world.org.delete_document(document)
    holder = await world.in_transaction()
    await holder.connection.execute("SELECT FROM knowledge_bases FOR UPDATE")
    await world.drain(event_types="document.purge")
    assert await world.receipt(event) == {"documents_deleted": 1, "chunks_deleted": 6}


async def test_an_event_never_removes_what_is_live_or_another_organizations(world):
    other = await Organization.create(world.db)
    foreign = await other.add_document(await other.add_kb(), str(world.file()))
    await other.delete_document(foreign)
    await world.db.execute("DELETE FROM knowledge_ingestion_outbox")
    live = await world.document(world.file())
    expected = {
        await world.add_event(target_ref={"document_id": str(live)}): ("cancelled", "target_not_hidden"),
        await world.add_event("knowledge_base.purge", {"knowledge_base_id": str(world.kb)}): (
            "cancelled", "target_not_hidden"),
        await world.add_event(target_ref={"document_id": str(foreign)}): ("dead_lettered", "organization_mismatch"),
        (gone := await world.add_event()): ("succeeded", "target_missing"),
    }  # fmt: skip
    await world.drain()
    assert {event: await world.state(event) for event in expected} == expected
    assert await world.receipt(gone) == {"target_missing": True}
    assert (await rows_left(world), len(list(world.root.glob("*.pdf")))) == ([2, 0, 6], 2)


async def test_a_live_document_that_got_into_a_deleted_kb_is_not_purged(world):
    event = await world.org.delete_kb(world.kb)
    await world.db.execute("SET session_replication_role = replica")
    await world.document(file := world.file())
    await world.drain()
    assert (await world.state(event), file.exists()) == (("dead_lettered", "live_document"), True)


async def test_a_superseded_version_loses_its_chunks_and_keeps_its_row(world):
    document = await world.document(chunks=0)
    await world.org.ingest(document, 2)
    active = await world.org.ingest(document, 5)
    other = await Organization.create(world.db)

    def cleanup(version, **columns):
        target = {"previous_document_version_id": str(version)}
        return world.add_event("document_version.cleanup_superseded", target, **columns)

    in_use, foreign = await cleanup(active), await cleanup(active, organization_id=f"'{other.id}'")
    await world.drain()
    assert await world.state(in_use) == ("cancelled", "version_in_use")
    assert await world.state(foreign) == ("dead_lettered", "organization_mismatch")
    assert await world.events("""status = 'succeeded' AND safe_metadata = '{"chunks_deleted": 2}'""") == 1
    assert await world.events("status = 'succeeded' AND safe_reason_code = 'target_missing'") == 1
    assert (await rows_left(world), await world.org.retrievable(world.kb)) == ([1, 2, 5], 5)


@pytest.mark.parametrize("table", ["documents", "knowledge_bases"])
async def test_a_foreign_key_that_we_do_not_know_keeps_the_row_but_not_the_text(world, table):
    await world.document(world.file())
    await world.db.execute(f"CREATE TABLE notes (id uuid REFERENCES {table}); INSERT INTO notes SELECT id FROM {table}")
    event = await world.org.delete_kb(world.kb)
    await world.drain()
    assert (await world.state(event), await rows_left(world)) == (("retry_scheduled", "row_referenced"), [1, 0, 0])
    await world.db.execute("DROP TABLE notes")
    await world.make_due()
    await world.drain()
    assert await world.receipt(event) == {"documents_deleted": 1, "chunks_deleted": 3, "objects_missing": 1}


async def test_a_kb_of_many_rounds_backs_off_while_its_store_is_away(world):
    await add_documents(world.db, world.kb, ["s3://bucket/uploads/a.pdf"] * 80)
    event = await world.org.delete_kb(world.kb)
    for _ in range(3):
        await world.make_due()
        await world.drain(batch_size=1)
    assert (await world.event(event))["safe_metadata"] == {"waits": 3}
