"""A re-check reads about as many pages in large tables as in small ones."""

import pytest

from reconciler.schema.catalog import SCHEMA_VERSION
from reconciler.stores.keys import name_prefixes
from tests.support import library
from tests.support.steps import CLAIM, items_on, work

BATCH = 50


async def add_rows(db, first, last):
    """Linked files, and as many rows of other cleanups in our own tables."""
    numbers = f"generate_series({first}, {last}) n"
    await db.execute(
        f"""INSERT INTO file SELECT n, 'tenant', n || '.pdf' FROM {numbers};
            INSERT INTO chunk SELECT n, '' FROM {numbers}, generate_series(1, 2);
            INSERT INTO link SELECT n, 'tenant' FROM {numbers};
            INSERT INTO pin SELECT -n FROM {numbers};
            INSERT INTO knowledge_lifecycle.captured_items SELECT md5('')::uuid, n, '', '{{}}' FROM {numbers};
            INSERT INTO knowledge_lifecycle.mention_questions (event, number, rule, key, key_hash, mentioned)
            SELECT md5('')::uuid, n, '', n, md5(n::text)::uuid, true FROM {numbers}"""
    )


async def pages_of_a_chain(world, first):
    """Unlinks files and cleans up after them, on a new connection, which has no plans yet."""
    db, pages = await world.connect(), {}
    await db.execute("DELETE FROM link WHERE file_id = ANY ($1)", [str(first + n) for n in range(BATCH)])
    for name, rounds, rows_deleted in (("links", 2, BATCH), ("files", 1, 2 * BATCH)):
        (claim,), _ = await work(db, "claim", **CLAIM)
        lease = {"owner": "o", "fence": claim["fence"], "events": claim["events"]}
        prepared, pages[name, "prepare"] = await work(db, "prepare", **lease, size=1000, cursors=None)
        rows = items_on(prepared)
        events, items, stamps = ([row[column] for row in rows] for column in ("event", "id", "stamp"))
        prefixes = [prefix for row in rows if row["locator"] for prefix in name_prefixes(row["locator"])]
        limits = {"rows": 16, "bytes": 4096, "survey": False, "met": {}}
        _, pages[name, "check"] = await work(db, "check_sharing", **lease, items=items, prefixes=prefixes, **limits)
        removal = {"item_events": events, "items": items, "stamps": stamps, "outcomes": ["missing"] * len(rows)}
        removal["objects"] = removal["stores"] = []
        for number in range(rounds):
            (done,), pages[name, "complete", number] = await work(
                db, "complete", **lease, closing=claim["events"], **removal, budget=5000
            )
            await db.execute("UPDATE knowledge_lifecycle.declared_model SET next_scan_at = '-infinity'")
            await db.execute("SELECT knowledge_lifecycle.scan_mentions($1, NULL)", SCHEMA_VERSION)
        assert (done["succeeded"], done["counts"]["rows_deleted"]) == (claim["events"], rows_deleted)
    return pages


@pytest.mark.parametrize("analyzed", ["never", "when empty", "when small", "when full"])
@pytest.mark.slow
async def test_a_re_check_does_not_grow_with_the_tables(library_world, analyzed):
    world, db = library_world, library_world.db
    for table in (*library.TABLE_NAMES, *library.VALUE_TABLES):
        await db.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")

    async def reach(moment):
        if moment == analyzed:
            await db.execute("ANALYZE")

    await reach("when empty")
    await add_rows(db, 1, 600)
    await reach("when small")
    small = await pages_of_a_chain(world, 1)
    await add_rows(db, 601, 30_000)
    await reach("when full")
    large = await pages_of_a_chain(world, 101)
    # A B-tree gains a level. One pass over the smallest of these tables would cost more than that.
    assert all(large[step] < 1.25 * small[step] + 50 for step in small), (small, large)
