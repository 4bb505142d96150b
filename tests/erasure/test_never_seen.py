"""With a model, an absent object is not yet an erased one."""

import asyncio
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from reconciler.engine import proofs
from reconciler.schema.migrate import migrate
from reconciler.stores.local.address import MARKER
from tests.stores.conformance.kinds import KINDS
from tests.support.bucket import Bucket
from tests.support.iam import role
from tests.support.process import until
from tests.support.s3_proxy import error, s3_proxy

TABLES = "CREATE TABLE doc (id int PRIMARY KEY, path text, thumbnail text)"
IN_BUCKETS = ["s3", "s3 versioned"]
MISSPELLED = [("dead_lettered", "object_misspelled")]


@pytest.fixture
def app(application):
    return application


@pytest.fixture
async def bucket(app, s3):
    app.use_bucket(bucket := Bucket(s3))
    return bucket


@pytest.fixture
async def proxy(app, bucket):
    async with s3_proxy(bucket.endpoint) as proxy:
        app.use_bucket(bucket, proxy)
        yield proxy


@pytest.fixture(params=["file", "s3", pytest.param("s3 versioned", marks=pytest.mark.slow)])
def store(request, app):
    return KINDS[request.param](app, request.getfixturevalue)


def model(store, folder="uploads/", options="", min_age="0s"):
    rules = [f'{{ at = "{folder}{{{column}}}", store = "{store}"{options} }}' for column in ("path", "thumbnail")]
    return f'min_age = "{min_age}"\n[tables.doc]\nfiles = [{", ".join(rules)}]'


async def install(app, source):
    await app.install(source, TABLES)
    if "s3_bucket" in app.settings:
        await app.trust_bucket()


async def add(app, *paths, column="path"):
    for path in paths:
        await app.app.execute(f"INSERT INTO doc (id, {column}) VALUES (hashtext($1), $1)", path)


async def erase(app, *paths, column="path"):
    await add(app, *paths, column=column)
    await app.app.execute(f"DELETE FROM doc WHERE {column} = ANY ($1)", paths)


async def reasons(app, path):
    key = await app.db.fetchval("SELECT hashtext($1)::text", path)
    return set((await proofs.read(app.db, "row", "prove_row($1, $2)", "doc", key))["reasons"])


async def test_an_absent_object_is_erased_only_once_one_of_its_rule_has_been_seen(app, store):
    await install(app, model(store.name, store.folder))
    store.put("small")
    await erase(app, "a")
    await erase(app, "small", column="thumbnail")
    await app.clean()
    assert (await reasons(app, "a"), await reasons(app, "small")) == ({"never_seen"}, set())
    assert await app.totals() == {"objects_missing": 1, "objects_deleted": 1}

    store.put("b")
    await erase(app, "b")
    await app.clean()
    assert (await reasons(app, "a"), await app.count("knowledge_lifecycle.unseen_objects")) == (set(), 0)


@pytest.mark.slow
async def test_a_template_that_lacks_the_folder_gives_no_proof_even_once_it_is_corrected(app):
    await install(app, model("local", ""))
    app.put("uploads/a", "uploads/b")
    await add(app, "b")
    await erase(app, "a")
    await app.clean()
    await app.install(model("local"))
    await app.clean()
    done = await app.cli("proof", "--table", "doc", "--key", await app.db.fetchval("SELECT hashtext('a')"), "--json")
    assert (done.code, set(done.json["reasons"])) == (1, {"never_seen"})


@pytest.mark.parametrize("seen_by", ["migrate", "a single run", pytest.param("the daemon", marks=pytest.mark.slow)])
@pytest.mark.slow
async def test_a_live_object_vouches_for_those_that_the_application_deleted_itself(app, seen_by):
    await install(app, model("local"))
    await add(app, "live")
    file = app.file("uploads/live")
    if seen_by == "migrate":
        await migrate(app.load(), print)
        file.unlink()
    await erase(app, "a")
    if seen_by == "the daemon":
        app.start(database_url=await app.login("worker"))
    else:
        await app.clean()

    async def is_erased():
        return not await reasons(app, "a")

    await until(is_erased, 60 if seen_by == "the daemon" else 0)


async def test_what_was_seen_in_another_store_does_not_count(app, bucket):
    await install(app, '[tables.doc]\nfiles = [{ at = "{path}" }]')
    await erase(app, str(app.file()), absent := f"s3://{bucket.name}/uploads/a")
    await app.clean()
    assert await reasons(app, absent) == {"never_seen"}


@pytest.mark.parametrize("seen_before", [False, True])
async def test_what_was_seen_on_a_volume_says_nothing_of_its_empty_mount_point(app, seen_before):
    await install(app, model("local"))
    app.put("uploads/a", "uploads/live")
    await add(app, "live")
    if seen_before:
        await app.clean()
    volume = app.root.rename(app.root.with_name("volume"))
    app.root.mkdir()
    (app.root / MARKER).touch()
    await erase(app, "a")
    await app.clean()
    assert await reasons(app, "a") == {"never_seen"}

    app.root.rename(app.root.with_name("mount point"))
    volume.rename(app.root)
    await erase(app, "deleted by the application")
    await app.clean()
    assert (await reasons(app, "a"), await reasons(app, "deleted by the application")) == ({"never_seen"}, set())


async def test_what_was_seen_on_a_volume_before_its_adoption_counts(app):
    (app.root / MARKER).unlink()
    await install(app, model("local"))
    await add(app, "a")
    file = app.file("uploads/a")
    await migrate(app.load(), print)
    file.unlink()
    await app.app.execute("DELETE FROM doc")
    (app.root / MARKER).touch()
    await app.clean()
    assert await reasons(app, "a") == set()


async def test_an_object_counts_as_seen_although_its_cleanup_had_to_be_repeated(app):
    await install(app, model("local"))
    app.put("uploads/a")
    await erase(app, "a")
    repair = await app.add_trigger("knowledge_lifecycle.captured_items", "true")
    await app.drain()
    await app.db.execute(repair)
    await app.clean()
    assert (await reasons(app, "a"), await app.totals()) == (set(), {"objects_missing": 1})


async def test_an_optional_rule_needs_no_object_to_have_been_seen(app):
    await install(app, model("local"))
    await erase(app, "before")
    await app.clean()
    await app.install(model("local", options=", optional = true"))
    await erase(app, "after")
    await app.clean()
    assert (await reasons(app, "before"), await reasons(app, "after")) == (set(), set())


@pytest.mark.parametrize("store", IN_BUCKETS, indirect=True)
@pytest.mark.parametrize("path", ["folder", '["folder/a", "folder/b"]'])
@pytest.mark.slow
async def test_a_folder_or_a_list_of_keys_is_a_dead_letter(app, store, path):
    await install(app, model(store.name, store.folder))
    store.put("folder/a", "folder/b")
    await erase(app, path)
    await app.drain()
    assert (await app.states(), len(store.names())) == ([("dead_lettered", "object_not_a_file")], 2)


@pytest.mark.slow
async def test_the_documented_policy_tells_an_absent_key_from_a_folder(app, bucket):
    await install(app, model("s3", min_age="1h"))
    bucket.put("uploads/folder/a")
    await erase(app, "absent", "folder")
    await app.cli("run", "--once", **role(bucket, ("s3:DeleteObjectVersion", "s3:ListBucketVersions")))
    assert (await app.states(), await reasons(app, "absent")) == (
        [("dead_lettered", "object_not_a_file")],
        {"never_seen"},
    )


@pytest.mark.parametrize("lists", [True, False])
@pytest.mark.slow
async def test_a_refused_look_up_is_no_sight_of_the_object(app, bucket, proxy, lists):
    async def refuse(request):
        if request.operation == "head_object" or (not lists and "list-type" in request.query):
            return error(403, "AccessDenied")

    await install(app, model("s3"))
    await erase(app, "a")
    proxy.rule = refuse
    await app.clean()
    assert await reasons(app, "a") == {"never_seen" if lists else "unverified"}


@pytest.mark.parametrize("path", ["a.pdf#p=2", "a.pdf ", "a.pdf?v=2", "A.pDf"])
@pytest.mark.parametrize(
    "store", ["file", *(pytest.param(each, marks=pytest.mark.slow) for each in IN_BUCKETS)], indirect=True
)
@pytest.mark.slow
async def test_a_name_that_is_nearly_the_objects_gives_no_proof(app, store, path):
    await install(app, model(store.name, store.folder))
    store.put("a.pdf")
    await erase(app, path)
    await app.drain()
    assert (await app.states(), store.names()) == (MISSPELLED, {"a.pdf"})


@pytest.mark.parametrize("store", ["file", "s3"], indirect=True)
@pytest.mark.slow
async def test_another_letter_case_is_found_in_any_folder_and_behind_many_names(app, store):
    await install(app, model(store.name, store.folder))
    (app.put if store.name == "local" else store.put)(
        "Team/rePort.pdf", *(f"Team/{a}{n}" for a in "Rr" for n in range(25))
    )
    await erase(app, "team/Report.pdf")
    await app.drain()
    assert await app.states() == MISSPELLED


@pytest.mark.slow
async def test_a_url_with_a_fragment_shares_the_object_of_a_live_row(app, bucket):
    await install(app, '[tables.doc]\nfiles = [{ at = "{path}" }]')
    bucket.put("uploads/a b.pdf")
    await add(app, url := bucket.url("uploads/a b.pdf"))
    await erase(app, f"{url}#p=2")
    await app.clean()
    assert await reasons(app, f"{url}#p=2") == {"shared"}
    await app.app.execute("DELETE FROM doc")
    await app.clean()
    assert (await reasons(app, f"{url}#p=2"), bucket.keys()) == (set(), set())


@pytest.mark.parametrize(("min_age", "lists"), [("0s", False), ("1s", True)])
@pytest.mark.slow
async def test_an_object_that_is_encrypted_with_a_customers_key_goes(app, bucket, proxy, min_age, lists):
    async def demand_the_key(request):
        if request.operation == "head_object" and bucket.keys() & set(request.keys):
            return web.Response(status=400)
        return error(403, "AccessDenied") if not lists and "list-type" in request.query else None

    await install(app, model("s3", min_age=min_age))
    bucket.put("uploads/a")
    await erase(app, "a")
    await asyncio.sleep(3 if lists else 0)
    proxy.rule = demand_the_key
    await app.clean()
    assert (await reasons(app, "a"), bucket.keys()) == (set(), set())


@pytest.mark.slow
async def test_a_multipart_upload_that_began_after_the_delete_is_new_when_it_is_first_seen(app, bucket, proxy):
    began = {"uploads/late": time.time() - 7200, "uploads/early": time.time() - 14_400}

    async def date_by_the_start(request):
        if request.operation == "head_object" and bucket.keys() & set(request.keys):
            written = formatdate(began[request.keys[0]], usegmt=True)
            return web.Response(headers={"ETag": '"1-2"', "Last-Modified": written})

    await install(app, model("s3", min_age="1h"))
    bucket.put(*began)
    await erase(app, "late", "early")
    proxy.rule = date_by_the_start
    await app.pass_time("3 hours")
    assert (await app.states(), bucket.keys()) == ([("retry_scheduled", "object_too_young")], {"uploads/late"})

    await app.db.execute("UPDATE knowledge_lifecycle.first_sights SET at = at - interval '1 hour'")
    await app.clean()
    assert bucket.keys() == set()
