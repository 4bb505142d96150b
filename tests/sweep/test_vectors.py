"""`sweep` on stores of vectors, and on stores of files with names of their own."""

import asyncio
import json

import pytest

from reconciler.engine import policy
from reconciler.sandbox.postgres import free_port
from reconciler.sweep import spellings
from tests.support.bucket import Bucket
from tests.support.process import until

TABLES = """
CREATE TABLE file (id text PRIMARY KEY, gone bool); CREATE TABLE draft (id text);
CREATE TABLE note (id int PRIMARY KEY); CREATE TABLE link (kb text, file text)"""
MODEL = """
[tables.file]
deleted_when = { gone = true }
vectors = [{ store = "rag", collection = "file-{id}", drop = true, sweep = true }]
[tables.draft]
vectors = [
  { store = "rag", collection = "file-{id}", where = { page = "{id}" }, optional = true },
  { store = "rag", collection = "file-titles", where = { title = "{id}" }, optional = true },
  { store = "rag", collection = "kb1", where = { file_id = "{id}" }, optional = true },
]
[tables.link]
vectors = [{ store = "rag", collection = "{kb}", where = { file_id = "{file}" }, sweep = true }]
[tables.note]
vectors = [{ store = "rag", collection = "notes", id = "{id}", sweep = true }]
"""
ANY_AGE = ("--older-than", "0s")


@pytest.fixture
def tables(postgresql):
    return postgresql


@pytest.fixture(params=["chroma", "qdrant", "postgresql"])
def store(request):
    return request.getfixturevalue(request.param)


async def install(app, store, model=MODEL, tables=TABLES):
    app.settings |= {"store_rag_url": store.url, "local_root": None}
    await app.install(model, tables)
    done = await app.cli("adopt-volume", "--empty")
    assert done.code == 0, done.err


def files(*names):
    return {number: {"file_id": name} for number, name in enumerate(names, 1)}


async def listed(app, file, **settings):
    """Writes the list. Returns its entries in short, and the report."""
    done = await app.cli("sweep", "--list", "--json", *ANY_AGE, **settings)
    assert done.err.startswith("{"), done.err
    file.write_text(done.out)
    lines = map(json.loads, done.out.splitlines())
    entries = {
        (each["collection"], *each["where"].values(), *filter(None, [each["id"]]), each["records"]) for each in lines
    }
    return entries, json.loads(done.err)


def spared(report):
    return {each["reason"]: each["entries"] for each in report["details"]["spared_vectors"]}


@pytest.mark.slow
async def test_only_listed_vectors_that_nothing_renders_go(application, store, tmp_path):
    app, file = application, tmp_path / "list"
    await install(app, store)
    await app.app.execute(
        """INSERT INTO file VALUES ('live', false), ('Case', false), ('soft', true), ('held', false);
           INSERT INTO draft VALUES ('drafted'); INSERT INTO link VALUES ('kb1', 'live'); INSERT INTO note VALUES (1);
           DELETE FROM file WHERE id = 'held'"""
    )
    for name in ("live", "case", "soft", "held", "drafted", "titles", "leak", "struck", "late"):
        store.add(f"file-{name}", files(name))
    store.add("kb1", files("live", "drafted", "leak", "leak", "grows", "late"))
    store.add("strangers", files("leak"))
    store.add("notes", files("", "", ""))

    entries, report = await listed(app, file)
    collections = {(f"file-{name}", 1) for name in ("soft", "leak", "struck", "late")}
    records = {("kb1", "leak", 2), ("kb1", "grows", 1), ("kb1", "late", 1), ("notes", "2", 1), ("notes", "3", 1)}
    assert entries == collections | records
    assert (report["ok"], report["ownerless_collections"], report["ownerless_records"]) == (False, 4, 6)
    assert spared(report) == {"spelled_like_live_value": 1, "unknown_collection": 5}

    lines = [line for line in file.read_text().splitlines() if "struck" not in line]
    file.write_text("\n".join([*lines, *(line.replace("leak", "live") for line in lines if "leak" in line)]))
    store.add("kb1", {7: {"file_id": "grows"}})
    await policy.set_policy(app.db, {"grace_seconds": 86_400, "derived_seconds": 0})
    queued = (await app.cli("sweep", "--delete", file, "--json")).json
    assert (queued["entries"], queued["vector_entries"]) == (10, 7)
    await app.pass_time("1 hour")
    assert "file-leak" in store.collections() and len(store.ids("kb1")) == 7

    await app.app.execute("INSERT INTO file VALUES ('late'); INSERT INTO link VALUES ('kb1', 'late')")
    await app.pass_time("1 day")
    assert await app.states() == []
    stay = {f"file-{name}" for name in ("live", "case", "drafted", "titles", "struck", "late")}
    assert store.collections() == stay | {"kb1", "strangers", "notes"}
    assert (store.ids("kb1"), store.ids("notes"), store.ids("strangers")) == (set("12567"), {"1"}, {"1"})
    assert "Collections without an owner: 1\n  1 under tables.file.vectors[0], rag\n" in (await app.cli("sweep")).out


@pytest.mark.slow
async def test_a_sweep_of_vectors_refuses_what_it_cannot_vouch_for(application, tables, tmp_path):
    app, file = application, tmp_path / "list"
    await install(app, tables)
    tables.add("file-leak", files("leak"))
    assert (await listed(app, file))[0] == {("file-leak", 1)}
    good = file.read_text()

    async def refused(code, words, *, also_listing=False, **settings):
        for arguments in (("--delete", file), *[("--list",)] * also_listing):
            done = await app.cli("sweep", *arguments, **settings)
            assert (done.code, done.out) == (code, "") and words in done.err, done.err
        assert not await app.count("knowledge_lifecycle.cleanup_events", "cause = 'sweep'")

    tables.db.execute("CREATE SCHEMA empty")
    for url, reason in {
        f"{tables.url}?schema=empty": "store_not_trusted",
        f"postgresql://u@127.0.0.1:{free_port()}/d": "store_unavailable",
        None: "store_not_configured",
    }.items():
        await refused(1, reason, also_listing=True, store_rag_url=url)
    for old, new in (('"rag"', '"other"'), ('"kind": "collection"', '"kind": "records"'), ("file.", "draft.")):
        file.write_text(good.replace(old, new))
        await refused(2, "fits no `sweep` rule")
    file.write_text(good)
    await app.app.execute("INSERT INTO file VALUES ('elsewhere')")
    await refused(1, "tables.file.vectors[0] finds the vectors of none of its rows")
    tables.drop("file-leak")
    entries, report = await listed(app, file)
    assert (entries, report["ok"]) == (set(), False)


@pytest.mark.slow
async def test_vectors_whose_row_is_not_committed_yet_are_not_listed(application, tables, tmp_path):
    app = application
    await install(app, tables)
    await app.app.execute("BEGIN; INSERT INTO file VALUES ('new')")
    tables.add("file-new", files("new"))
    entries, report = await listed(app, tmp_path / "list", database_timeout_seconds=1)
    assert (entries, spared(report)["open_transaction"]) == (set(), 1)

    sweeping = asyncio.ensure_future(listed(app, tmp_path / "list"))
    await until(
        lambda: app.count("pg_stat_activity", "query ~ 'virtual[t]ransaction' AND datname = current_database()")
    )
    await app.app.execute("COMMIT")
    entries, report = await sweeping
    assert (entries, spared(report)) == (set(), {})


@pytest.mark.slow
async def test_what_another_delete_names_or_no_item_can_hold_is_counted_as_spared(application, tables, tmp_path):
    await install(application, tables)
    await application.app.execute("INSERT INTO draft VALUES ('old'); DELETE FROM draft")
    tables.add("file-old", {1: {}})
    tables.add("kb1", files("x" * 9000))
    await application.app.execute("INSERT INTO link VALUES ('kb1', NULL)")
    entries, report = await listed(application, tmp_path / "list")
    assert (entries, spared(report)) == (set(), {"pending_delete": 1, "unreachable": 1})


@pytest.mark.slow
async def test_a_gap_closes_only_once_its_vectors_were_swept(application, tables, tmp_path):
    app = application
    await install(app, tables)
    await app.app.execute("INSERT INTO file VALUES ('lost')")
    tables.add("file-lost", {1: {}})
    for table in ("file", "draft"):
        await app.db.execute(f"ALTER TABLE {table} DISABLE TRIGGER USER; DELETE FROM {table}")
    await app.install(None)

    async def gaps():
        _, report = await listed(app, tmp_path / "list")
        return {gap["table"]: gap["reason"] or gap["state"] for gap in report["gaps"]}

    assert await gaps() == {"public.file": "findings", "public.draft": "not_covered"}
    assert (await app.cli("sweep", "--delete", tmp_path / "list")).code == 0
    assert (await gaps())["public.file"] == "still_queued"
    await app.clean()
    assert await gaps() == {"public.file": "closed", "public.draft": "not_covered"}


@pytest.mark.slow
async def test_tables_whose_names_were_cut_and_lowered_are_swept(application, tables, tmp_path):
    app, name = application, "embedding_Vector_index_{}_Node"
    live, late, leak = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "abc")
    rule = f'{{ store = "rag", collection = "{name.format("{id|replace:-:_}")}", drop = true, sweep = true }}'
    await install(app, tables, f"[tables.dataset]\nvectors = [{rule}]", "CREATE TABLE dataset (id uuid PRIMARY KEY)")
    names = [name.format(each.replace("-", "_")) for each in (live, late, leak, "other")]
    for each in names:
        tables.db.execute(f"CREATE TABLE {each} (v vector(2))")
    await app.app.execute("INSERT INTO dataset VALUES ($1)", live)
    assert (await listed(app, tmp_path / "list"))[0] == {(names[1], 0), (names[2], 0)}
    assert (await app.cli("sweep", "--delete", tmp_path / "list")).code == 0
    await app.app.execute("INSERT INTO dataset VALUES ($1)", late)
    await app.clean()
    assert tables.collections() == {each.lower()[:63] for each in names if each != names[2]}


def test_a_value_is_compared_in_every_form_that_a_store_can_give_it():
    uuid = "3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c"
    assert spellings.exact([uuid]) == spellings.exact([uuid.upper().replace("-", "")])
    for live, found in ((["t", "07.50"], ["t", "7.5"]), (["t", "10.0"], ["t", "10"]), (["T" * 70], ["t" * 63])):
        assert spellings.loose(found) in spellings.stored(live) and spellings.exact(found) != spellings.exact(live)
    assert spellings.loose(["t", "10"]) not in spellings.stored(["t", "1"]) | spellings.stored(["t", "100"])


@pytest.mark.slow
async def test_named_stores_of_files_are_swept_each_for_itself(application, s3, tmp_path):
    app, bucket, media = application, Bucket(s3), tmp_path / "media"
    app.settings |= {
        "store_media_url": f"file://{media}",
        "store_cold_url": f"s3://{bucket.name}/old/?endpoint={bucket.endpoint}",
    }
    rules = ", ".join(f'{{ at = "{{{name}}}", store = "{name}" }}' for name in ("local", "media", "cold"))
    await app.install(f"[tables.doc]\nfiles = [{rules}]", "CREATE TABLE doc (local text, media text, cold text)")
    await app.app.execute("INSERT INTO doc VALUES ('a', 'b', 'old/c')")
    app.put("a", "b", "../media/a", "../media/b")
    bucket.put("old/a", "old/c", "outside")
    done = await app.cli("sweep", "--list", *ANY_AGE)
    orphans = {f"{app.root}/b", f"{media}/a", f"s3://{bucket.name}/old/a"}
    assert {json.loads(line)["locator"] for line in done.out.splitlines()} == orphans
    (tmp_path / "list").write_text(done.out)
    assert (await app.cli("sweep", "--delete", tmp_path / "list", *ANY_AGE)).code == 0
    await app.clean()
    assert (app.files(), [each.name for each in media.glob("[!.]*")], bucket.keys()) == (
        {"a"},
        ["b"],
        {"old/c", "outside"},
    )
