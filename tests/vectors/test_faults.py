"""Outages, crashes and copies."""

import pytest

from reconciler.engine.steps import vectors
from tests.support import backups
from tests.support.process import until
from tests.support.rag import MODEL, TABLES, against, chunks
from tests.support.tcp_proxy import tcp_proxy

pytestmark = pytest.mark.slow
SECRET = "confidential"


@pytest.fixture
async def filled(app, chroma):
    rows = '\nrows = [{ table = "page", where = { file_id = "{id}" } }]\n[tables.knowledge]'
    await app.install(MODEL.replace("\n[tables.knowledge]", rows), f"{TABLES}; CREATE TABLE page (file_id text)")
    await app.app.execute(
        f"""INSERT INTO file VALUES ('{SECRET}', 'a.pdf'); INSERT INTO page VALUES ('{SECRET}');
            INSERT INTO memory VALUES ('1', 'ann'), ('2', 'ann')"""
    )
    app.put("a.pdf")
    chroma.add(f"file-{SECRET}", chunks(SECRET))
    chroma.add("memory-ann", {"1": {}, "2": {}})
    return app


async def test_a_store_that_hangs_costs_no_attempt_and_holds_up_no_file_or_row(filled, chroma):
    app = filled
    await app.app.execute("DELETE FROM file")
    await app.drain(store_rag_url=None)
    assert await app.states() == [("retry_scheduled", "store_not_configured")] and not app.files()

    await app.app.execute("INSERT INTO file VALUES ('b', 'b.pdf'); INSERT INTO page VALUES ('b'); DELETE FROM file")
    app.put("b.pdf")
    async with tcp_proxy(f"{chroma.endpoint}/") as proxy:
        proxy.silent = True
        url = chroma.url_through(proxy.dsn.rstrip("/"))
        daemon = app.start(store_rag_url=url, storage_timeout_seconds=2, retry_base_seconds=0.2)
        await daemon.wait_for("store_paused")
        await until(lambda: app.all_events("safe_reason_code = 'store_unavailable' AND attempt_count = 0"))
        assert not app.files() and await app.count("page") == 0 and f"file-{SECRET}" in chroma.collections()
        proxy.silent = False
        await until(lambda: app.all_events("status = 'succeeded'"))
        await until(lambda: daemon.metric("reconciler_collections_dropped_total"))
        assert await daemon.metric("reconciler_vectors_deleted_total") == 2
    assert chroma.collections() == {"memory-ann"}
    events = await app.values("SELECT e::text FROM knowledge_lifecycle.cleanup_events e")
    assert SECRET not in daemon.output + str(events)


@pytest.mark.parametrize("step", ["check_records", "count_removed"])
async def test_a_crash_around_the_delete_still_ends_in_a_proof(filled, chroma, step):
    app = filled
    await app.app.execute("DELETE FROM file")
    async with tcp_proxy(app.dsn) as link:
        link.before_reply_to(step, lambda: daemon.kill() or True)
        daemon = app.start(database_url=link.dsn)
        await daemon.exit_code()
    assert (f"file-{SECRET}" in chroma.collections()) == (step == "check_records")
    await app.expire_leases()
    await app.drain()
    await app.clean()
    assert chroma.collections() == {"memory-ann"} and await against(app, "file", SECRET) == set()
    assert (await app.totals())["collections_dropped"] == 1


async def test_a_copy_of_the_database_removes_no_vectors(filled, chroma):
    app = filled
    await app.app.execute("DELETE FROM memory WHERE id = '1'")
    await app.clean(local_root=None)
    async with backups.staging(app) as copy:
        await copy.db.execute("DELETE FROM memory; DELETE FROM file")
        await copy.drain(local_root=None)
        assert await copy.events("safe_reason_code = 'store_not_ours' AND source = 'public.memory'") == 1
    assert chroma.ids("memory-ann") == {"2"} and chroma.ids(f"file-{SECRET}")


@pytest.mark.parametrize("round_seconds", [600, 0])
async def test_each_wave_of_drops_is_checked_anew(app, chroma, monkeypatch, round_seconds):
    monkeypatch.setattr(vectors, "_ROUND_SECONDS", round_seconds)
    await app.install(MODEL, TABLES)
    await app.app.execute("INSERT INTO file SELECT n FROM generate_series(1, 150) n; DELETE FROM file")
    for number in (1, 2, 70, 149, 150):
        chroma.create(f"file-{number}")
    # The last row comes back as the first wave is counted.
    await app.add_trigger(
        app.events_table,
        "NEW.safe_metadata ? 'collections_dropped'",
        "INSERT INTO public.file VALUES ('150') ON CONFLICT DO NOTHING",
        on="UPDATE",
    )
    await app.clean()
    assert chroma.collections() == {"file-150"}
    assert await app.totals() == {"collections_dropped": 4, "still_owned": 1}
