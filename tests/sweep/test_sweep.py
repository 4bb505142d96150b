"""`sweep` lists only what nothing uses, and removes only what was listed."""

import json
import os
import shlex
import subprocess
import sys
import time
from unicodedata import normalize

import pytest

from tests.support.bucket import Bucket
from tests.support.docs import ROOT, snippets
from tests.support.iam import role
from tests.support.process import Finished, environment
from tests.support.uploads import allow_unsigned_uploads, upload

TABLES = """
CREATE TABLE upload (id int PRIMARY KEY, path text, owner text);
CREATE TABLE chunk (upload_id text);
CREATE TABLE draft (name text);
CREATE TABLE album (id text PRIMARY KEY, shelf text);
CREATE TABLE photo (album text, path text);
CREATE TABLE shelf (id text);
CREATE TABLE pin (album text);
CREATE TABLE note (body text);
"""
MODEL = """
[tables.upload]
tenant = "owner"
files = [{ at = "{path}", store = "local", keep = ["default.png"] }]
rows = [{ table = "chunk", where = { upload_id = "{id}" }, sweep = true }]
[tables.draft]
rows = [{ table = "chunk", where = { upload_id = "{name}" } }]
[[tables.shelf.rows]]
table = "album"
where = { shelf = "s.{id}" }
unless = ["pin.album"]
unless_mentioned = ["note.body"]
sweep = true
[tables.album]
rows = [{ table = "photo", where = { album = "{id}" } }]
[tables.photo]
files = [{ at = "{path}", store = "local" }]
"""
PAGE = "docs/guides/old-leaks.md"
ANY_AGE = ("--older-than", "0s")


@pytest.fixture
async def app(application):
    await application.install(MODEL, TABLES)
    return application


def a_week_after_now():
    """A `reconciler` whose clock stands a week after this moment, so exactly the files that exist by now are old.

    No call can set a file's ctime. The pauses are longer than a tick of the kernel's clock for files.
    """
    time.sleep(0.05)
    now = time.time() + 7 * 86_400
    time.sleep(0.05)
    return sys.executable, "-c", f"import time; time.time = lambda: {now}; from reconciler.cli import main; main()"


def sweep(app, command, *arguments):
    done = subprocess.run(
        [*command, "sweep", *arguments], env=environment(app.settings), capture_output=True, text=True
    )
    return Finished(done.returncode, done.stdout, done.stderr)


async def name(app, *paths):
    await app.app.execute("INSERT INTO upload SELECT row_number() OVER (), p FROM unnest($1::text[]) p", paths)


def entries(done):
    return [json.loads(line) for line in done.out.split("\n")[:-1]]


async def test_an_object_is_listed_only_if_nothing_names_it_in_any_spelling(app, tmp_path):
    named = {
        "plain.pdf": "plain.pdf",
        "absolute.pdf": f"{app.root}/absolute.pdf",
        "dots.pdf": "real/../dots.pdf",
        "a url.pdf": f"file://{app.root}/a%20url.pdf",
        "real/linked.pdf": "alias/linked.pdf",
        normalize("NFD", "보고서.pdf"): "보고서.pdf",
        "an escape.pdf": "an%20escape.pdf",
        "windows/a.pdf": "windows\\a.pdf",
        "CASE.pdf": "case.pdf",
        "deeper/down/b.pdf": "down/b.pdf",
    }
    orphans = ["leak.pdf", "PLAIN.pdf", "real/plain.pdf", "새\n\x1b\u2028.pdf"]
    others = ["default.png", "captured.pdf", "target.pdf", ".reconciler-mounts/a", "../outside/c.pdf", "bad\udcff"]
    app.put(*named, *orphans, *others)
    later = a_week_after_now()
    app.put("young.pdf")
    for link, target in {"alias": "real", "link.pdf": "target.pdf", "out": "../outside"}.items():
        (app.root / link).symlink_to(target)
    await name(app, *named.values(), "captured.pdf", "missing.pdf")
    await app.app.execute("DELETE FROM upload WHERE path = 'captured.pdf'")

    done = sweep(app, later, "--list", "--json")
    assert sorted(each["locator"] for each in entries(done)) == sorted(f"{app.root}/{each}" for each in orphans)
    assert done.code == 1 and done.out.replace("\n", "").isprintable() and "새" in done.out
    counts = {"orphan_objects": 4, "missing_objects": 3, "unplaced_locators": 0, "too_young": 1, "unreachable": 1}
    assert counts.items() <= json.loads(done.err).items()

    before = app.files()
    (tmp_path / "list").write_text(done.out)
    assert sweep(app, later, "--delete", tmp_path / "list").code == 0
    await app.clean()
    assert before - app.files() == {*orphans, "captured.pdf"}


async def test_what_cannot_be_listed_or_read_is_no_clean_result(app):
    for path, count in (("bad\udcff", "unreachable"), ("d/" * 201 + "deep", "unreadable_folders")):
        app.put(path)
        done = await app.cli("sweep", "--json", *ANY_AGE)
        assert (done.code, done.json[count]) == (1, 1)
        (app.root / path).unlink()


async def test_only_what_is_listed_and_still_an_orphan_goes(app, tmp_path):
    app.put("goes", "struck", "named", "rewritten", "named-late", "old", "live")
    later = a_week_after_now()
    app.put("new")
    await app.app.execute(
        """INSERT INTO upload VALUES (1, 'live'); INSERT INTO draft VALUES ('2'); INSERT INTO shelf VALUES ('here');
           INSERT INTO chunk SELECT unnest('{1, 2, 01, x, 30, 30, 31, 32, 33}'::text[]);
           INSERT INTO album VALUES ('goes', 's.a'), ('pinned', 's.a'), ('cited', 's.a'), ('young', 's.b'),
               ('shelved', 's.here'), ('unshaped', 'sxa'), ('cited-late', 's.c');
           INSERT INTO photo VALUES ('goes', 'old'), ('young', 'new');
           INSERT INTO pin VALUES ('pinned'); INSERT INTO note VALUES ('see cited.')"""
    )
    done = sweep(app, later, "--list")
    rows = [(*each["where"].values(), each["rows"], each["objects"]) for each in entries(done) if "where" in each]
    assert rows == [
        *[("30", 2, []), ("31", 1, []), ("32", 1, []), ("33", 1, [])],
        *[("s.a", 1, [f"{app.root}/old"]), ("s.c", 1, [])],
    ]
    lines = [line for line in done.out.splitlines() if "/struck" not in line]
    forged = [lines[0].replace('/goes"', '/live"'), lines[-1].replace("s.c", "s.here")]
    file = tmp_path / "list"
    file.write_text("\ufeff" + "\r\n".join([*lines, "", *forged]))

    app.put("rewritten")
    await app.app.execute("INSERT INTO upload VALUES (31, 'named'); INSERT INTO chunk VALUES ('32')")
    queued = {"entries": 12, "kept": 6, "objects": 2, "row_entries": 4, "vector_entries": 0, "events": 3}
    assert sweep(app, later, "--delete", file, "--json").json == queued
    assert sweep(app, later, "--delete", file, "--json").json["events"] == 0
    await app.app.execute(
        """INSERT INTO upload VALUES (4, 'named-late'); INSERT INTO draft VALUES ('33');
           INSERT INTO note VALUES ('cited-late')"""
    )
    await app.clean()

    assert app.files() == {"struck", "named", "rewritten", "named-late", "live", "new"}
    assert await app.values("SELECT upload_id FROM chunk") == {"1", "2", "01", "x", "31", "32", "33"}
    assert await app.values("SELECT id FROM album") == {"pinned", "cited", "young", "shelved", "unshaped", "cited-late"}
    history = "SELECT details FROM knowledge_lifecycle.cleanup_history WHERE action = 'sweep.delete' ORDER BY id"
    assert await app.db.fetchval(history) == queued | {"older_than_seconds": 7 * 86_400}


async def test_a_bad_list_or_a_doubtful_database_queues_nothing(app, tmp_path):
    app.put("leak", "live")
    await name(app, "live")
    await app.app.execute("INSERT INTO chunk VALUES ('9'); INSERT INTO pin VALUES ('a')")
    file = tmp_path / "list"
    good, rows = (await app.cli("sweep", "--list", *ANY_AGE)).out.encode().splitlines(keepends=True)

    async def refused(code, words, **settings):
        done = await app.cli("sweep", "--delete", file, *ANY_AGE, **settings)
        queued = await app.count("knowledge_lifecycle.cleanup_events", "cause = 'sweep'")
        assert (done.code, queued) == (code, 0) and words in done.err, done.err

    await refused(2, "cannot read the list")
    for line, words in {
        b"leak\n": "is not one that",
        "leak".encode("utf-16"): "is not UTF-8",
        b" " * 300_000: "is longer than",
        good.replace(b"/leak", b"/../leak"): "names no object",
        rows.replace(b"public.chunk", b"public.note"): "fits no `sweep` rule",
    }.items():
        file.write_bytes(good + line)
        await refused(2, f"line 2 of the list {words}")

    file.write_bytes(good)
    await refused(1, "owner's login", database_url=await app.login())
    ours = "knowledge_lifecycle"
    for change, undo, words in (
        (f"SELECT {ours}.place_hold('a', NULL, NULL)", f"SELECT {ours}.release_hold('a', NULL, NULL)", "a hold"),
        (f"SELECT {ours}.pause('a')", f"SELECT {ours}.resume('a')", "paused"),
        ("TRUNCATE pin", f"SELECT {ours}.resume(NULL, true)", "TRUNCATE"),
        ("ALTER TABLE note RENAME body TO text", "ALTER TABLE note RENAME text TO body", "note.body is missing"),
        ("UPDATE upload SET path = 'absent'", "UPDATE upload SET path = 'live'", "none of the objects"),
        ("INSERT INTO photo VALUES ('a', '/elsewhere/leak')", "DELETE FROM photo", "locator_outside_root"),
    ):
        await app.db.execute(change)
        await refused(1, words)
        await app.db.execute(undo)


async def test_nodease_gets_a_report_and_row_security_refuses_it(world, tmp_path):
    for path in ("live.pdf", "hidden.pdf", "leak.pdf"):
        world.file(path)
    await world.document(world.root / "live.pdf")
    await world.document(world.root / "missing.pdf")
    await world.deleted(world.root / "hidden.pdf")
    await world.deleted(world.root / "already gone.pdf")
    done = await world.cli("sweep", "--list", *ANY_AGE)
    assert [each["locator"] for each in entries(done)] == [f"{world.root}/leak.pdf"]
    assert done.code == 1 and "Rows whose object is missing: 1\n" in done.err
    (tmp_path / "list").write_text(done.out)
    done = await world.cli("sweep", "--delete", tmp_path / "list")
    assert done.code == 1 and "does not apply to Nodease" in done.err

    # A member of the owner's role has its rights, but not a superuser's exemption.
    url = await world.login()
    owner, member = await world.db.fetchval("SELECT current_user"), url.split("//")[1].partition(":")[0]
    await world.db.execute(
        f"GRANT {owner} TO {member}; ALTER TABLE documents ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
    )
    done = await world.cli("sweep", "--list", database_url=url)
    assert (done.code, done.out) == (1, "") and "Row security" in done.err


@pytest.mark.slow
async def test_a_bucket_is_swept_page_by_page_inside_its_prefix(application, s3, tmp_path):
    app, bucket = application, Bucket(s3)
    app.use_bucket(bucket)
    app.settings["local_root"] = None
    await app.install(MODEL.replace('"local"', '"s3"'), TABLES)
    named = {f"uploads/{n}": f"uploads/{n}" for n in range(1001)} | {
        "uploads/a b+.pdf": bucket.url("uploads/a b+.pdf") + "?X-Amz-Signature=1",
        "uploads/c%20d": f"s3://{bucket.name}/uploads/c%20d",
        "uploads/cdn.pdf": "https://cdn.example.com/uploads/cdn.pdf",
        normalize("NFD", "uploads/é"): "uploads/é",
    }
    orphans = {"uploads/z 50%25 #1?+.txt", "uploads/0leak"}
    stays = {*named, "uploads-other/a", "uploads/.reconciler-probe-1"}
    allow_unsigned_uploads(bucket)
    await upload(bucket, stays | orphans)
    await name(app, *named.values())

    assert (await app.cli("sweep")).code == 0
    assert "s3:ListBucket" in (await app.cli("sweep", **role(bucket, without=["s3:ListBucket"]))).err
    done = await app.cli("sweep", "--list", *ANY_AGE)
    assert {each["locator"] for each in entries(done)} == {f"s3://{bucket.name}/{key}" for key in orphans}
    (tmp_path / "list").write_text(done.out)
    assert (await app.cli("sweep", "--delete", tmp_path / "list", *ANY_AGE)).code == 0
    await app.clean()
    assert bucket.keys() == stays


@pytest.mark.slow
async def test_the_runbook_removes_old_leaks(app, tmp_path):
    app.put("live.pdf", "2023/report.pdf", "thumbnails/live.png")
    os.utime(app.root / "2023/report.pdf", (1682933400,) * 2)
    later = a_week_after_now()
    app.put("young.pdf")
    await name(app, "live.pdf")
    await app.app.execute("INSERT INTO chunk VALUES ('1'), ('7')")
    script = f'reconciler() {{ {shlex.join(later)} "$@"; echo "exit $?" >&2; }}\n{"".join(snippets(PAGE, "sh"))}'
    done = subprocess.run(
        ["bash", "-c", script],
        env=environment(app.settings | {"PYTHONPATH": ROOT}),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(done.stdout)
    assert [line[5:] for line in done.stderr.splitlines() if line.startswith("exit ")] == list("110001"), done.stderr
    assert snippets(PAGE, "text")[0] in done.stdout
    assert (tmp_path / "approved.jsonl").read_text().replace(str(app.root), "/srv/uploads") == snippets(PAGE, "json")[0]
    assert app.files() == {"live.pdf", "thumbnails/live.png", "young.pdf"}
    assert await app.values("SELECT upload_id FROM chunk") == {"1"}
