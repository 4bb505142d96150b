import pytest

from reconciler.errors import UsageError
from reconciler.reasons import Reason
from reconciler.stores.calls import always
from reconciler.stores.chroma import server
from reconciler.stores.records import Record, Removed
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


@pytest.mark.slow
@pytest.mark.parametrize("with_lists", [False, True])
async def test_no_request_has_a_large_collection_search_its_lists_for_many_values(
    chroma, store, monkeypatch, with_lists
):
    monkeypatch.setattr(server, "_CHEAP_COMPARISONS", 100)
    monkeypatch.setattr(server, "_MOST_COMPARISONS", 400)
    holds, asked = server._holds, []
    monkeypatch.setattr(server, "_holds", lambda key, texts: asked.append(len(texts)) or holds(key, texts))
    chroma.add("docs", numbered(*({"file": [f"f{n}"] if with_lists and n % 2 else f"f{n}"} for n in range(40))))
    assert await delete(store, *(of(file=f"f{n}") for n in range(35))) == [Removed(1)] * 35
    assert (len(chroma.ids("docs")), max(asked, default=0)) == (5, 10 if with_lists else 0)


@pytest.mark.slow
@pytest.mark.parametrize(("listing", "is_missed"), [(2, False), (37, False), (20, True)])
async def test_a_list_at_either_end_of_a_large_collection_is_seen_and_a_proof_sees_any(
    chroma, store, monkeypatch, listing, is_missed
):
    monkeypatch.setattr(server, "_CHEAP_COMPARISONS", 100)
    monkeypatch.setattr(server, "_SAMPLE", 5)
    chroma.add("docs", numbered(*({"file": [f"f{n}"] if n == listing else f"f{n}"} for n in range(40))))
    await delete(store, *(of(file=f"f{n}") for n in range(1, 39)))
    assert len(chroma.ids("docs")) == 2 + is_missed
    its_own = of(file=f"f{listing}")
    assert await store.records.count([its_own], always) == {its_own: is_missed}
