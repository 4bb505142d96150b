"""A `vectors` rule on a PostgreSQL store, where a collection could be anyone's table."""

import pytest

from tests.support.rag import against, chunks
from tests.support.vector_tables import VectorTables

LONG = "_of_a_dataset_with_a_name_that_postgresql_cuts_after_63_bytes"
MODEL = f"""
[tables.dataset]
vectors = [{{ store = "rag", collection = "Index_{{id}}{LONG}", drop = true }}]
[tables.doc]
vectors = [
  {{ store = "rag", collection = "v_shared", where = {{ metadata.file_id = "{{id}}" }} }},
  {{ store = "rag", collection = "v_{{id}}", drop = true }},
]
[tables.v_notes]
tenant = "id"
"""
REFUSED = ("dead_lettered", "collection_name_refused")


@pytest.mark.slow
async def test_a_drop_takes_only_the_rows_own_table(application, request):
    app, tables = application, VectorTables(application.dsn)
    request.addfinalizer(tables.close)
    app.settings["store_rag_url"] = app.dsn
    await app.install(
        MODEL,
        """CREATE TABLE dataset (id text PRIMARY KEY); CREATE TABLE doc (id text PRIMARY KEY);
           CREATE TABLE v_notes (id text PRIMARY KEY, embedding vector(2))""",
    )
    await app.app.execute(
        "INSERT INTO dataset VALUES ('x'); INSERT INTO doc VALUES ('a'), ('b'), ('notes'), ('shared')"
    )
    for name in (f"index_x{LONG}", "v_a", "v_b", "v_shared"):
        tables.add(name, chunks("a", "b"))
    for key in ("a", "notes", "shared"):
        await app.app.execute("DELETE FROM doc WHERE id = $1", key)
    await app.app.execute("DELETE FROM dataset")
    await app.drain()
    assert tables.collections() == {"dataset", "doc", "v_notes", "v_b", "v_shared"}
    assert tables.records("v_shared") == chunks("b") and await app.states() == [REFUSED] * 2
    assert await app.totals() == {"vectors_deleted": 10, "collections_dropped": 2}
    assert await against(app, "doc", "a") == await against(app, "dataset", "x") == set()

    bare = '[tables.doc]\nvectors = [{ store = "rag", collection = "{id}", drop = true }]'
    (file := app.root.parent / "model.toml").write_text(bare)
    refused = await app.cli("migrate", "--model", file)
    assert refused.code == 2 and "needs fixed text" in refused.err
    # A `migrate` that does not know the store cannot tell.
    await app.install(bare)
    await app.app.execute("INSERT INTO doc VALUES ('v_b'); DELETE FROM doc WHERE id = 'v_b'")
    await app.drain()
    assert "v_b" in tables.collections() and await app.states() == [REFUSED] * 3


@pytest.mark.slow
async def test_a_live_row_loses_nothing_to_a_cascade_or_to_another_spelling_of_its_uuid(application, request):
    app, tables = application, VectorTables(application.dsn)
    request.addfinalizer(tables.close)
    app.settings["store_rag_url"] = app.dsn
    tables.db.execute(
        """CREATE TABLE point (id uuid PRIMARY KEY, embedding vector(1));
           CREATE TABLE chunk (id int PRIMARY KEY, embedding vector(1));
           CREATE TABLE quote (id int PRIMARY KEY REFERENCES chunk ON DELETE CASCADE); GRANT ALL ON quote TO public;
           INSERT INTO point SELECT md5(n::text)::uuid FROM generate_series(1, 3) n;
           INSERT INTO chunk VALUES (1); INSERT INTO quote VALUES (1)"""
    )
    await app.install(
        """[tables.doc]
           vectors = [{ store = "rag", collection = "point", id = "{point}" }]
           [tables.page]
           vectors = [{ store = "rag", collection = "chunk", id = "{id}" }]
           [tables.note]
           tenant = "id" """,
        """CREATE TABLE doc (id int PRIMARY KEY, point text); CREATE TABLE page (id int PRIMARY KEY);
           CREATE TABLE note (id int PRIMARY KEY REFERENCES quote ON DELETE CASCADE)""",
    )
    await app.app.execute(
        """INSERT INTO page VALUES (1); INSERT INTO note VALUES (1);
           INSERT INTO doc VALUES (1, md5('1')), (2, md5('2')::uuid), (3, md5('3')),
               (4, md5('1')::uuid), (5, upper(md5('2')))"""
    )
    explained = await app.cli("model", "explain", "--table", "doc", "--key", "1")
    await app.app.execute("DELETE FROM page; DELETE FROM doc WHERE id < 4")
    await app.drain()
    assert (await app.count("point"), await app.count("note"), await app.states()) == (2, 1, [REFUSED])
    assert "doc 4 still owns it" in explained.out

    await app.app.execute("DELETE FROM doc")
    await app.drain()
    assert await app.count("point") == 0 and await against(app, "doc", 1) == set()
