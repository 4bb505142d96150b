"""Rules with `under`, and entries of `keep` that end in a slash."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from reconciler.errors import UsageError
from reconciler.hosts.model import file
from reconciler.hosts.model.check import check
from reconciler.postgres.connection import connect
from tests.support.bucket import Bucket
from tests.support.process import COMMAND, until
from tests.support.proofs import row_reasons
from tests.support.s3_proxy import s3_proxy
from tests.support.uploads import allow_unsigned_uploads, upload

TABLES = """
CREATE TABLE run (id int PRIMARY KEY, uri text);
CREATE TABLE upload (id int PRIMARY KEY, stem text);
CREATE TABLE doc (id int PRIMARY KEY, path text);
"""
MODEL = """
[tables.run]
files = [{ under = "{uri}/", store = "local", keep = ["static/"] }]
[tables.upload]
files = [{ under = "up/{stem}_", store = "local" }]
[tables.doc]
files = [{ at = "{path}", store = "local" }]
"""
# The files in the one directory of the huge folder.
HUGE = int(os.environ.get("TEST_FOLDER_OBJECTS", "30000"))


async def add(app, table, *values, first=1):
    await app.app.executemany(f"INSERT INTO {table} VALUES ($1, $2)", list(enumerate(values, first)))


def folders(app):
    return {os.path.relpath(path, app.root) for path, _, _ in os.walk(app.root)} - {"."}


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ('under = "runs/"', "must name a column"),
        ('under = "/runs/{id}"', "must end in fixed text"),
        ('under = "/runs/{id}/x"', "no letter or digit"),
        ('under = "/runs/{id}/é"', "no letter or digit"),
        ('under = "runs/{id}/"', "needs the name of its store"),
        ('under = "{id}/", at = "{id}"', "either `at`"),
        ("optional = true", "either `at`"),
    ],
)
def test_a_prefix_that_could_reach_another_row_is_refused(rule, complaint):
    with pytest.raises(UsageError, match=complaint):
        file.parse(f"[tables.run]\nfiles = [{{ {rule} }}]")


async def test_a_folder_goes_with_all_that_no_live_row_covers_and_its_proof_waits_for_the_rest(application):
    app = application
    await app.install(MODEL, TABLES)
    gone = ["r/1/a", "r/1/deep/er/b", "r/2/a", "r/3/a", "up/1_a", "up/1_dir/b", "r/4/a", "r/6 é/a"]
    stay = ["r/10/a", "r/1x", "up/10_a", "up/1", "static/x/a", "static/b"]
    kept = ["r/3/named", "r/3/inner/a", "r/3/inner/b", "top/5/a", "top/doc"]
    app.put(*gone, *stay, *kept)
    (app.root / "r/1/empty").mkdir()
    os.mkfifo(app.root / "r/1/pipe")
    open(os.fsencode(app.root) + b"/r/1/\xff%41", "w").close()
    url = f"file://{app.root}/r/6%20%C3%A9"
    await add(app, "run", "r/1", f"{app.root}/r/2/", "r/3", "./r//4", "top/5", url, "absent", "static/x")
    await add(app, "run", "r/10", "r/3/inner", "top", first=100)
    await add(app, "upload", "1", "10")
    await add(app, "doc", "top/doc", "static/b", "r/3/named")
    await app.app.execute(
        "DELETE FROM run WHERE id < 100; DELETE FROM upload WHERE id = 1; DELETE FROM doc WHERE id < 3"
    )
    await app.clean()
    assert app.files() == {*stay, *kept}
    assert folders(app) == {"r", "r/10", "r/3", "r/3/inner", "top", "top/5", "up", "static", "static/x"}
    assert await app.totals() == {"objects_deleted": 10, "objects_missing": 1, "objects_shared": 7}
    assert await row_reasons(app, "run", 1, 3, 5, 7, 8) == [set(), {"shared"}, {"shared"}, set(), set()]

    # Nothing has changed, so nothing is tried again.
    events = await app.count("knowledge_lifecycle.cleanup_events")
    await app.clean()
    assert await app.count("knowledge_lifecycle.cleanup_events") == events
    await app.app.execute("DELETE FROM run WHERE id > 100; DELETE FROM doc")
    await app.clean()
    await app.clean()
    assert app.files() == set(stay)
    assert await row_reasons(app, "run", 3, 5) + await row_reasons(app, "doc", 1) == [set()] * 3
    assert await app.count("knowledge_lifecycle.item_progress") == 0


@pytest.mark.slow
async def test_no_value_lifts_a_prefix_to_a_parent_or_the_root(application):
    app = application
    model = """[tables.run]
               files = [{ under = "{uri}/", store = "local" }]
               [tables.doc]
               files = [{ under = "r/{path}/", store = "local" }, { under = "r{path}/", store = "local" }]
               [tables.upload]
               files = [{ under = "r/{stem}/1/", store = "local" }]"""
    await app.install(model, TABLES)
    app.put("r/1/a", "a")
    (app.root.parent / "outside").touch()
    root = str(app.root)
    values = ["/", ".", "./", "//", "..", "r/1/..", "r/.", "r///", root, f"{root}/", f"file://{root}", "file://"]
    values += [str(app.root.parent), f"file://{root}/r/1/%2E%2E", ".reconciler-mounts"]
    for table, each in [("run", values), ("doc", ["/", ".", "//", "./", "1/.."]), ("upload", ["/", "."])]:
        await add(app, table, *each)
        await app.app.execute(f"DELETE FROM {table}")
    await app.drain()
    assert app.files() == {"r/1/a", "a"} and (app.root.parent / "outside").exists()
    assert {status for status, _ in await app.states()} == {"dead_lettered"}
    assert await app.count("knowledge_lifecycle.captured_items", "rendered[1] <> 'r1/../'") == len(values) + 11


@pytest.mark.slow
async def test_any_spelling_of_a_live_prefix_keeps_also_among_many_of_its_name(application):
    app = application
    await app.install(MODEL, TABLES)
    await add(app, "run", *(f"other/{n}/art" for n in range(100)), first=1000)
    app.put("r/1/art/a b/f", "r/1/art/a b/g")
    (app.root / "alias").symlink_to(app.root / "r/1")
    root = str(app.root)
    spellings = ["r/1/art", f"{root}/r//1/art/", f"file://{root}/r/1/art/a%20b", "./r", "alias/art", " r/1/art "]
    spellings += ["r/x/../1/art", "r/1/art/x/..", "https://cdn.example/m/r/1/art?v=1", "/old/root/r/1/art"]
    for n, live in enumerate([*spellings, root, ".", "/", str(app.root.parent), "file:///"]):
        await add(app, "run", live, "r/1/art/a b", first=2 * n)
        await add(app, "doc", "r/1/art/a b/f", first=n)
        await app.app.execute(f"DELETE FROM run WHERE id = {2 * n + 1}; DELETE FROM doc")
        await app.clean()
        assert app.files() == {"r/1/art/a b/f", "r/1/art/a b/g"}, live
        await app.db.execute(
            f"""DELETE FROM run WHERE id = {2 * n};
                DELETE FROM knowledge_lifecycle.captures; DELETE FROM knowledge_lifecycle.remembered"""
        )


@pytest.mark.slow
async def test_a_held_back_folder_keeps_what_it_covers(application):
    app = application
    await app.install(MODEL, TABLES, at_once=False)
    app.put("r/1/a", "r/1/in/b")
    await add(app, "run", "r/1", "r/1/in")
    await app.app.execute("DELETE FROM run WHERE id = 1")
    await app.pass_time("20 hours")
    await app.app.execute("DELETE FROM run")
    await app.pass_time("5 hours")
    assert app.files() == {"r/1/in/b"}
    await app.pass_time("20 hours")
    assert folders(app) <= {"r", "r/1"} and app.files() == set()


async def test_links_are_removed_and_not_followed(application):
    app = application
    await app.install(MODEL, TABLES)
    app.put("real/1/a", "real/b", "r/1/.reconciler-volume")
    links = {"r/1/dir": "real", "r/1/file": "real/b", "r/1/named": "real/b", "r/2": "real", "parent": "real"}
    for link, target in links.items():
        (app.root / link).symlink_to(app.root / target)
    await add(app, "run", "r/1", "r/2", "parent/1")
    await add(app, "doc", "r/1/named")
    await app.app.execute("DELETE FROM run")
    await app.drain()
    assert [link for link in links if (app.root / link).is_symlink()] == ["r/1/named", "parent"]
    assert app.files() == {"real/1/a", "real/b", "r/1/named"}
    assert await app.states() == [("dead_lettered", "object_behind_link")]


@pytest.mark.slow
async def test_a_mount_within_a_folder_is_not_entered(application):
    app = application
    await app.install(MODEL, TABLES)
    app.put("r/1/a", "data/b")
    (point := app.root / "r/1/mnt").mkdir()
    if subprocess.run(["mount", "--bind", app.root / "data", point], capture_output=True, check=False).returncode:
        pytest.skip("this user may not mount a file system")
    try:
        await add(app, "run", "r/1")
        await app.app.execute("DELETE FROM run")
        await app.drain()
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)
    assert app.files() == {"data/b"}
    assert await app.states() == [("dead_lettered", "folder_has_mount")]


@pytest.mark.slow
async def test_a_young_file_and_a_folder_that_was_just_moved_wait_but_our_own_deletes_make_nothing_young(application):
    app = application
    app.put("r/1/a", "r/1/sub/young", "tmp/a", *(f"r/3/{n}" for n in range(1500)), "r/2/.keep")
    await app.install(f'min_age = "4s"\n{MODEL}', TABLES)
    await add(app, "run", "r/1", "r/2/moved", "r/3")
    await app.app.execute("DELETE FROM run")
    await asyncio.sleep(4)
    app.put("r/1/sub/young")
    (app.root / "tmp").rename(app.root / "r/2/moved")
    await app.drain()
    assert app.files() == {"r/1/sub/young", "r/2/moved/a", "r/2/.keep"} and "r/3" not in folders(app)
    assert await app.states() == [("retry_scheduled", "object_too_young")]
    await asyncio.sleep(4)
    await app.clean()
    assert app.files() == {"r/2/.keep"}


@pytest.mark.slow
async def test_an_absent_folder_proves_nothing_until_one_of_its_rule_has_been_seen(application):
    app = application
    await app.install(MODEL, TABLES)
    await add(app, "run", "r/1")
    await app.app.execute("DELETE FROM run")
    await app.clean()
    assert await row_reasons(app, "run", 1) == [{"never_seen"}]
    app.put("r/2/deep/a", "r/a b/a")
    await add(app, "run", "r/2", first=2)
    await app.clean()
    assert await row_reasons(app, "run", 1) == [set()]
    await add(app, "run", "r/a%20b", first=3)
    await app.app.execute("DELETE FROM run WHERE id = 3")
    await app.drain()
    assert await app.states() == [("dead_lettered", "object_misspelled")]


@pytest.mark.slow
async def test_a_page_in_a_bucket_goes_in_several_requests_and_each_object_is_counted_once(application, s3):
    app, bucket = application, Bucket(s3)
    allow_unsigned_uploads(bucket)
    await upload(bucket, [f"uploads/1/{n}" for n in range(301)])
    await app.install(MODEL.replace('"local"', '"s3"').replace("up/", "uploads/up/"), TABLES)
    await add(app, "run", "uploads/1")
    await add(app, "doc", "uploads/1/7")
    await app.app.execute("DELETE FROM run")
    requests = []

    async def note(request):
        requests.append(request.operation)

    async with s3_proxy(bucket.endpoint) as proxy:
        app.use_bucket(bucket, proxy)
        proxy.rule = note
        await app.clean()
    assert bucket.keys() == {"uploads/1/7"} and requests.count("delete_objects") == 2
    assert await app.totals() == {"objects_deleted": 300, "objects_shared": 1}


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.slow
async def test_a_prefix_in_a_bucket_goes_with_its_placeholders_and_versions(application, s3, versioned):
    app, bucket = application, Bucket(s3)
    app.use_bucket(bucket)
    if versioned:
        bucket.set_versioning()
    await app.install(MODEL.replace('"local"', '"s3"').replace("up/", "uploads/up/"), TABLES)
    stay = {"uploads/10/a", "uploads/2/in/a", "uploads/3/a", "uploads/up/10_a", "uploads/4/a b/a"}
    bucket.put(*stay, "uploads/1/", "uploads/1/e/", "uploads/1/a b+%41", "uploads/1/old", "uploads/2/a")
    bucket.put("uploads/1/a b+%41", "uploads/up/1_a", "uploads/5 é/a", "uploads/4/b")
    s3.delete_object(Bucket=bucket.name, Key="uploads/1/old")
    url = f"s3://{bucket.name}/uploads"
    await add(app, "run", f"{url}/1/", "uploads/2", "uploads/3", "uploads/4", bucket.url("uploads/5 é"), "uploads/6")
    await add(app, "run", f"{url}/2/in", "/uploads//3", bucket.url("uploads/4/a b"), first=100)
    await add(app, "upload", "1")
    await app.app.execute("DELETE FROM run WHERE id < 100; DELETE FROM upload")
    await app.clean()
    assert set(bucket.versions()) == stay
    assert await app.totals() == {"objects_deleted": 5 + versioned, "objects_shared": 3, "objects_missing": 1}

    await add(app, "run", "uploads", url, f"s3://{bucket.name}", "uploads/.", "/")
    await app.app.execute("DELETE FROM run WHERE id < 100")
    await app.drain()
    assert await app.count("knowledge_lifecycle.captured_items") == 5


@pytest.mark.slow
async def test_a_sweep_spares_what_is_covered_and_removes_single_objects(application, tmp_path):
    app = application
    # The first rule carries what a sweep finds, and one orphan ends as that rule's prefixes do.
    runs, heading, rest = MODEL.partition("[tables.upload]")
    await app.install(heading + rest + runs, TABLES)
    covered = {"r/1/a", "r/1/d/e", "r/2 b/a", "up/1_a", "static/a", "shared/a", "moved/a", "r/file"}
    orphans = {"r/10/a", "r/1x", "up/10_a", "o_"}
    app.put(*covered, *orphans)
    (app.root / "r/1/link").symlink_to(app.root / "shared")
    await add(app, "run", "r//1/", f"file://{app.root}/r/2%20b", "was/moved", "r/file")
    await add(app, "upload", "1")
    found = await app.cli("sweep", "--list", "--older-than", "0s")
    assert {json.loads(line)["locator"] for line in found.out.splitlines()} == {f"{app.root}/{n}" for n in orphans}
    (tmp_path / "list").write_text(found.out)
    app.put("o_unlisted")
    done = await app.cli("sweep", "--delete", tmp_path / "list", "--older-than", "0s")
    assert done.code == 0, done.err
    await app.clean()
    assert app.files() == covered | {"o_unlisted"}

    app.put("new/a")
    await add(app, "run", str(app.root.parent), first=9)
    assert (await app.cli("sweep", "--list", "--older-than", "0s")).out == ""


@pytest.mark.slow
async def test_the_check_samples_folders_and_finds_a_column_that_names_something_inside_one(application):
    app = application
    await app.app.execute(f"{TABLES}; CREATE TABLE version (location text, run_id int, note text)")
    app.put("r/one/model/a", "r/two/a")
    await add(app, "run", f"{app.root}/r/one", f"{app.root}/r/two/", f"{app.root}/r/none")
    await app.app.execute(f"INSERT INTO version VALUES ('file://{app.root}/r/one/model', 1, '{app.root}/r/one-x/a')")

    async def checked(model):
        async with connect(app.dsn) as connection:
            return await check(connection, app.load(), model, 60)

    report = await checked(model := '[tables.run]\nfiles = [{ under = "{uri}/" }]\n')
    assert (report.rules[0].sampled, report.rules[0].found, report.skipped) == (3, 2, {})
    (evidence,) = report.evidence
    assert evidence.ignore == "version.location -> run"
    assert (await checked(model + "\n".join(evidence.lines))).evidence == []
    (evidence,) = (await checked('[tables.run]\nfiles = [{ at = "{uri}" }]')).evidence
    assert (evidence.kind, evidence.lines) == ("nothing_found", ['under = "{uri}/"'])

    # The daemon finds the same in a column that comes later.
    await app.install(model + "\n".join(report.evidence[0].lines))
    await app.app.execute(
        f"CREATE TABLE late AS SELECT '{app.root}/r/two/a' AS path; DELETE FROM run WHERE id = 2",
    )
    await app.drain()
    assert await app.states() == [("retry_scheduled", "needs_review")] and "r/two/a" in app.files()


@pytest.mark.timeout(180 + HUGE // 250)
@pytest.mark.slow
async def test_a_huge_folder_goes_in_bounded_memory_through_a_crash_and_starves_nobody(application):
    app, size = application, HUGE
    app.put("r/small/a", "r/secret/named")
    for n in range(size):
        os.close(os.open(f"{app.root}/r/secret/secret_{n:032}.bin", os.O_CREAT))
    await app.install(f'min_age = "2s"\n{MODEL}', TABLES)
    await asyncio.sleep(2)
    await add(app, "run", "r/secret", "r/small")
    await add(app, "doc", "r/secret/named")
    await app.app.execute("DELETE FROM run WHERE id = 1")
    first = app.start()
    await until(app.totals)
    first.kill()
    await app.db.execute(
        "UPDATE knowledge_lifecycle.cleanup_events SET lease_expires_at = now() WHERE status = 'leased'"
    )
    await app.app.execute("DELETE FROM run")
    second = app.start((*COMMAND, "run"))
    await until(lambda: not (app.root / "r/small").exists())
    assert await app.states() != []

    async def has_ended():
        await asyncio.sleep(0.2)
        return await app.states() == []

    await until(has_ended, 60 + size / 500)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{second.process.pid}/status").read_text())[1]) / 1024
    print(f"{size:,} objects, {peak:.0f} MiB")
    assert peak < 100 and app.files() == {"r/secret/named"}
    totals = await app.totals()
    assert size - 1000 <= totals["objects_deleted"] <= size + 1 and totals["objects_shared"] == 1
    events = await app.values("SELECT e::text FROM knowledge_lifecycle.cleanup_events e")
    assert "secret" not in first.output + second.output + str(events)


@pytest.mark.slow
async def test_folders_work_with_lists_conditions_and_an_edit_of_a_pending_rule(application):
    app = application
    model = """[tables.run]
               deleted_when = { stage = "deleted" }
               files = [{ under = "r/{id|pad:3}/{parts.*}/", store = "local" }]
               [tables.version]
               files = [{ under = "{location}/", store = "local", owns = false }]
               [tables.doc]
               files = [{ at = "{path}", store = "local", when = { own = true } }]"""
    await app.install(
        model,
        """CREATE TABLE run (id int PRIMARY KEY, stage text, parts text[]);
           CREATE TABLE version (location text); CREATE TABLE doc (path text, own boolean)""",
    )
    app.put("r/001/a/x", "r/001/b/x", "r/001/b/model/x", "r/002/a/x", "r/002/b/x", "d/1/x", "d/2/x")
    await app.app.execute(
        """INSERT INTO run VALUES (1, 'active', '{a,b}'), (2, 'active', '{a,b}');
           INSERT INTO version VALUES ('r/001/b/model'); INSERT INTO doc VALUES ('d/1', true), ('d/2', false);
           UPDATE run SET stage = 'deleted' WHERE id = 1; UPDATE run SET parts = '{b}' WHERE id = 2; DELETE FROM doc"""
    )
    await app.install(model.replace('at = "{path}"', 'under = "{path}/"'))
    await app.clean()
    assert app.files() == {"r/001/b/model/x", "r/002/b/x", "d/2/x"}
    await app.app.execute("DELETE FROM version")
    await app.clean()
    await app.clean()
    assert app.files() == {"r/002/b/x", "d/2/x"}


@pytest.mark.slow
async def test_an_empty_mount_point_is_not_taken_for_an_empty_folder(application):
    app = application
    await app.install(MODEL, TABLES)
    (app.root / ".reconciler-volume").unlink()
    (app.root / "r/2").mkdir(parents=True)
    await add(app, "run", "r/1", "r/2")
    await app.app.execute("DELETE FROM run")
    await app.drain()
    assert await app.states() == [("retry_scheduled", "volume_not_trusted")] and "r/2" in folders(app)
    assert await app.count("knowledge_lifecycle.captured_items") == 2


@pytest.mark.parametrize("store", ["local", "s3"])
@pytest.mark.slow
async def test_a_folder_that_is_there_under_another_spelling_is_not_taken_for_gone(application, s3, store):
    app, bucket = application, Bucket(s3)
    if store == "s3":
        app.use_bucket(bucket)
    await app.install(MODEL.replace('"local"', f'"{store}"'), TABLES)
    put = bucket.put if store == "s3" else app.put
    put(*(f"uploads/{name}/a" for name in ["seen", "w", "x/art", "abc", "0F3A/art", "q", "other"]))
    absent, misspelled = ["seen", " ", "?v=1", "none", "OTHER"], ["w\n", " x/art", "ABC", "0f3a/art", "q?v=1"]
    await add(app, "run", "uploads/other", first=100)
    for key, name in enumerate([*absent, *misspelled]):
        await add(app, "run", f"uploads/{name}", first=key)
        await app.app.execute(f"DELETE FROM run WHERE id = {key}")
    await app.drain()
    assert await row_reasons(app, "run", *range(10)) == [set()] * 5 + [{"unfinished"}] * 5
    assert set(await app.states()) == {("dead_lettered", "object_misspelled")}


@pytest.mark.slow
async def test_a_folder_at_any_depth_is_refused_unless_its_value_is_one_name(application):
    app = application
    await app.app.execute(TABLES)

    async def checked(value, owns="false"):
        model = f'[tables.run]\nfiles = [{{ under = "*/{value}/", store = "local", owns = {owns} }}]'
        async with connect(app.dsn) as connection:
            await check(connection, app.load(), model, 60)

    for value in ("{id}", "{id|pad:3}", "{uri|after:x|before:/}"):
        await checked(value)
    for value in ("{uri}", "{id|groups:3}", "{uri|before:/|groups:2}"):
        with pytest.raises(UsageError, match=r"keeps nothing for a value with a /.*\|before:/}/"):
            await checked(value)
    with pytest.raises(UsageError, match="no wildcard"):
        await checked("{id}", owns="true")


@pytest.mark.parametrize("store", ["local", "s3"])
@pytest.mark.slow
async def test_a_kept_folder_needs_no_final_slash_and_a_name_like_ours_keeps_nothing(application, s3, store):
    app, bucket = application, Bucket(s3)
    if store == "s3":
        app.use_bucket(bucket)
    await app.install(MODEL.replace('"local"', f'"{store}"').replace("static/", "uploads/static"), TABLES)
    stay = {"uploads/static/a", "uploads/static/in/a"}
    gone = ["uploads/static2/a", "uploads/1/.reconciler-notes.pdf", "uploads/1/.reconciler-x/a"]
    (bucket.put if store == "s3" else app.put)(*stay, *gone)
    await add(app, "run", "uploads/static", "uploads/static/in", "uploads/static2", "uploads/1")
    await app.app.execute("DELETE FROM run")
    await app.clean()
    assert set(bucket.versions() if store == "s3" else app.files()) == stay
