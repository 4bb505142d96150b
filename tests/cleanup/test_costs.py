"""Speed is kept by counting calls, requests and pages read, never by timing."""

from dataclasses import replace
from datetime import timedelta

import pytest

from benchmarks import data
from benchmarks.data import add_events
from reconciler.reasons import EventType
from reconciler.stores.keys import name_prefixes
from tests.support.bulk import add_documents, delete_each_document
from tests.support.steps import CLAIM, EXPLAIN, items_on, pages_in, work


@pytest.mark.parametrize("encoded", [False, True])
async def test_a_batch_costs_four_calls_and_two_requests_and_a_look_up_for_each_escape(
    world, bucket, proxy, link, encoded
):
    await add_documents(world.db, world.kb, [bucket.url(f"uploads/{n}{' ' * encoded}.pdf") for n in range(200)])
    await delete_each_document(world.org)
    await world.drain(batch_size=100, lease_seconds=600, poll_seconds=600)
    assert await world.events("status = 'succeeded'") == 200
    calls = {step: link.calls_of(step) for step in ("prepare", "check_sharing", "complete", "settle", "renew")}
    assert calls == {"prepare": 2, "check_sharing": 2, "complete": 2, "settle": 0, "renew": 0}
    assert (proxy.count("delete_objects"), proxy.count("head_object")) == (2, 2 + 200 * encoded)
    assert len(proxy.requests) <= 6 + 200 * encoded
    assert len(proxy.marker_requests) <= 30, "a few for each batch, and none for an object"


async def test_a_batch_in_a_versioned_bucket_costs_one_listing_for_each_object_and_one_delete(world, bucket, proxy):
    bucket.set_versioning()
    bucket.put(*(keys := [f"uploads/{n}.pdf" for n in range(50)]))
    await add_documents(world.db, world.kb, keys)
    await delete_each_document(world.org)
    await world.drain()
    assert (proxy.count("list_versions"), proxy.count("delete_objects"), bucket.versions()) == (51, 1, [])
    assert len(proxy.requests) <= 54


async def without_autovacuum(db):
    for table in ("knowledge_ingestion_outbox", "documents", "document_chunks", "document_versions", "knowledge_bases"):
        await db.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")


@pytest.mark.parametrize("statistics", ["of an empty table", "of receipts only", "of one organization"])
@pytest.mark.slow
async def test_a_claim_on_a_large_table_reads_as_little_as_on_a_small_one(world, statistics):
    db = world.db
    await without_autovacuum(db)
    await data.add_organizations(db, 2000)
    if statistics != "of an empty table":
        await add_events(db, 2000, status="succeeded" if "receipts" in statistics else "pending")
    await db.execute("ANALYZE")
    await add_events(db, 300, "n % 3")
    _, small = await work(db, "claim", **CLAIM)

    await add_events(db, 30_000, "n % 2000", "succeeded")
    await add_events(db, 60_000, "n % 3")
    (claim,), large = await work(db, "claim", **CLAIM)
    assert len(claim["events"]) == 100 and large < 2 * small < 15_000
    for step, arguments in (("recover", {}), ("retain", {"days": 30})):
        assert (await work(db, step, types=list(EventType), size=100, **arguments))[1] < 100, step


async def test_a_claim_passes_only_once_over_what_an_open_transaction_keeps(world):
    db = world.db
    await data.add_organizations(db, 3)
    await add_events(db, 30_000, "n % 3")
    await add_events(db, 300, "n % 3", next_retry_at="now()")
    _, usual = await work(db, "claim", **CLAIM)
    await (await world.in_transaction()).connection.execute("SELECT txid_current()")
    await db.execute("UPDATE knowledge_ingestion_outbox SET status = 'succeeded' WHERE next_retry_at IS NULL")

    await db.execute("SET search_path = knowledge_lifecycle, public; SET enable_seqscan = off")
    for _ in range(2):
        one_pass = pages_in(await db.fetchval(f"{EXPLAIN} SELECT * FROM next_lanes('', 100)"))
    (claim,), pages = await work(db, "claim", **CLAIM)
    assert len(claim["events"]) == 100 and pages < usual + 1.25 * one_pass


async def test_an_idle_poll_does_not_visit_organizations_that_have_only_future_retries(world):
    await data.add_organizations(world.db, 10_000)
    await add_events(world.db, 10_000, "n - 1", "retry_scheduled", "now() + interval '1 day'")
    (claim,), pages = await work(world.db, "claim", **CLAIM)
    assert claim["events"] == [] and pages < 40


# The pages for each document in prepare, check_sharing and complete, about a quarter above what they read.
PAGES = {"documents": (13, 10, 115), "kbs": (10, 10, 330), "one kb": (3, 11, 85)}


@pytest.mark.parametrize("deletes", PAGES)
@pytest.mark.parametrize("analyzed", ["when empty", "when full"])
@pytest.mark.slow
async def test_a_batch_reads_a_bounded_number_of_pages_for_each_document(world, deletes, analyzed):
    db, workload = world.db, data.Workload("", 10_000, chunks=2, deletes=deletes)
    await without_autovacuum(db)
    manager = await data.add_organizations(db, 100)
    await db.execute("ANALYZE")
    await data.add_rows(db, workload, "/root", manager)
    if analyzed == "when full":
        await db.execute("ANALYZE")
    await data.request_deletes(db, replace(workload, documents=100), manager)

    (claim,), _ = await work(db, "claim", **CLAIM)
    lease = {"owner": "o", "fence": claim["fence"], "events": claim["events"]}
    prepared, preparing = await work(db, "prepare", **lease, size=100 if deletes == "one kb" else 200, cursors=None)
    rows = items_on(prepared)
    events, items, stamps = ([row[name] for row in rows] for name in ("event", "id", "stamp"))
    prefixes = [prefix for row in rows for prefix in name_prefixes(row["locator"])]
    limits = {"rows": 16, "bytes": 4096, "survey": False, "met": {}}
    _, checking = await work(db, "check_sharing", **lease, items=items, prefixes=prefixes, **limits)
    removal = {"item_events": events, "items": items, "stamps": stamps, "outcomes": ["deleted"] * 100, "budget": 5000}
    (done,), completing = await work(db, "complete", **lease, closing=claim["events"], **removal, objects=[], stores=[])
    assert done["counts"]["documents_deleted"] == 100
    pages = (preparing / 100, checking / 100, completing / 100)
    assert all(read < most for read, most in zip(pages, PAGES[deletes], strict=True)), pages


async def test_a_page_of_a_large_kb_reads_only_its_own_documents(world):
    db, workload = world.db, data.Workload("", 10_000, chunks=1, deletes="one kb")
    manager = await data.add_organizations(db, 1)
    await data.add_rows(db, workload, "/root", manager)
    await data.request_deletes(db, workload, manager)
    await db.execute("VACUUM ANALYZE")
    (claim,), _ = await work(db, "claim", **CLAIM)
    lease = {"owner": "o", "fence": claim["fence"], "size": 10, "cursors": None}
    _, for_nothing = await work(db, "prepare", **lease, events=[])
    rows, pages = await work(db, "prepare", **lease, events=claim["events"])
    assert len(items_on(rows)) == 10 and pages - for_nothing < 50


async def test_the_rate_limit_spaces_small_transactions(world):
    await world.db.execute("CREATE TABLE deletions (transaction bigint, at timestamptz)")
    note = "INSERT INTO public.deletions VALUES (txid_current(), clock_timestamp())"
    await world.add_trigger("document_chunks", "true", note)
    await world.deleted(chunks=1000)
    await world.drain(max_rows_per_second=1000)
    rows = await world.db.fetch("SELECT count(*), min(at) FROM deletions GROUP BY transaction ORDER BY 2")
    assert [row[0] for row in rows] == [250] * 4
    # A lower bound, which no slow machine can break.
    assert rows[-1][1] - rows[1][1] > timedelta(seconds=0.25)
