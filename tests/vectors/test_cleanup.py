"""From a delete to its proof, on a real Chroma server."""

import pytest

from reconciler.engine import policy
from tests.support.rag import MODEL, TABLES, against, chunks

DAY = "25 hours"
WAITS = ("retry_scheduled", "grace_period")


async def test_a_rows_vectors_go_and_no_others(app, chroma):
    await app.install(MODEL, TABLES)
    await app.app.execute(
        """INSERT INTO file VALUES ('a', 'a.pdf'), ('b', 'b.pdf'); INSERT INTO knowledge VALUES ('k'), ('l'), ('m');
           INSERT INTO link (knowledge_id, file_id) VALUES ('k', 'a'), ('k', 'b'), ('l', 'a'), ('l', 'b'), ('m', 'a');
           INSERT INTO memory VALUES ('1', 'ann'), ('2', 'ann'), ('3', 'bob')"""
    )
    app.put("a.pdf", "b.pdf")
    for name in ("file-a", "file-b", "kb-k", "kb-l", "kb-m"):
        chroma.add(name, chunks("a", "b"))
    chroma.add("kb-titles", {name: {"knowledge_id": name} for name in "klm"})
    chroma.add("memory-ann", {"1": {}, "2": {}, "3": {}})
    await app.app.execute(
        """DELETE FROM file WHERE id = 'a'; DELETE FROM knowledge WHERE id = 'm'; DELETE FROM memory WHERE id <> '2';
           DELETE FROM link WHERE (knowledge_id, file_id) IN (('k', 'a'), ('l', 'b'))"""
    )
    await app.clean(database_url=await app.login("worker"))
    assert chroma.collections() == {"file-b", "kb-k", "kb-l", "kb-titles", "memory-ann"} and app.files() == {"b.pdf"}
    assert (chroma.records("kb-k"), chroma.records("kb-l")) == (chunks("b"), chunks("a"))
    assert (chroma.ids("kb-titles"), chroma.ids("memory-ann")) == ({"k", "l"}, {"2", "3"})
    assert await app.totals() == {"objects_deleted": 1, "vectors_deleted": 14, "collections_dropped": 2}
    proof = await app.cli("proof", "--table", "file", "--key", "a", database_url=await app.login("operator"))
    assert proof.code == 0 and "can no longer be retrieved. It was asked again" in proof.out, proof


@pytest.mark.slow
async def test_what_a_live_row_renders_under_any_rule_stays_until_that_has_gone(app, chroma):
    await app.install(
        """[tables.doc]
           vectors = [{ store = "rag", collection = "c-{box}", where = { file_id = "{file}", kind = "{file}" } }]
           [tables.album]
           deleted_when = { gone = true }
           vectors = [
             { store = "rag", collection = "{name}", where = { kind = "x", file_id = "{files.*}" }, when.own = true },
           ]
           [tables.box]
           vectors = [{ store = "rag", collection = "c-{id}", drop = true }]
           [tables.shelf]
           vectors = [{ store = "rag", collection = "{path|basename}", drop = true }]""",
        """CREATE TABLE doc (id int PRIMARY KEY, box text, file text); CREATE TABLE box (id text PRIMARY KEY);
           CREATE TABLE album (id int PRIMARY KEY, name text, files text[], own boolean, gone boolean);
           CREATE TABLE shelf (id int PRIMARY KEY, path text)""",
    )
    await app.app.execute(
        """INSERT INTO doc VALUES (1, '1', 'x'), (2, '1', 'y'), (3, '1', 'y'), (4, '3', 'x');
           INSERT INTO album VALUES (1, 'c-1', '{x}', false, false), (2, 'c-1', '{y,z}', true, false);
           INSERT INTO box VALUES ('2'), ('3'); INSERT INTO shelf VALUES (1, 'a/c-2')"""
    )
    records = {file + kind: {"file_id": file, "kind": kind} for file in "xyz" for kind in "xy"}
    for name in ("c-1", "c-2", "c-3"):
        chroma.add(name, records)
    await app.app.execute("DELETE FROM doc WHERE id < 3; DELETE FROM box; UPDATE album SET gone = own")
    await app.clean()
    assert [chroma.ids(name) for name in ("c-1", "c-2", "c-3")] == [{"xx", "xy", "yy", "zy"}, *[set(records)] * 2]
    assert await app.totals() == {"vectors_deleted": 2, "still_owned": 4}
    assert await against(app, "doc", 1) == await against(app, "box", "3") == {"still_owned"}

    await app.app.execute("DELETE FROM doc; DELETE FROM album; DELETE FROM shelf")
    await app.clean()
    assert chroma.collections() == {"c-1"} and chroma.ids("c-1") == {"xy", "zy"}
    for table, key in (("doc", 1), ("doc", 2), ("box", "2"), ("box", "3")):
        assert await against(app, table, key) == set()
    assert await app.count("knowledge_lifecycle.remembered") == 0


@pytest.mark.slow
async def test_a_held_back_item_keeps_its_records_and_their_collection(app, chroma):
    await app.install(MODEL, TABLES.replace("REFERENCES knowledge ON DELETE CASCADE", ""))
    await app.app.execute(
        """INSERT INTO knowledge VALUES ('k', 'bob');
           INSERT INTO link VALUES (1, 'k', 'a', 'ann'), (2, 'l', 'a', 'ann'), (3, 'l', 'a', 'bob')"""
    )
    for name in ("kb-k", "kb-l"):
        chroma.add(name, chunks("a", "b"))
    assert (await app.cli("hold", "place", "--organization", "ann")).code == 0
    await app.app.execute("DELETE FROM link; DELETE FROM knowledge")
    await app.drain()
    assert chroma.records("kb-k") == chroma.records("kb-l") == chunks("a", "b")
    assert await app.states() == [("retry_scheduled", "on_hold")]
    assert (await app.cli("hold", "release", "--organization", "ann")).code == 0
    await app.clean()
    assert chroma.collections() == {"kb-l"} and chroma.records("kb-l") == chunks("b")
    assert (await app.cli("proof", "--organization", "bob")).code == 0


@pytest.mark.slow
async def test_a_name_from_a_row_drops_no_fixed_collection_and_holds_up_no_file(app, chroma):
    await app.install(MODEL, TABLES, at_once=False)
    await app.app.execute(
        "INSERT INTO knowledge VALUES ('titles'), ('k'); INSERT INTO file VALUES ('/../../x', 'x.pdf')"
    )
    app.put("x.pdf")
    chroma.add("kb-titles", {name: {"knowledge_id": name} for name in ("titles", "k")})
    await app.app.execute("DELETE FROM knowledge WHERE id = 'titles'; DELETE FROM file")
    await app.pass_time("6 minutes")
    assert await app.states() == [WAITS] * 2
    await app.pass_time(DAY)
    assert await app.states() == [("dead_lettered", "collection_name_refused")] * 2
    assert chroma.ids("kb-titles") == {"k"} and app.files() == set()

    dead = await app.cli("events", "list", "--status", "dead_lettered", "--ids")
    assert (await app.cli("redrive", "--event", "-", "--abandon-unreachable", stdin=dead.out)).code == 0
    await app.clean()
    assert chroma.ids("kb-titles") == {"k"} and (await app.totals())["objects_abandoned"] == 2
    assert await against(app, "knowledge", "titles") == {"abandoned"}


@pytest.mark.slow
async def test_vectors_go_after_the_short_period_and_again_after_the_long_one(app, chroma):
    async def came_back():
        return (await app.cli("status", "--json")).json["rows_without_derived_data"]

    model = f"""{MODEL}
        [tables.note]
        vectors = [{{ store = "rag", collection = "notes", id = "{{id}}", derived = false }}]"""
    await app.install(model, f"{TABLES}; CREATE TABLE note (id text PRIMARY KEY)", at_once=False)
    await app.app.execute(
        """INSERT INTO file VALUES ('a', 'a.pdf'), ('b', NULL), ('c', NULL); INSERT INTO note VALUES ('n');
           INSERT INTO knowledge VALUES ('k'); INSERT INTO link (knowledge_id, file_id) VALUES ('k', 'a')"""
    )
    app.put("a.pdf")
    for name in ("file-a", "file-b", "file-c", "kb-k"):
        chroma.add(name, chunks("a"))
    chroma.add("notes", {"n": {}})
    await app.app.execute("DELETE FROM file; DELETE FROM note; DELETE FROM knowledge; INSERT INTO file VALUES ('c')")
    await app.pass_time("4 minutes")
    assert len(chroma.collections()) == 5
    # The link went a little later than its collection's row.
    await app.db.execute("UPDATE knowledge_lifecycle.cleanup_events SET created_at = now() WHERE source ~ 'link'")
    await app.pass_time("2 minutes")
    assert chroma.collections() == {"file-c", "kb-k", "notes"} and app.files() == {"a.pdf"}
    await app.pass_time("4 minutes")
    assert chroma.collections() == {"file-c", "notes"} and chroma.ids("notes") == {"n"}

    await app.app.execute("INSERT INTO file VALUES ('b')")
    await app.drain()
    assert await came_back() == 1
    for name in ("file-a", "file-b"):
        chroma.add(name, chunks("late"))
    await app.pass_time(DAY)
    assert chroma.collections() == {"file-b", "file-c", "notes"} and not chroma.ids("notes") and not app.files()
    assert await came_back() == 0 and await app.states() == []
    assert await against(app, "file", "a") == set()


@pytest.mark.slow
async def test_a_chain_runs_its_vectors_again_until_it_finds_none(app, chroma):
    model = f'{MODEL}\n[tables.person]\nrows = [{{ table = "memory", where = {{ owner = "{{id}}" }} }}]'
    await app.install(model, f"{TABLES}; CREATE TABLE person (id text PRIMARY KEY)", at_once=False)
    await app.app.execute("INSERT INTO person VALUES ('ann'); INSERT INTO memory VALUES ('1', 'ann'), ('2', 'ann')")
    chroma.add("memory-ann", {"1": {}, "other": {}})
    await app.app.execute("DELETE FROM person")
    await app.pass_time(DAY)
    assert chroma.ids("memory-ann") == {"other"} and await against(app, "person", "ann") == set()
    chroma.add("memory-ann", {"2": {}})
    await app.pass_time(DAY)
    assert chroma.ids("memory-ann") == {"other"} and await app.count("knowledge_lifecycle.second_runs") == 1
    await app.pass_time(DAY)
    assert await app.count("knowledge_lifecycle.second_runs") == 0 and await app.states() == []


@pytest.mark.slow
async def test_an_absence_counts_only_in_a_trusted_store_and_under_a_rule_that_was_seen(app, chroma):
    await app.install(MODEL, TABLES)
    await app.app.execute("INSERT INTO file VALUES ('a'), ('b'); INSERT INTO memory VALUES ('1', 'ann'), ('2', 'ann')")
    chroma.add("memory-ann", {"of someone else": {}})
    await app.app.execute("DELETE FROM file WHERE id = 'a'; DELETE FROM memory WHERE id = '1'")
    await app.drain()
    assert await app.states() == [("retry_scheduled", "store_not_trusted")] * 2

    chroma.add("file-b", chunks("b"))
    await app.drain()
    await app.clean()
    assert (await against(app, "file", "a"), await against(app, "memory", "1")) == (set(), {"never_seen"})
    chroma.add("memory-ann", {"2": {}})
    await app.drain()
    assert await against(app, "memory", "1") == set()

    chroma.add("file-a", chunks("late"))
    assert await against(app, "file", "a") == {"vectors_found"}
    for url in (None, f"{chroma.url}-other", chroma.url.replace(chroma.database, "default_database")):
        assert await against(app, "file", "a", store_rag_url=url) == {"store_not_asked"}


@pytest.mark.slow
async def test_pending_work_follows_an_edit_and_a_new_name_of_the_store(app, chroma):
    async def migrate(model):
        (file := app.root.parent / "model.toml").write_text(f'min_age = "0s"\n{model}')
        done = await app.cli("migrate", "--model", file)
        assert done.code == 0 and "dropped" not in done.out + done.err, done

    await app.app.execute(TABLES)
    await migrate(MODEL.replace('{ file_id = "{file_id}" }', '{ fileid = "{file_id}" }'))
    await policy.set_policy(app.db, {"grace_seconds": 0})
    await app.app.execute(
        "INSERT INTO knowledge VALUES ('k'); INSERT INTO link VALUES (1, 'k', 'a'), (2, 'k', 'b'), (3, 'k', 'b')"
    )
    chroma.add("kb-k", chunks("a", "b", "c"))
    await app.app.execute("DELETE FROM link WHERE id < 3")
    await migrate(MODEL)
    await app.clean()
    assert chroma.records("kb-k") == chunks("b", "c") and await against(app, "link", 2) == {"still_owned"}

    await app.app.execute("DELETE FROM link")
    app.settings["store_docs_url"] = app.settings.pop("store_rag_url")
    await migrate(MODEL.replace('"rag"', '"docs"'))
    await app.clean()
    assert chroma.records("kb-k") == chunks("c")
    assert [await against(app, "link", key) for key in (1, 2, 3)] == [set()] * 3


@pytest.mark.slow
async def test_a_record_of_several_owners_goes_with_the_last_of_them(application, qdrant):
    app = application
    app.settings["store_rag_url"] = qdrant.url
    await app.install(
        '[tables.file]\ntenant = "id"\nvectors = [{ store = "rag", collection = "all", where = { m.file = "{id}" } }]',
        "CREATE TABLE file (id text PRIMARY KEY)",
    )
    await app.app.execute("INSERT INTO file SELECT chr(n) FROM generate_series(ascii('a'), ascii('h')) n")
    owners = ["a", ["a", "b"], ["c", "d"], ["e", "never a row"], ["f", "g"], ["h", 1.5], ["b", "c", "d"]]
    qdrant.add("all", {number: {"m": {"file": each}} for number, each in enumerate(owners)})
    assert (await app.cli("hold", "place", "--organization", "g")).code == 0
    await app.app.execute("DELETE FROM file WHERE id <> 'b'")
    await app.drain()
    assert qdrant.ids("all") == {"1", "3", "4", "5", "6"} and await against(app, "file", "a") == {"still_owned"}

    await app.app.execute("DELETE FROM file")
    assert (await app.cli("hold", "release", "--organization", "g")).code == 0
    await app.clean()
    assert qdrant.ids("all") == {"3", "5"} and (await app.totals())["vectors_deleted"] == 5
    assert [key for key in "abcdefgh" if await against(app, "file", key)] == ["e", "h"]
