"""What every store of vectors must do."""

import re
from importlib.util import find_spec

import pytest

from reconciler.reasons import Reason
from reconciler.sandbox.postgres import free_port
from reconciler.stores.calls import NotPermitted, Outage, always
from reconciler.stores.records import Record, Removed, Selection
from reconciler.stores.schemes import SCHEMES
from tests.stores.records.kinds import KINDS
from tests.stores.records.rig import count, delete, ids, listed, numbered, of, opened


def test_every_kind_of_vectors_is_in_the_suite():
    kinds = {scheme.kind for scheme in SCHEMES.values() if scheme.has_vectors}
    assert {kind for kind in kinds if find_spec(f"reconciler.stores.{kind}")} == {kind.id for kind in KINDS}


async def test_exactly_the_selected_records_go(outside, store):
    for collection in ("docs", "other"):
        outside.add(
            collection, numbered(*({"file": file} for file in ["a", "a", "A", "a ", "ab", "b", "'\"%_\\", "c"]))
        )
    chosen = [of(file="a"), of(file="'\"%_\\"), of(file="%"), of(id="6"), of(id="8", file="b"), of("absent", file="a")]
    assert await count(store, *chosen) == [2, 1, 0, 1, 0, 0]
    assert await delete(store, *chosen) == [Removed(n) for n in (2, 1, 0, 1, 0, 0)]
    assert await delete(store, *chosen) == [Removed(0)] * 6
    assert (outside.ids("docs"), len(outside.ids("other"))) == (ids(3, 4, 5, 8), 8)
    assert outside.collections() == {"docs", "other"}


async def test_an_empty_selection_removes_nothing(outside, store):
    outside.add("docs", numbered({"file": "a"}, {"file": "b"}))
    for keys, values in [((), ()), (("file",), ()), (("file",), ("",))]:
        with pytest.raises(ValueError, match="needs a value"):
            Selection("docs", keys, values)
    results = [await delete(store, *chosen) for chosen in ([], [of(file="c")], [of(id="no id")], [of(id="9")])]
    assert outside.ids("docs") == ids(1, 2)
    assert results == [[], *[[Removed(0)]] * 3]


async def test_pairs_do_not_match_their_cross_product(outside, store):
    outside.add("docs", numbered(*({"kb": kb, "file": file} for kb in "xyz" for file in "abc")))
    results = await delete(store, *(of(kb=kb, file=file) for kb, file in ("xa", "xb", "yc", "za")))
    assert outside.ids("docs") == ids(3, 4, 5, 8, 9)
    assert results == [Removed(1)] * 4


async def test_a_record_that_two_selections_find_is_counted_once(outside, store):
    outside.add("docs", numbered({"kb": "x", "file": "a"}))
    assert sorted(await delete(store, of(kb="x"), of(file="a"), of(id="1"))) == [Removed(0), Removed(0), Removed(1)]


async def test_only_a_canonical_integer_also_matches_its_number(kind, outside, store):
    largest = 2**63 - 1
    outside.add("texts", numbered(*({"n": text} for text in ("7", "007", "7.0", "8", str(2**70), str(2**70 + 1)))))
    outside.add("docs", numbered(*({"n": n} for n in (7, 8, 0, -5, largest, largest - 1))))
    odd = [of(n=text) for text in ("008", "+8", " 8", "8.0", "8e0", "-0", "\u0668", "x", str(2**64 + 8), "9" * 5000)]
    results = await delete(store, of(n="7"), of(n="-5"), of(n=str(largest)), *odd)
    assert outside.ids("docs") == ids(2, 3, 6)
    assert results == [Removed(1)] * 3 + [Removed(0)] * len(odd)
    assert await delete(store, of("texts", n="7"), of("texts", n=str(2**70))) == [Removed(1)] * 2
    assert await delete(store, of("texts", id="02"), of("texts", id="-3"), of("texts", id="9" * 25)) == [Removed(0)] * 3
    assert outside.ids("texts") == ids(2, 3, 4, 6)
    if kind.mixes_types:
        # Chroma takes that float for either of the large numbers.
        outside.add("mixed", numbered(*({"n": n} for n in (True, 1.5, float(2**53), 1, "1", 2**53 + 1))))
        results = await delete(store, of("mixed", n="1"), of("mixed", n=str(2**53 + 1)), of("mixed", n=str(2**53)))
        assert outside.ids("mixed") == ids(1, 2, 3)
        assert results == [Removed(2), Removed(1), Removed(0)]


async def test_a_drop_takes_one_collection_and_counts_it(outside, store):
    for collection in ("docs", "docs2"):
        outside.add(collection, numbered({"file": "a"}, {"file": "b"}))
    assert await store.records.size("docs", always) == 2
    assert await store.records.drop("docs", always) == Removed(2, collections=1)
    assert await store.records.drop("docs", always) == Removed(0)
    assert await store.records.size("docs", always) is None
    assert await listed(store.records.pages("docs", None)) == []
    assert outside.collections() == set(await listed(store.records.collections())) == {"docs2"}


async def test_a_collections_name_cannot_lead_anywhere_else(kind, outside, store):
    outside.add("docs", numbered({"file": "a"}))
    for name in kind.odd_names:
        assert await store.records.drop(name, always) == Removed(0)
        outside.add(name, numbered({"file": "a"}, {"file": "b"}))
        assert await delete(store, of(name, file="a")) == [Removed(1)]
        assert await store.records.drop(name, always) == Removed(1, collections=1)
    for name in ("", *kind.refused_names):
        results = [
            store.records.refusal(name),
            await store.records.drop(name, always),
            await store.records.size(name, always),
            *await count(store, of(name, file="a")),
            *await delete(store, of(name, file="a")),
        ]
        assert results == [Reason.COLLECTION_NAME_REFUSED] * 5, name
    assert (outside.collections(), outside.ids("docs")) == ({"docs"}, ids(1))


async def test_a_store_that_is_not_there_is_not_taken_for_an_empty_one(kind, outside):
    outside.add("docs", numbered({"file": "a"}))
    for url in [*kind.wrong_urls, re.sub(r":\d+(?=[/?]|$)", f":{free_port()}", outside.url)]:
        async with opened(url) as store:
            for call in (
                store.probe(),
                delete(store, of(file="a")),
                count(store, of(file="a")),
                store.records.size("docs", always),
                store.records.drop("docs", always),
                listed(store.records.collections()),
                listed(store.records.pages("docs", None)),
            ):
                with pytest.raises(Outage, match=Reason.STORE_UNAVAILABLE):
                    await call
            assert "problem" in [finding.level async for finding in store.admin.examine()]


async def test_nothing_is_removed_without_a_permit(outside, store):
    outside.add("docs", numbered({"file": "a"}))
    with pytest.raises(NotPermitted):
        await store.records.delete([of(file="a")], lambda: False, {})
    with pytest.raises(NotPermitted):
        await store.records.drop("docs", lambda: False)
    assert outside.ids("docs") == ids(1)


async def test_a_listing_has_the_fields_and_not_the_text(outside, store):
    outside.add("docs", numbered({"file": "a", "n": 7}))
    assert await listed(store.records.pages("docs", ["n"])) == [Record("1", {"n": "7"})]
    ((_, fields),) = await listed(store.records.pages("docs", None))
    assert fields.items() >= {"file": "a", "n": "7"}.items()
    assert not any("text of record" in value for value in fields.values())
    assert "problem" not in [finding.level async for finding in store.admin.examine()]


@pytest.mark.slow
async def test_paging_skips_no_record(outside, store):
    files = ["a", "b", "a", "kept", "a"] * 2000
    outside.add("docs", numbered(*({"file": file} for file in files)))
    records = await listed(store.records.pages("docs", ["file"]))
    assert sorted((int(record.id), record.fields["file"]) for record in records) == list(enumerate(files, 1))
    assert await count(store, of(file="a"), of(file="b")) == [6000, 2000]
    assert await delete(store, of(file="a"), of(file="b")) == [Removed(6000), Removed(2000)]
    assert outside.ids("docs") == ids(*range(4, 10_000, 5))


@pytest.mark.slow
async def test_a_batch_beyond_the_stores_limits_is_no_outage(outside, store):
    outside.add("docs", numbered({"kb": "1", "n": 1}, {"kb": "2", "n": 34_000}, {"kb": "2", "n": 0}))
    many = await delete(store, *(of(n=str(n)) for n in range(2, 34_001)))
    pairs = await delete(store, *(of(kb=str(n), n=str(n)) for n in range(1, 1101)))
    assert (many, pairs) == ([Removed(0)] * 33_998 + [Removed(1)], [Removed(1)] + [Removed(0)] * 1099)
    assert outside.ids("docs") == ids(3)


@pytest.mark.slow
async def test_a_record_that_lists_its_owners_is_seen_and_stays_only_for_another(kind, outside, store):
    values = (["a"], ["a", "a"], ["a", "b"], ["ab"], [7], "a", "b")
    key = kind.add_documents("docs", numbered(*({"file": value} for value in values))) + "file"
    a, seven = of(**{key: "a"}), of(**{key: "7"})
    assert await count(store, a, seven) == [4, 1]
    assert sum((await store.records.shares([a], always))[a].values()) == 1
    assert [each[:2] for each in await delete(store, a, seven)] == [(3, 1), (1, 0)]
    assert outside.ids("docs") == ids(3, 4, 7)
