"""What `reconciler/stores/store.py` promises of every kind of store."""

import pytest

from reconciler.errors import ReconcilerError
from reconciler.stores.calls import NotPermitted, Outage, always
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.markers import PREFIX, Changed
from reconciler.stores.store import Outcome
from tests.support.stores import stores_of


@pytest.fixture
async def opened(world, store):
    async with stores_of(world) as stores:
        yield stores[store.name]


def at(store, name):
    return Locator(store.name, store.folder + name)


async def test_a_listing_has_every_object_but_ours_and_each_leads_back_to_itself(store, opened):
    store.put("a b%20+.pdf", "보고서?#.pdf", f"{PREFIX}1")
    listed = [each async for page in opened.listing.pages() for each in page.objects]
    assert {each.path for each in listed} == {at(store, name).path for name in ("a b%20+.pdf", "보고서?#.pdf")}
    for each in listed:
        written = Declared(opened.address.spell(each.path), "")
        assert opened.address.parse(written) == Locator(store.name, each.path)
        assert each.path in opened.listing.reader()(written) and 0 <= each.age < 120


async def test_look_ups_tell_what_is_there_from_what_is_not(store, opened):
    store.put("a.pdf")
    both = present, _ = at(store, "a.pdf"), at(store, "b.pdf")
    assert [await opened.objects.exists(each, always) for each in both] == [True, False]
    assert [await opened.listing.look_up(each) for each in both] == [True, False]
    ages = await opened.objects.ages(both, always)
    assert ages.keys() == {present} and ages[present] < 120


async def test_nothing_is_deleted_without_a_permit(store, opened):
    store.put("a.pdf")
    found, results = at(store, "a.pdf"), {}
    with pytest.raises(NotPermitted):
        await opened.objects.delete([found], lambda: False, results)
    assert (results, store.names()) == ({}, {"a.pdf"})
    await opened.objects.delete([found], always, results)
    assert (results, store.names()) == ({found: Outcome.DELETED}, set())


async def test_a_marker_replaces_only_the_one_that_its_writer_has_read(opened):
    markers, name = opened.markers, f"{PREFIX}1"
    assert await markers.is_trusted() and await markers.is_writable()
    await markers.write(name, b"first", None)
    first = await markers.read(name)
    await markers.write(name, b"second", first)
    with pytest.raises(Changed):
        await markers.write(name, b"late", first)
    assert (await markers.read(name)).data == b"second"
    await markers.remove(name)
    assert await markers.read(name) is None


async def test_a_store_that_is_away_never_passes_for_an_empty_one(world, store):
    async with stores_of(world, **store.away) as stores:
        away, results = stores[store.name], {}
        with pytest.raises(Outage) as raised:
            await away.objects.delete([at(store, "a.pdf")], always, results)
        assert raised.value.reason in away.wait_reasons and not results
        with pytest.raises(Outage):
            await away.objects.probe()
        with pytest.raises(ReconcilerError):
            await away.admin.adopt()
        assert "problem" in [finding.level async for finding in away.admin.examine()]
