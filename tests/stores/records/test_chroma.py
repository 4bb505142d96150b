import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from reconciler.errors import UsageError
from reconciler.reasons import Reason
from reconciler.stores.calls import always
from reconciler.stores.chroma import lists, server
from reconciler.stores.records import Record, Removed
from reconciler.stores.rest import records
from tests.stores.records.kinds import InChroma
from tests.stores.records.rig import delete, ids, listed, numbered, of, opened


@pytest.fixture
def kind(request):
    return InChroma(request.getfixturevalue)


async def test_a_dot_is_no_path(chroma, store):
    assert [finding.level async for finding in store.admin.examine()] == ["warning"]
    chroma.add("docs", numbered({"a.b": "x"}, {"a.b": ["x", "y"]}, {"a.b": 7.0}, {}))
    assert await delete(store, of(**{"a.b": "x"}), of(**{"a.b": "7"})) == [
        Removed(1, 1, others=frozenset({of(**{"a.b": "y"})})),
        Removed(1),
    ]
    assert await listed(store.records.pages("docs", None)) == [Record("2", {}), Record("4", {})]
    reserved = [of(**{key: "2"}) for key in ("$and", "#id", "chroma:document")]
    assert await delete(store, *reserved) == [Reason.FILTER_REFUSED] * 3


async def test_a_collections_id_is_not_its_name(chroma, store):
    chroma.add("docs", numbered({"file": "a"}))
    assert await store.records.drop(chroma.create("docs"), always) == Removed(0)
    assert chroma.ids("docs") == ids(1)


@pytest.mark.slow
async def test_every_collection_is_listed(chroma, store):
    names = [f"file-{n:03}" for n in range(105)]
    for name in names:
        chroma.create(name)
    assert sorted(await listed(store.records.collections())) == names


async def test_a_store_is_known_by_its_server_and_database():
    async def fingerprint(url, **settings):
        async with opened(url, **settings) as store:
            return store.address.fingerprint("")

    plain = "chroma+http://localhost"
    same = ["chroma+http://LOCALHOST:80/", f"{plain}?database=default_database&tenant=default_tenant"]
    others = [plain, f"{plain}:81", f"{plain}/a", f"{plain}?database=a", f"{plain}?tenant=a"]
    assert {await fingerprint(url, store_rag_key="k") for url in same} == {await fingerprint(plain)}
    assert len({await fingerprint(url) for url in others}) == len(others)
    for url, complaint in [(f"{plain}?database=..", "database a name"), ("chroma:///data", "chroma run")]:
        with pytest.raises(UsageError, match=complaint):
            await fingerprint(url)


@pytest.fixture
def searches(monkeypatch):
    """Has 40 records count as a large collection. Holds the number of values in each search of its lists."""
    monkeypatch.setattr(server, "_CHEAP_COMPARISONS", 100)
    monkeypatch.setattr(server, "_MOST_COMPARISONS", 400)
    monkeypatch.setattr(server, "_PAGE", 12)
    monkeypatch.setattr(lists, "_SURVEY_VALUES", 20)
    holds, asked = server._holds, []
    monkeypatch.setattr(server, "_holds", lambda key, texts: asked.append(len(texts)) or holds(key, texts))
    return asked


def forty(listing=None):
    return numbered(*({"file": [f"f{n}"] if n == listing else f"f{n}"} for n in range(40)))


def owners(*bounds):
    return [of(file=f"f{n}") for n in range(*bounds)]


@pytest.mark.slow
@pytest.mark.parametrize("listing", [0, 20, 39])
async def test_one_list_anywhere_in_a_large_collection_is_seen(chroma, store, searches, listing):
    chroma.add("docs", forty(listing))
    assert await delete(store, *owners(40)) == [Removed(1)] * 40
    assert (chroma.ids("docs"), max(searches)) == (set(), 10)


@pytest.mark.slow
async def test_a_survey_misses_no_list_that_a_delete_moves(chroma, gateway, searches):
    async def delete_the_first_five(request):
        if request.operation == "read" and len(chroma.ids("docs")) == 40 and gateway.count("read") == 2:
            chroma.call("POST", f"/{chroma.create('docs')}/delete", {"ids": sorted(ids(1, 2, 3, 4, 5))})

    chroma.add("docs", forty(listing=13))
    gateway.rule = delete_the_first_five
    assert await delete(gateway.store, *owners(5, 40)) == [Removed(1)] * 35
    assert chroma.ids("docs") == set()


@pytest.mark.slow
async def test_a_survey_spares_the_search_in_lists_until_it_expires(chroma, store, searches, monkeypatch):
    chroma.add("docs", forty())
    assert (await delete(store, *owners(10)), set(searches)) == ([Removed(1)] * 10, {10})
    searches.clear()
    assert (await delete(store, *owners(10, 20)), searches) == ([Removed(1)] * 10, [])
    chroma.add("docs", {"late": {"file": ["f25"]}})
    monkeypatch.setattr(lists, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + lists._VALID_SECONDS))
    await delete(store, *owners(20, 40))
    assert chroma.ids("docs") == set()


@pytest.mark.slow
async def test_a_survey_that_takes_too_long_spares_nothing(chroma, store, searches, monkeypatch):
    monkeypatch.setattr(lists, "_VALID_SECONDS", 0)
    chroma.add("docs", forty(listing=20))
    assert await delete(store, *owners(40)) == [Removed(1)] * 40


@pytest.mark.slow
async def test_a_long_delete_leaves_the_rest_without_a_result(chroma, store, searches, monkeypatch):
    monkeypatch.setattr(records, "_DELETE_SECONDS", 0)
    chroma.add("docs", forty(listing=20))
    await store.records.delete(owners(40), always, results := {})
    assert (list(results.values()), len(chroma.ids("docs"))) == ([Removed(1)] * 10, 30)


@pytest.mark.parametrize("wrong", [{1}, {2, 3}], ids=["at the start", "in the look"])
async def test_a_wrong_database_that_is_put_right_between_two_calls_is_no_missing_collection(chroma, gateway, wrong):
    async def answer_as_another_database(_request):
        if len(gateway.requests) in wrong:
            return web.json_response({"error": "NotFoundError", "message": "not found"}, status=404)

    chroma.add("docs", numbered({"file": "a"}))
    gateway.rule = answer_as_another_database
    (result,) = await delete(gateway.store, of(file="a"))
    assert isinstance(result, Reason) or (result, chroma.ids("docs")) == (Removed(1), set())
