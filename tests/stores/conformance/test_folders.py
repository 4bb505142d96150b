"""What `Folders` in `reconciler/stores/store.py` promises of every kind of store."""

import time

import pytest

from reconciler.stores.calls import NotPermitted, Outage, always
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.store import Outcome
from tests.support.servers import ON_SEAWEEDFS
from tests.support.stores import stores_of


async def test_a_prefix_is_listed_by_the_page_while_it_is_removed_and_a_folder_goes_once_empty(world, store):
    inside = {"1/a b%20+", "1/in/보고서?#", "1/in/er/c", "1/stays/d", *(f"1/{n}.bin" for n in range(7))}
    outside = {"10/a", "1_a", "1_b/c"}
    inside |= {"1/.reconciler-volume", "1/.reconciler-volume.pdf", "1/.reconciler-mounts/a", "1/.reconciler-owner-a"}
    store.put("1/", "1/in/", "1/empty/", "1/stays/")
    store.put(*inside | outside)
    async with stores_of(world) as stores:
        opened = stores[store.name]

        def prefix(text):
            return stores.parser.parse(Declared(opened.address.spell(store.folder + text), "", True))

        async def pages(text):
            cursor = None
            while True:
                page = await opened.folders.page(prefix(text), cursor, 3, always)
                assert len(page.entries) <= 6 and not page.obstacle and all(each.age < 120 for each in page.entries)
                yield [each.path.removeprefix(store.folder) for each in page.entries]
                if (cursor := page.cursor) is None:
                    return

        assert {name async for page in pages("1_") for name in page} - {"1_b/"} == {"1_a", "1_b/c"}
        assert [await opened.has(prefix(text), always) for text in ("1/", "1/empty/", "2/")] == [True, False, False]
        with pytest.raises(NotPermitted):
            await opened.folders.remove(
                [Locator(store.name, f"{store.folder}1_a")], lambda: False, {}, time.monotonic()
            )

        listed, results = [], {}
        async for page in pages("1/"):
            listed += page
            entries = [Locator(store.name, store.folder + name) for name in page if name != "1/stays/d"]
            await opened.folders.remove(entries, always, results, time.monotonic())
        assert sorted(name for name in listed if name[-1] != "/") == sorted(inside)
        folders = [(n, name) for n, name in enumerate(listed) if name[-1] == "/"]
        assert not [name for n, name in folders for later in listed[n + 1 :] if later.startswith(name)]
        # SeaweedFS keeps an emptied folder for a while, and cannot delete the key of the one above it meanwhile.
        lingering = {"1/in/"} if ON_SEAWEEDFS else set()
        failed = {each.path.removeprefix(store.folder) for each in results if results[each] is not Outcome.DELETED}
        assert results and failed <= lingering
        left = {name async for page in pages("1/") for name in page}
        assert left - lingering == {"1/", "1/stays/", "1/stays/d"}
    assert store.names() - {"1/", "1/stays/"} - lingering == outside | {"1/stays/d"}


async def test_a_store_that_is_away_has_no_empty_prefix(world, store):
    async with stores_of(world, **store.away) as stores:
        with pytest.raises(Outage):
            await stores[store.name].folders.page(Locator(store.name, f"{store.folder}1/"), None, 3, always)
