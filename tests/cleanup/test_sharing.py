"""The sharing check among many namesakes, long locators and rows that keep changing."""

import asyncio
import tracemalloc
from datetime import datetime

import pytest

from reconciler.engine.queue import Queue
from reconciler.stores.local.address import MARKER
from tests.support.bulk import add_documents, delete_each_document
from tests.support.process import until

REPLACE = """
    WITH old AS (DELETE FROM documents WHERE knowledge_base_id = $1 RETURNING *)
    INSERT INTO documents (id, knowledge_base_id, filename, file_path, source_type, status, chunk_size, chunk_overlap,
        meta_info, created_at)
    SELECT gen_random_uuid(), $1, '', file_path, 'FILE', 'completed', 1, 0, '{}', now() FROM old"""


async def namesakes(world, count, pattern="{}/scan.pdf"):
    await add_documents(world.db, await world.org.add_kb(), (pattern.format(f"other{n}") for n in range(count)))


async def test_an_object_that_passes_from_one_live_document_to_another_is_kept(world):
    files = [world.file(f"{n}/scan.pdf") for n in range(40)]
    await add_documents(world.db, world.kb, files)
    await delete_each_document(world.org)
    await namesakes(world, 12_000)
    await add_documents(world.db, passing := await world.org.add_kb(), files)
    host = await world.connect()

    async def replace_live_rows():
        while True:
            await host.execute(REPLACE, passing)

    replacing = asyncio.create_task(replace_live_rows())
    await world.drain()
    replacing.cancel()
    assert sum(file.exists() for file in files) == await world.events("safe_metadata ? 'objects_shared'") == 40


@pytest.mark.parametrize(
    "live",
    [
        "2026/u1/scan.pdf",
        "current/u1/scan.pdf",
        "mine/scan.pdf",
        "{outside}/scan.pdf",
        "x/../2026/u1/scan.pdf",
        "copy/scan.pdf",
    ],
)
async def test_among_many_namesakes_a_file_is_kept_by_any_path_that_reaches_it(world, tmp_path, live):
    file, unused = world.file("2026/u1/scan.pdf"), world.file("2026/u2/scan.pdf")
    (world.root / "current").symlink_to("2026")
    (world.root / "mine").symlink_to("2026/u1")
    (world.root / "copy").mkdir()
    (world.root / "copy/scan.pdf").symlink_to(file)
    (tmp_path / "outside").symlink_to(file.parent)
    await namesakes(world, 700)
    await world.document(live.format(outside=tmp_path / "outside"))
    await world.deleted(file)
    await world.deleted(unused)
    await world.drain()
    assert (file.exists(), unused.exists()) == (True, False)


async def test_a_link_that_is_made_while_the_daemon_runs_protects_later_deletes(world):
    await namesakes(world, 3000)
    world.start()
    await world.reaches(await world.deleted(world.file("first/scan.pdf")), "succeeded")
    file = world.file("second/scan.pdf")
    (world.root / "link").symlink_to("second")
    await world.document("link/scan.pdf")
    await world.reaches(await world.deleted(file), "succeeded")
    assert file.exists()


@pytest.mark.slow
async def test_a_large_survey_is_not_repeated_for_each_delete_and_serves_only_older_ones(world):
    await namesakes(world, 10_000)
    await namesakes(world, 25, "{}/report.pdf")
    older = await world.deleted(world.file("older/scan.pdf"))
    postpone = f"UPDATE {world.events_table} SET status = 'retry_scheduled', next_retry_at = $2 WHERE id = $1"
    await world.db.execute(postpone, older, datetime.max)
    linked, unused = world.file("linked/scan.pdf"), world.file("unused/scan.pdf")
    first = [await world.deleted(world.file(f"first/{name}.pdf")) for name in ("scan", "report")]
    world.start()
    for event in first:
        await world.reaches(event, "succeeded")

    (world.root / "link").symlink_to("linked")
    async with world.db.transaction():
        await world.document("link/scan.pdf")
        newer = [await world.deleted(file) for file in (linked, unused)]
        less_common = await world.deleted(world.file("unused/report.pdf"))
        await world.make_due()
    await world.reaches(older, "succeeded")
    await until(lambda: world.events("id = $1 AND safe_reason_code = 'awaiting_survey'", newer[1]), 20)
    assert not await world.events("id = $1 AND safe_reason_code = 'awaiting_survey'", less_common)
    for event in newer:
        await world.reaches(event, "succeeded", 120)
    assert (linked.exists(), unused.exists()) == (True, False)


async def test_among_many_namesakes_a_key_is_kept_in_any_spelling(world, bucket):
    await namesakes(world, 100, "uploads/{}/in use.pdf")
    bucket.put(*(keys := [f"uploads/{n}/in use.pdf" for n in range(5)]))
    for live in (
        bucket.url(keys[0]).replace("%20", "+"),
        f"{bucket.endpoint}/{bucket.name}/{keys[1]}?X-Amz-Credential=a/b",
        f"https://cdn.example.invalid/{keys[2]}",
        keys[3],
    ):
        await world.document(live)
    for key in keys:
        await world.deleted(bucket.url(key))
    await world.drain()
    assert bucket.keys() == set(keys[:4])


@pytest.mark.parametrize("in_doubt", [False, True])
async def test_among_many_locators_that_end_with_a_files_path_one_without_an_object_keeps_it(world, in_doubt):
    others = [world.file(f"{n}/files/scan.pdf") for n in range(600)]
    await add_documents(world.db, await world.org.add_kb(), others + others[:1] * 600)
    if in_doubt:
        others[300].unlink()
    event = await world.deleted(file := world.file("files/scan.pdf"))
    await world.drain()
    assert (await world.state(event), file.exists()) == (("succeeded", None), in_doubt)


async def test_a_file_stays_if_the_locators_that_end_with_its_path_cannot_all_be_read(world):
    await add_documents(world.db, await world.org.add_kb(), [world.file("other/scan.pdf")] * 16_001)
    event = await world.deleted(file := world.file("scan.pdf"))
    await world.drain()
    assert (await world.state(event), file.exists()) == (("dead_lettered", "sharing_unknown"), True)


async def test_a_file_that_thousands_of_live_and_deleted_rows_name_is_kept_until_the_last(world):
    file = world.file("default.png")
    await add_documents(world.db, world.kb, [file] * 1500)
    await add_documents(world.db, other := await world.org.add_kb(), [file] * 1500)
    event = await world.org.delete_kb(world.kb)
    await world.drain()
    assert ((await world.receipt(event))["objects_shared"], file.exists()) == (1500, True)
    await world.org.delete_kb(other)
    await world.drain()
    assert not file.exists()


async def test_an_absent_file_is_missing_only_if_a_live_row_names_its_other_spelling(world):
    world.file(MARKER)
    claimed, stray = world.file("1_e\u0301.pdf"), world.file("2_e\u0301.pdf")
    await world.document(claimed)
    first, second = await world.deleted("1_\u00e9.pdf"), await world.deleted("2_\u00e9.pdf")
    await world.drain()
    assert (await world.receipt(first))["objects_missing"] == 1
    assert (await world.state(second), claimed.exists(), stray.exists()) == (
        ("dead_lettered", "object_misspelled"),
        True,
        True,
    )


@pytest.mark.parametrize("pattern", ["가나다{hangul}", "50%41{hangul}.pdf", "#{n}", "what?{n}"])
@pytest.mark.slow
async def test_the_rows_read_for_a_batch_do_not_grow_with_names_that_look_alike(world, pattern):
    def name(n):
        return pattern.format(n=n, hangul=chr(0xAC00 + n))

    world.file(MARKER)
    await add_documents(world.db, world.kb, map(name, range(1000)))
    await delete_each_document(world.org)
    await add_documents(world.db, await world.org.add_kb(), map(name, range(1000, 4000)))
    await world.drain(batch_size=50)
    assert await world.all_events("status = 'succeeded'")
    # Reading them for each of the 20 batches would be 60,000.
    assert 1000 <= await world.index_entries_read("ix_reconciler_documents_locator") < 25_000


@pytest.mark.slow
async def test_a_survey_serves_many_batches_and_each_passes_over_the_namesakes_once(world, monkeypatch):
    check_sharing, received = Queue.check_sharing, []

    async def counting(*arguments):
        received.extend((live := await check_sharing(*arguments)).locators)
        return live

    monkeypatch.setattr(Queue, "check_sharing", counting)
    monkeypatch.setattr("reconciler.engine.surveys._REUSE", 10**6)
    world.file(MARKER)
    await add_documents(world.db, world.kb, (f"{n}/files/scan.pdf" for n in range(1000)))
    await delete_each_document(world.org)
    await namesakes(world, 3000, "{}/files/scan.pdf")
    await world.drain(batch_size=50)
    assert await world.all_events("status = 'succeeded'")
    assert 3000 <= len(received) < 8000
    assert await world.index_entries_read("ix_reconciler_documents_locator") < 25_000 + 20 * 4000 * 1.1


@pytest.mark.slow
async def test_long_live_locators_are_read_in_bounded_amounts(world):
    await world.db.execute(
        """INSERT INTO documents (id, knowledge_base_id, filename, file_path, source_type, status, chunk_size,
               chunk_overlap, meta_info, created_at)
           SELECT gen_random_uuid(), $1, '', n || repeat('x', 100000) || '/' || n % 100 || '.pdf', 'FILE', 'completed',
               1, 0, '{}', now() FROM generate_series(1, 600) n""",
        world.kb,
    )
    files = [world.file(f"own/{n}.pdf") for n in range(100)]
    for file in files:
        await world.deleted(file, chunks=0)
    tracemalloc.start()
    await world.drain()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20 and not any(file.exists() for file in files)
