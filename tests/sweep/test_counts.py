"""A sweep does not act against its own counts, and says what it left out."""

import json
import os

import pytest

from tests.support.bucket import Bucket

TABLES = "CREATE TABLE doc (folder text, name text); CREATE TABLE post (image text)"
MODEL = """
[tables.doc]
files = [{ at = "{folder}/{name}", store = "local" }]
[tables.post]
files = [{ at = "{image}", store = "local" }]
"""
ANY_AGE = ("--older-than", "0s")


@pytest.fixture
async def app(application):
    await application.install(MODEL, TABLES)
    return application


async def listed(world):
    """The orphans' locators, and how many objects were spared for each reason."""
    done = await world.cli("sweep", "--list", "--json", *ANY_AGE)
    report = json.loads(done.err)
    spared = {each["reason"]: each["objects"] for each in report["details"]["spared"]}
    assert report["spared"] == sum(spared.values())
    return {json.loads(line)["locator"].removeprefix(f"{world.root}/") for line in done.out.splitlines()}, spared


async def delete(app, tmp_path, *paths):
    entries = ({"kind": "object", "locator": f"{app.root}/{path}", "modified": None, "size": 1} for path in paths)
    (tmp_path / "list").write_text("\n".join(map(json.dumps, entries)))
    done = await app.cli("sweep", "--delete", tmp_path / "list", *ANY_AGE)
    await app.clean()
    return done


async def test_an_object_with_the_file_name_of_a_missing_one_or_of_an_incomplete_row_stays(app, tmp_path):
    stay = {"a/live.pdf", "b/Moved.pdf", "null.pdf", "inbox/empty.pdf"}
    app.put(*stay, "a/leak.pdf", "b/live.pdf", "c")
    await app.app.execute(
        """INSERT INTO doc VALUES ('a', 'live.pdf'), ('a', 'moved.pdf'), (NULL, 'null.pdf'), ('', 'empty.pdf'),
               ('c', NULL), (NULL, NULL)"""
    )
    assert (await delete(app, tmp_path, *stay)).code == 0
    assert stay < app.files()
    orphans = {"a/leak.pdf", "b/live.pdf", "c"}
    assert await listed(app) == (orphans, {"name_of_missing_object": 1, "name_of_incomplete_row": 2})
    assert "spared: 3\n  1 with the file name of a missing object\n" in (await app.cli("sweep", *ANY_AGE)).out
    await delete(app, tmp_path, *app.files())
    assert app.files() == stay


@pytest.mark.parametrize("optional", [False, True])
@pytest.mark.parametrize("other_rule_finds_its_object", [False, True])
async def test_delete_refuses_while_a_rule_has_none_of_its_objects_unless_it_is_optional(
    application, tmp_path, optional, other_rule_finds_its_object
):
    app = application
    await app.install(MODEL.replace('"{image}"', f'"{{image}}", optional = {json.dumps(optional)}'), TABLES)
    app.put("a/live.pdf", "leak.pdf")
    await app.app.execute("INSERT INTO post VALUES ('absent.png')")
    if other_rule_finds_its_object:
        await app.app.execute("INSERT INTO doc VALUES ('a', 'live.pdf')")
    done = await delete(app, tmp_path, "leak.pdf")
    assert (done.code, "leak.pdf" in app.files()) == ((0, False) if optional else (1, True))
    assert optional or ("tables.post.files[0]" in done.err and "optional = true" in done.err)


@pytest.mark.parametrize("host", ["model", "nodease"])
async def test_no_object_is_listed_that_a_live_locator_without_an_object_ends_with(app, world, s3, host):
    world, bucket = app if host == "model" else world, Bucket(s3)
    deep = "d/" * 20 + "deep.pdf"
    world.use_bucket(bucket)
    for path in ("crlf.pdf", "x/nbsp.pdf", "nbsp.pdf", "web é.pdf", "query.pdf", "key.pdf", "eb é.pdf", deep):
        world.file(path)
    bucket.put("uploads/other.pdf", "uploads/old.pdf", "uploads/leak.pdf")
    for locator in (
        "crlf.pdf\r\n",
        f"\u00a0{world.root}/x/nbsp.pdf\t",
        "https://app.example/media/web%20%C3%A9.pdf#top",
        "//app.example/query.pdf?1700000000",
        f"s3://{bucket.name}/uploads/key.pdf",
        "s3://another/uploads/other.pdf",
        "/mnt/uploads/old.pdf",
        f"/mnt/{deep}",
    ):
        await (app.app.execute("INSERT INTO post VALUES ($1)", locator) if world is app else world.document(locator))
    assert await listed(world) == (
        {"nbsp.pdf", "eb é.pdf", f"s3://{bucket.name}/uploads/leak.pdf"},
        {"name_of_missing_object": 1, "ending_of_locator": 5},
    )


async def test_a_file_that_was_just_copied_in_is_young_whatever_its_mtime(app):
    os.utime(app.file("copied.pdf"), (0, 0))
    done = await app.cli("sweep", "--list", "--json")
    assert (done.out, json.loads(done.err)["all_too_young"]) == ("", ["local"])
    assert "chown" in (await app.cli("sweep")).out
    assert (await app.cli("sweep", "--json", *ANY_AGE)).json["all_too_young"] == []


async def test_an_owners_marker_is_never_listed_or_accepted_in_a_list(app, s3, tmp_path):
    app.use_bucket(bucket := Bucket(s3))
    app.put(".reconciler-owner-1", "a/.reconciler-owner")
    bucket.put("uploads/.reconciler-owner-1")
    assert await listed(app) == (set(), {})
    done = await delete(app, tmp_path, ".reconciler-owner-1")
    assert done.code == 2 and "locator_is_root" in done.err
