"""Random trees, with live and deleted rows of both kinds of rule, against a plain oracle."""

import json
import random

import pytest

from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.stores.calls import always
from reconciler.stores.local.volume import Volume
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.stores import open_stores, parser_for
from reconciler.telemetry.metrics import Metrics

MODEL = """
[tables.thing]
files = [{ at = "{file}", store = "local" }, { under = "{folder}/", store = "local" },
         { under = "{stem}_", store = "local" }]
"""
TREES = 25
FOLDERS = ["1", "10", "1_", "1_0", "art", "é"]
FILES = ["1.a", "1_a", "10_a", "1_0_a", "_b", "art.a"]


def tree(dice, top):
    """Its files, and rows as (is live, column, value, the path or prefix that the row means)."""
    files = {"/".join([top, *dice.choices(FOLDERS, k=dice.randrange(4)), dice.choice(FILES)]) for _ in range(25)}
    cuts = sorted({path[: n + 1] for path in files for n, character in enumerate(path) if character in "/_"})
    rows = []
    for meant in dice.sample(sorted(files), 4) + dice.sample(cuts, 8):
        column = {"/": "folder", "_": "stem"}.get(meant[-1], "file")
        value = meant if column == "file" else meant[:-1]
        rows += [(live, column, value, meant) for live in dice.choice([[False], [False], [True], [True, False]])]
    return files, rows


def spelled(dice, root, column, value):
    ways = [value, f"{root}/{value}", f"./{value}", f"{root}//{value}"]
    if column != "file":
        ways.append(f"file://{root}/{value}")
    return dice.choice(ways) + dice.choice(["", "/"] if column == "folder" else [""])


def named(files, rows, live):
    return {
        path
        for path in files
        for is_live, column, _, meant in rows
        if is_live == live and (path == meant if column == "file" else path.startswith(meant))
    }


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.slow
async def test_exactly_what_only_deleted_rows_cover_goes(application, seed):
    app, dice = application, random.Random(seed)
    await app.install(MODEL, "CREATE TABLE thing (live boolean, file text, folder text, stem text)")
    trees = [tree(dice, f"t{n}") for n in range(TREES)]
    files, rows = set().union(*(each for each, _ in trees)), [row for _, each in trees for row in each]
    app.put(*files)
    for live, column, value, _ in rows:
        query = f"INSERT INTO thing (live, {column}) VALUES ($1, $2)"
        await app.app.execute(query, live, spelled(dice, app.root, column, value))
    keeps, owns = named(files, rows, True), named(files, rows, False)
    assert min(map(len, (keeps & owns, owns - keeps, files - owns - keeps))) > 30

    await app.app.execute("DELETE FROM thing WHERE NOT live")
    await app.clean()
    assert app.files() == files - (owns - keeps)
    assert (await app.totals())["objects_deleted"] == len(owns - keeps)

    listed = (await app.cli("sweep", "--list", "--older-than", "0s")).out.splitlines()
    assert {json.loads(line)["locator"] for line in listed} == {f"{app.root}/{path}" for path in files - owns - keeps}

    await app.app.execute("DELETE FROM thing")
    await app.clean()
    assert app.files() == files - owns - keeps


@pytest.mark.slow
def test_no_prefix_covers_a_stores_markers():
    parser = parser_for(Settings(store_x_url="s3://files/x/?endpoint=http://127.0.0.1:1"))
    for start in (".", ".reconciler-", "%2E", "%2Ereconciler-", ".reconciler%2Downer-", "%2ereconciler-owner-"):
        for text in (f"x/{start}", f"http://127.0.0.1:1/files/x/{start}"):
            placed = parser.parse(Declared(text, "x", True))
            assert isinstance(placed, Reason) or not any(each.startswith("x/.") for each in placed.readings), text


@pytest.mark.slow
async def test_a_folder_that_is_a_mount_point_keeps_only_its_marker(application, monkeypatch):
    """Mounting needs privileges, so the mount points are given."""
    app = application
    await app.install('[tables.run]\nfiles = [{ under = "{id}/", store = "local" }]', "CREATE TABLE run (id int)")
    app.put("1/a", "1/.reconciler-volume", "1/.reconciler-volume.pdf", "1/in/.reconciler-volume")
    monkeypatch.setattr(Volume, "mount_points", {"1"})
    async with open_stores(app.load(), Metrics(), None) as stores:
        page = await stores["local"].folders.page(Locator("local", "1/", is_prefix=True), None, 100, always)
    assert {each.path for each in page.entries} == {
        "1/a",
        "1/.reconciler-volume.pdf",
        "1/in/.reconciler-volume",
        "1/in/",
    }
