"""A store of vectors has no marker, so it gets the first test alone and follows the other stores."""

import json

import pytest

from tests.support import backups
from tests.support.databases import new_database
from tests.support.markers import WAITS, marker_path, take_over

MODEL = '[tables.doc]\nvectors = [{ store = "rag", collection = "chunk", where = { doc = "{id}" } }]'
CHUNKS = """CREATE EXTENSION vector; CREATE TABLE chunk (id int PRIMARY KEY, doc int, embedding vector(1));
    INSERT INTO chunk SELECT n, n, '[1]' FROM generate_series(1, 3) n"""

pytestmark = pytest.mark.slow


@pytest.fixture
async def app(application, server_url):
    async with new_database(server_url, "template0") as dsn:
        application.rag = await application.connect(dsn)
        application.settings["store_rag_url"] = dsn
        await application.install(MODEL, "CREATE TABLE doc (id int PRIMARY KEY); INSERT INTO doc VALUES (1), (2), (3)")
        yield application


async def delete(world, app, key):
    """Returns the chunks that are left."""
    await world.db.execute("DELETE FROM public.doc WHERE id = $1", key)
    await world.drain()
    return await app.rag.fetchval("SELECT ARRAY(SELECT id FROM chunk ORDER BY 1)")


async def test_a_copy_removes_nothing_from_the_only_store_until_it_takes_over(app):
    app.settings["local_root"] = None
    await app.rag.execute(CHUNKS)
    assert await delete(app, app, 1) == [2, 3]
    done = await app.cli("doctor", "--json")
    assert done.code == 0 and "It gets the first test alone" in done.out

    async with backups.staging(app) as copy:
        assert await delete(copy, app, 2) == [2, 3]
        assert await copy.db.fetchval(
            "SELECT count(*) FROM knowledge_lifecycle.cleanup_events WHERE (status, safe_reason_code) = ($1, $2)",
            *WAITS,
        )
        assert [(await copy.cli(command)).code for command in ("doctor", "adopt-volume")] == [1, 1]
        await take_over(copy, "--store", "rag")
        await copy.drain()
        assert await delete(copy, app, 2) == [3]
        renamed = {"store_rag_url": None, "store_search_url": app.settings["store_rag_url"]}
        assert "store_not_ours" not in (await copy.cli("doctor", **renamed)).out


async def test_it_follows_the_verdict_of_a_store_that_has_a_marker(app):
    await app.rag.execute(CHUNKS)
    assert (await app.cli("adopt-volume")).code == 0
    marker = marker_path(app.root)
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"token": "9:of-a-clone"}))
    assert await delete(app, app, 1) == [1, 2, 3] and await app.states() == [WAITS]
    await take_over(app)
    assert await delete(app, app, 2) == [3]


async def test_an_empty_store_is_adopted_only_on_request(app):
    async def trust():
        findings = (await app.cli("doctor", "--json")).json["findings"]
        return [each["level"] for each in findings if each["check"] == "trust_rag"]

    done = await app.cli("adopt-volume")
    assert (done.code, await trust()) == (1, ["warning"]) and "RECONCILER_STORE_RAG_URL" in done.err
    done = await app.cli("adopt-volume", "--store", "rag", "--empty")
    assert (done.code, done.err, await trust()) == (0, "", ["ok"])
