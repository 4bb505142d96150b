"""Rules with `under`, and entries of `keep` that end in a slash."""

import asyncio
import os
import subprocess

import pytest

from reconciler.errors import UsageError
from reconciler.hosts.model import file
from tests.support.bucket import Bucket
from tests.support.proofs import row_reasons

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
        ('under = "runs/{id}/"', "needs store"),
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
    assert app.files() == {"real/1/a", "real/b", "r/1/named", "r/1/.reconciler-volume"}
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
