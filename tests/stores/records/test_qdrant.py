import json
import subprocess
import uuid

import pytest

from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, always
from reconciler.stores.records import Record, Removed
from tests.stores.records.kinds import InQdrant
from tests.stores.records.rig import count, delete, ids, listed, numbered, of, opened
from tests.support.docs import ROOT
from tests.support.qdrant import stand_in_url
from tests.support.servers import python_of

pytestmark = pytest.mark.slow


@pytest.fixture
def kind(request):
    return InQdrant(request.getfixturevalue)


async def test_the_official_client_no_longer_finds_what_was_deleted(qdrant, store):
    def client(step):
        command = [python_of("qdrant"), ROOT / "tests/apps/programs/qdrant_client_app.py", step, qdrant.endpoint]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    written = {
        "collections": ["named", "plain"],
        "aliases": ["current"],
        "exists": [True, False],
        "indexes": ["metadata.file_id"],
    }
    assert client("write") == written | {"counts": [3, 3, 0], "found": [list("aaabbb")] * 5}
    assert (
        await delete(store, *(of(name, **{"metadata.file_id": "a"}) for name in ("plain", "named"))) == [Removed(3)] * 2
    )
    assert client("read") == written | {"counts": [0, 3, 0], "found": [list("bbb")] * 5}


@pytest.mark.parametrize("index", [None, "keyword"])
@pytest.mark.parametrize("key", ["file", "metadata.the file"])
async def test_a_record_with_two_owners_stays(qdrant, gateway, key, index):
    def fields(value):
        return {"file": value, "metadata": {"the file": value}}

    owners = ["a", ["a"], ["a", "a"], ["a", "b"], ["a", 8], ["b", "c"], "a", "a", ["a", "a"]]
    qdrant.add("docs", numbered(*map(fields, owners)))
    if index:
        qdrant.index("docs", key.replace("the file", '"the file"'), index)

    async def gain_an_owner(request):
        if request.operation == "delete":
            gateway.rule = None
            qdrant.add("docs", {7: fields(["a", "b"]), 8: fields(["a", 8]), 9: fields(["a", "a", "b"])})

    gateway.rule = gain_an_owner
    results = await delete(gateway.store, of(**{key: "a"}))
    assert qdrant.ids("docs") == ids(4, 5, 6, 7, 8, 9)
    assert results == [Removed(3, kept=5, others=frozenset(of(**{key: other}) for other in "b8"))]
    assert await count(gateway.store, of(**{key: "a"})) == [5]
    assert await listed(gateway.store.records.pages("docs", [key])) == [Record(str(n), {}) for n in range(4, 10)]


async def test_only_a_dot_has_a_meaning_in_a_key(qdrant, store):
    payload = {"owners": ["a", "b"], "sources": [{"id": "a"}, {"id": "b"}], "x.y": "a", "m": {"n": {"o": 7}}}
    qdrant.add("docs", {1: payload | {"page_content": "Words.", "body": "Many words. " * 50}})
    keys = ["owners[0]", "sources.id", "sources[].id", "sources[0].id", "x.y", "m.", "m.n"]
    results = await delete(store, *(of(**{key: "a"}) for key in keys), of(**{'"x.y"': "a"}))
    assert qdrant.ids("docs") == ids(1)
    assert results == [Removed(0)] * len(keys) + [Reason.FILTER_REFUSED]
    assert await listed(store.records.pages("docs", None)) == [Record("1", {"m.n.o": "7"})]


async def test_an_id_is_a_number_or_a_uuid_in_any_spelling(qdrant, store):
    names = [uuid.uuid5(uuid.NAMESPACE_OID, letter) for letter in "abcd"]
    qdrant.add("docs", {name: {} for name in [*names, 0, 2**64 - 1]})
    texts = [str(names[0]), names[1].hex, str(names[2]).upper(), "0", str(2**64 - 1), str(2**64), "chunk-1"]
    assert await delete(store, *(of(id=text) for text in texts)) == [Removed(1)] * 5 + [Removed(0)] * 2
    assert qdrant.ids("docs") == {str(names[3])}


async def test_a_filter_without_an_index_is_refused_and_none_is_created(qdrant, gateway):
    qdrant.add("docs", numbered({"file": "a"}, {"file": "b"}))
    qdrant.be_strict("docs")
    results = await delete(gateway.store, *(of(file=file) for file in "abcdefghij"), of(id="2"))
    assert results == [Reason.FILTER_REFUSED] * 10 + [Removed(1)]
    assert gateway.count("read") == 3
    assert qdrant.call("GET", "docs")["payload_schema"] == {}
    qdrant.index("docs", "file", "keyword")
    assert await delete(gateway.store, of(file="a")) == [Removed(1)]


@pytest.mark.parametrize("index", ["keyword", "integer", "uuid"])
async def test_strict_mode_hides_no_value_of_another_type_and_its_limits_are_kept(qdrant, store, index):
    name = str(uuid.UUID(int=0xABC))
    qdrant.add("docs", numbered(*({"n": n} for n in ["8", 8, "y", name.upper(), *["7", 7, "x", name, 0] * 3])))
    qdrant.index("docs", "n", index)
    qdrant.be_strict("docs", max_query_limit=3, condition_max_size=2, search_allow_exact=False)
    results = await delete(store, *(of(n=text) for text in ("7", "x", name, "0")))
    assert results == [Removed(6), Removed(3), Removed(3), Removed(3)]
    assert await store.records.size("docs", always) == 4
    qdrant.be_strict("docs", enabled=False)
    assert qdrant.ids("docs") == ids(1, 2, 3, 4)


async def test_records_go_through_an_alias_but_no_drop_does(qdrant, gateway):
    qdrant.add("docs", numbered({"file": "a"}, {"file": "b"}))
    qdrant.alias("current", "docs")
    assert await delete(gateway.store, of("current", file="a")) == [Removed(1)]
    assert all("wait=true" in request.path for request in gateway.requests if request.operation == "delete")
    results = [await gateway.store.records.drop(name, always) for name in ("current", "docs")]
    assert qdrant.ids("current") == ids(2)
    assert results == [Reason.COLLECTION_NAME_REFUSED] * 2


async def test_the_probe_needs_the_key():
    with stand_in_url("--key", "right") as url:
        async with opened(f"qdrant+{url}", store_rag_key="right") as store:
            await store.probe()
        async with opened(f"qdrant+{url}", store_rag_key="wrong") as store:
            with pytest.raises(Outage, match=Reason.STORE_DENIED):
                await store.probe()


async def test_the_daemon_waits_for_trust_and_for_an_index_and_then_finishes(application, qdrant):
    app = application
    app.settings["store_rag_url"] = qdrant.url
    await app.install(
        """[tables.file]
        vectors = [
            { store = "rag", collection = "docs", where = { "metadata.file_id" = "{id}" } },
            { store = "rag", collection = "file-{id}", drop = true },
        ]""",
        "CREATE TABLE file (id int PRIMARY KEY); INSERT INTO file VALUES (1), (2)",
    )
    await app.app.execute("DELETE FROM file WHERE id = 1")
    await app.drain()
    assert await app.states() == [("retry_scheduled", "store_not_trusted")]

    qdrant.add("docs", numbered(*({"metadata": {"file_id": n}} for n in (1, "1", 2))))
    qdrant.be_strict("docs")
    for name in ("file-1", "file-2"):
        qdrant.add(name, {1: {}})
    await app.make_due()
    await app.drain()
    assert await app.states() == [("retry_scheduled", "filter_refused")]

    qdrant.index("docs", "metadata.file_id", "integer")
    await app.clean()
    assert (qdrant.collections(), qdrant.ids("docs")) == ({"docs", "file-2"}, ids(3))
    assert (await app.totals()).items() >= {"vectors_deleted": 3, "collections_dropped": 1}.items()


async def test_a_record_whose_owners_are_all_released_stays_if_one_is_replaced(qdrant, gateway):
    async def replace_an_owner(request):
        if request.operation == "delete":
            gateway.rule = None
            qdrant.add("docs", {2: {"file": ["a", "live"]}})

    gateway.rule = replace_an_owner
    qdrant.add("docs", numbered({"file": ["a", "b"]}, {"file": ["a", "b"]}, {"file": ["a", 7]}))
    await gateway.store.records.delete([of(file="a")], always, {}, {of(file=file) for file in "ab7"})
    assert qdrant.ids("docs") == ids(2)
