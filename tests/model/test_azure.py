"""A model whose files are in Azure Blob Storage."""

import json
import tomllib
import uuid

import pytest

from tests.support.azurite import ACCOUNT
from tests.support.proofs import row_reasons

pytestmark = pytest.mark.slow

TABLES = "CREATE TABLE doc (id int PRIMARY KEY, path text); CREATE TABLE run (id int PRIMARY KEY, uri text)"
MODEL = """
[tables.doc]
files = [{ at = "{path}", store = "blobs" }]
[tables.run]
files = [{ under = "{uri}/", store = "blobs" }]
"""


async def add(app, table, *values):
    await app.app.executemany(f"INSERT INTO {table} VALUES ($1, $2)", list(enumerate(values, 1)))


async def test_blobs_and_folders_go_with_their_rows_and_are_swept_and_proved(application, container, tmp_path):
    app = application
    app.settings["local_root"] = None
    await container.join(app, trusted=False)
    await app.install(MODEL, TABLES)
    web = f"https://{ACCOUNT}.blob.core.windows.net/{container.name}/uploads"
    wasbs = f"wasbs://{container.name}@{ACCOUNT}.blob.core.windows.net/uploads"
    abfss = f"abfss://{container.name}@{ACCOUNT}.dfs.core.windows.net/uploads"
    gone = {"uploads/a.pdf", "uploads/b c.pdf", "uploads/r/1/a", "uploads/r/1/deep/b", "uploads/r/2/a"}
    named = {"uploads/shared é.pdf", "uploads/r/2/named", "uploads/r/3/a"}
    orphans = {"uploads/r/1", "uploads/r/10/a"}
    container.put(*gone, *named, *orphans, "elsewhere/a.pdf")
    container.put_directories("uploads/r/1/deep")
    sas = container.sas("r")
    documents = ["uploads/a.pdf", f"{web}/b%20c.pdf?{sas}", "uploads/shared é.pdf"]
    await add(app, "doc", *documents, f"{web}/shared%20%C3%A9.pdf?{sas}", "uploads/r/2/named")
    await add(app, "run", f"{wasbs}/r/1", f"{abfss}/r/2", f"{wasbs}/r/3")
    await app.app.execute("DELETE FROM doc WHERE id <= 3; DELETE FROM run WHERE id <= 2")
    await app.clean()
    assert container.names() == named | orphans | {"elsewhere/a.pdf"}
    assert (await app.totals())["objects_deleted"] == len(gone)
    assert list(map(bool, await row_reasons(app, "doc", 1, 2, 3))) == [False, False, True]
    assert list(map(bool, await row_reasons(app, "run", 1, 2))) == [False, True]
    assert (await app.cli("proof", "--table", "run", "--key", "1")).code == 0

    found = await app.cli("sweep", "--list", "--older-than", "0s")
    assert {
        "uploads" + json.loads(line)["locator"].partition("/uploads")[2] for line in found.out.splitlines()
    } == orphans
    (tmp_path / "list").write_text(found.out)
    done = await app.cli("sweep", "--delete", tmp_path / "list", "--older-than", "0s")
    assert done.code == 0, done.err
    await app.clean()
    assert container.names() == named | {"elsewhere/a.pdf"}
    examined = await app.cli("doctor")
    assert examined.code == 0 and "The container is trusted" in examined.out, examined.out
    assert len(list(container.client.list_blob_names(name_starts_with="uploads/.reconciler-owner-"))) == 1


async def test_nothing_counts_as_gone_in_a_container_that_is_not_trusted(application, container):
    app = application
    await container.join(app, trusted=False)
    await app.install(MODEL, TABLES)
    for table in ("doc", "run"):
        await add(app, table, "uploads/absent")
        await app.app.execute(f"DELETE FROM {table}")
        await app.drain()
    assert await app.states() == [("retry_scheduled", "store_not_trusted")] * 2
    adopted = await app.cli("adopt-volume", "--store", "blobs", "--empty")
    assert adopted.code == 0, adopted.err
    await app.clean()


async def test_a_column_that_names_the_blob_of_a_url_is_evidence(application, container, tmp_path):
    app = application
    await container.join(app, trusted=False)
    await app.app.execute(f"{TABLES}; CREATE TABLE history (id int PRIMARY KEY, name text)")
    container.put("uploads/a.pdf")
    await add(
        app, "doc", f"https://{ACCOUNT}.blob.core.windows.net/{container.name}/uploads/a.pdf?{container.sas('r')}"
    )
    await add(app, "history", "uploads/a.pdf")
    (tmp_path / "model.toml").write_text(MODEL)
    checked = await app.cli("model", "check", tmp_path / "model.toml")
    assert checked.code == 1 and "history.name -> doc" in checked.out and "sig=" not in checked.out


async def test_a_live_name_with_dots_that_azure_drops_keeps_its_blob(application, container):
    app = application
    await container.join(app, trusted=False)
    await app.install(MODEL, TABLES)
    web = f"https://{ACCOUNT}.blob.core.windows.net/{container.name}"
    live = {
        "uploads/a": "uploads/a.",
        "uploads/wait": "uploads/wait...",
        "uploads/more": "uploads/more" + "." * 40,
        "uploads/x/y/common": "uploads/x../y...../common......",
        "uploads/b": f"{web}/uploads/b%2E?{container.sas('r')}",
        "uploads/Inc/c": "uploads/Inc./c",
        "uploads/Inc/common": "uploads/Inc./common.",
        "uploads/Inc/Ltd/common": "uploads/Inc./Ltd./common",
        "uploads/so/common": "uploads/so.../common",
    }
    gone = ["uploads/d", "uploads/other/common"]
    container.put(*live, *gone, "uploads/r/a", "uploads/s/a", "uploads/t/a")
    crowd = [f"uploads/{n}/common" for n in range(20)]
    await add(app, "doc", *live, *gone, "uploads/r/a", *live.values(), *crowd, "uploads/t/a.")
    await add(app, "run", "uploads/s", "uploads/t", "uploads/r.", "uploads/s.")
    await app.app.execute(f"DELETE FROM doc WHERE id <= {len(live) + len(gone) + 1}; DELETE FROM run WHERE id <= 2")
    await app.clean()
    assert container.names() == {*live, "uploads/r/a", "uploads/s/a", "uploads/t/a"}


async def test_a_draft_takes_the_address_of_a_folder_whole(application, container):
    app = application
    app.settings["local_root"] = None
    await container.join(app, trusted=False)
    await app.app.execute(f"{TABLES}; CREATE TABLE job (id int PRIMARY KEY, uri text)")
    wasbs = f"wasbs://{container.name}@{ACCOUNT}.blob.core.windows.net"
    folders = {
        "run": [f"uploads/r/{n}" for n in range(1, 7)],
        "job": [f"uploads/{name}" for name in ("red", "green", "blue", "black", "white", "brown")],
        "doc": [f"uploads/0/{uuid.UUID(int=7**44 * n).hex}/artifacts" for n in range(1, 7)],
    }
    for table, each in folders.items():
        container.put(*(f"{folder}/{name}" for folder in each for name in ("model.pkl", "deep/notes.txt")))
        await add(app, table, *(f"{wasbs}/{folder}" for folder in each))
    done = await app.cli("model", "draft")
    assert done.code == 0 and "after:" not in done.out, done.out
    tables = tomllib.loads(done.out)["tables"]
    assert tables["run"]["files"] == tables["job"]["files"] == [{"under": "{uri}/"}]
    assert tables["doc"]["files"] == [{"under": "{path}/"}]
