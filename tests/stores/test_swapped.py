"""A store's name that suddenly leads to another store's address."""

import pytest

from reconciler.schema.migrate import migrate
from tests.stores.test_named import RULES, add_volume, insert, model, names, tables
from tests.support.process import until

pytestmark = pytest.mark.slow

WAITS = [("retry_scheduled", "store_swapped")]


async def install(app, **stores):
    said = []
    await migrate(app.load(), said.append, 'min_age = "0s"\n' + model(**stores) if stores else None)
    return "\n".join(said)


async def pending_in_a(app, known_to="migrate"):
    """Both volumes have `same`, and only that of `a` is to go."""
    a, b = add_volume(app, "a", "same", "live"), add_volume(app, "b", "same", "live")
    await app.install(model(ta="a", tb="b"), tables("ta", "tb"))
    await (install(app) if known_to == "migrate" else app.drain())
    await insert(app, "ta", "same", "live")
    await insert(app, "tb", "live")
    await app.app.execute("DELETE FROM ta WHERE path = 'same'")
    return a, b


def point(app, **roots):
    app.settings |= {f"store_{name}_url": f"file://{root}" for name, root in roots.items()}


@pytest.mark.parametrize("known_to", ["migrate", "daemon"])
async def test_swapped_urls_remove_nothing_until_the_model_swaps_the_names_too(application, known_to):
    app = application
    a, b = await pending_in_a(app, known_to)
    ids = await app.values(RULES)
    point(app, a=b, b=a)
    await app.drain()
    assert (names(a), names(b), await app.states()) == ({"same", "live"}, {"same", "live"}, WAITS)
    for unattended in ({}, {"ta": "a", "tb": "b"}):
        assert "store_swapped" in await install(app, **unattended)
        await app.drain()
        assert (names(b), await app.states(), await app.values(RULES)) == ({"same", "live"}, WAITS, ids)
    for command in ("doctor", "adopt-volume"):
        done = await app.cli(command)
        assert done.code == 1 and "store_swapped" in done.out + done.err, done

    assert "store_swapped" not in await install(app, ta="b", tb="a")
    await app.clean()
    assert (names(a), names(b), await app.values(RULES)) == ({"live"}, {"same", "live"}, ids)
    assert (await app.cli("doctor")).code == 0


async def test_a_store_may_move_but_takes_anothers_former_address_only_by_adoption(application):
    app = application
    a, b = await pending_in_a(app)
    c = add_volume(app, "c", "live", "moved")
    del app.settings["store_c_url"]
    point(app, a=b, b=c)
    await insert(app, "tb", "moved")
    await app.app.execute("DELETE FROM tb WHERE path = 'moved'")
    for _ in range(2):
        await install(app)
        await app.drain()
        assert (names(b), names(c), await app.states()) == ({"same", "live"}, {"live"}, WAITS)

    assert (await app.cli("adopt-volume", "--store", "a")).code == 0
    assert "store_swapped" not in await install(app)
    await app.clean()
    assert (names(a), names(b)) == ({"same", "live"}, {"live"})


async def test_work_goes_on_by_itself_once_the_urls_are_put_back(application):
    app = application
    a, b = await pending_in_a(app)
    point(app, a=b, b=a)
    await app.drain()
    await app.db.execute("UPDATE knowledge_lifecycle.cleanup_events SET next_retry_at = now() + '1 h'")
    point(app, a=a, b=b)
    app.start()
    await until(lambda: names(a) == {"live"})
    assert names(b) == {"same", "live"}
