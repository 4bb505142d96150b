import json
import uuid

import pytest

from reconciler.errors import ReconcilerError
from reconciler.hosts.model.check import check
from reconciler.postgres.connection import connect
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.support.process import run_command

SCHEMA = r"""
    CREATE TABLE file (id text PRIMARY KEY, path text, meta json, code int UNIQUE);
    CREATE TABLE chunk (collection text, meta json);
    CREATE TABLE kb_file (file_id text REFERENCES file ON DELETE CASCADE);
    CREATE TABLE chat_file (file_id text REFERENCES file ON DELETE CASCADE);
    CREATE TABLE label (code int REFERENCES file (code));
    CREATE TABLE pin (target uuid, title text);
    CREATE TABLE note (data jsonb);
    CREATE TABLE "öd ""$1\ESC[2J" (body text);
    CREATE TABLE author (picture text);
    CREATE TABLE tags (id int PRIMARY KEY);
    CREATE TABLE post (tag int, "mainTagId" int, votes int, extra jsonb);

    INSERT INTO file SELECT md5(n::text)::uuid, 'ROOT/canary' || n || '.pdf' FROM generate_series(1, 10) n;
    UPDATE file SET meta = json_build_object('self', id, 'path', path);
    INSERT INTO chunk SELECT 'file-' || id, json_build_object('source', path) FROM file ORDER BY path LIMIT 4;
    INSERT INTO kb_file SELECT id FROM file LIMIT 3;
    INSERT INTO pin SELECT id::uuid, gen_random_uuid() FROM file;
    INSERT INTO note SELECT jsonb_build_object('md', jsonb_build_array(E'see\n' || upper(id))) FROM file LIMIT 1;
    INSERT INTO "öd ""$1\ESC[2J" VALUES ('<img src="https://example.com/media/canary%32.pdf?v=1">');
    INSERT INTO author SELECT 'canary.png' FROM generate_series(1, 6);
    INSERT INTO tags VALUES (1), (2);
    INSERT INTO post VALUES (1, 2, 1, '{"tag_ids": [1]}');
""".replace(r"\ESC", "\x1b")
MODEL = """
    [tables.file]
    files = [{ at = "{path}" }]
    rows = [{ table = "chunk", where = { collection = "file-{id}" } }]
    [tables.author]
    files = [{ at = "{picture}" }]
    [tables.kb_file]
    rows = [{ table = "file", where = { id = "{file_id}" } }]
    [tables.post]
    rows = [{ table = "tags", where = { id = "{tag}" } }]
"""


@pytest.fixture
async def db(empty_database, tmp_path):
    for number in range(1, 8):
        (tmp_path / f"canary{number}.pdf").touch()
    (tmp_path / "canary.png").touch()
    async with connect(empty_database) as connection:
        await connection.execute(SCHEMA.replace("ROOT", str(tmp_path)))
        yield connection


def warnings(report):
    return {(warning.rule.split(".")[1], warning.kind, warning.column) for warning in report.warnings}


async def test_check_counts_what_is_real_and_warns_of_missed_references_without_values(db, empty_database, tmp_path):
    (tmp_path / "model.toml").write_text(MODEL)
    before = sorted(tmp_path.iterdir())
    command = ("model", "check", tmp_path / "model.toml")
    text = await run_command(*command, database_url=empty_database, local_root=tmp_path, PYTHONIOENCODING="ascii")
    done = await run_command(*command, "--json", database_url=empty_database, local_root=tmp_path)

    assert (text.code, done.code) == (1, 1), text.err
    assert [tuple(rule.values())[:4] for rule in done.json["rules"]] == [
        ("tables.file.files[0]", "files", 10, 7),
        ("tables.file.rows[0]", "rows", 10, 4),
        ("tables.author.files[0]", "files", 6, 0),
        ("tables.kb_file.rows[0]", "rows", 3, 3),
        ("tables.post.rows[0]", "rows", 1, 1),
    ]
    assert {(each["rule"].split(".")[1], each["kind"], each["column"]) for each in done.json["warnings"]} == {
        ("file", "same_objects", 'öd "$1\x1b[2J.body'),
        ("author", "relative_locators", "author.picture"),
        ("author", "shared_locator", "author.picture"),
        ("kb_file", "foreign_key", "chat_file.file_id"),
        ("kb_file", "foreign_key", "label.code"),
        ("kb_file", "holds_key", "pin.target"),
        ("kb_file", "mentions_key", "note.data"),
        ("post", "column_name", "post.mainTagId"),
        ("post", "json_key", "post.extra"),
    }
    assert "public.chunk" in [index["table"] for index in done.json["indexes"]] and "public.chunk" in text.out
    assert "proves nothing" in text.out and "\x1b" not in text.out and not done.json["skipped"]
    values = ["canary", *(row["id"] for row in await db.fetch("SELECT id FROM file"))]
    assert [value for value in values if value in (text.out + done.out).lower()] == []
    assert sorted(tmp_path.iterdir()) == before
    assert not await db.fetchval("SELECT to_regnamespace('knowledge_lifecycle')")


async def test_a_reference_to_a_row_that_a_rule_cannot_match_is_no_warning(db):
    source = """
        [tables.kb_file]
        rows = [{ table = "file", where = { path = "{file_id}.pdf" } }]
        [tables.chat_file]
        rows = [{ table = "file", where = { path = "{file_id}.png" } }]
        [tables.author]
        rows = [{ table = "file", where = { "meta.picture" = "{picture}" } }]
    """
    found = warnings(await check(db, Settings(), source, 60))
    assert {table for table, _, column in found if column in ("pin.target", "note.data")} == {"kb_file"}


async def test_following_the_advice_ends_a_warning_and_migrate_builds_the_listed_indexes(db, empty_database, tmp_path):
    guards = 'unless = ["chat_file.file_id", "pin.target"], unless_mentioned = ["note.data"]'
    source = (
        MODEL.replace('"{picture}"', '"{picture}", store = "local", keep = ["canary.png"]')
        .replace('"{file_id}" }', f'"{{file_id}}" }}, {guards}')
        .replace('"{tag}" }', '"{tag}" }, unless = ["post.mainTagId"], unless_mentioned = ["post.extra"]')
        .replace("collection =", '"meta.file_id" =')
    )
    settings = Settings(local_root=str(tmp_path))
    report = await check(db, settings, source, 60)
    assert warnings(report) == {
        ("file", "same_objects", 'öd "$1\x1b[2J.body'),
        ("file", "nothing_found", None),
        ("file", "same_objects", "chunk.meta"),
        ("kb_file", "foreign_key", "label.code"),
        ("kb_file", "mentions_key", "chunk.collection"),
        ("post", "integer_mentions", "tags.id"),
    }

    source = f"ignore = {json.dumps([each.ignore for each in report.evidence])}\n{source}"
    await migrate(Settings(database_url=empty_database), print, source)
    built = await db.fetch("SELECT indexname FROM pg_indexes WHERE schemaname = 'public' AND indexname ~ '^ix_rec'")
    assert {(index.name, index.exists) for index in report.indexes} == {(name, False) for (name,) in built}
    assert {index.exists for index in (await check(db, settings, source, 60)).indexes} == {True}


async def test_a_reference_is_found_when_both_tables_are_far_larger_than_the_sample(db):
    await db.execute(
        """INSERT INTO file (id) SELECT md5(n::text)::uuid FROM generate_series(11, 60000) n;
           UPDATE note SET data = jsonb_build_array(jsonb_build_object('id', md5('60000')::uuid))"""
    )
    report = await check(db, Settings(), MODEL, 60)
    assert ("kb_file", "mentions_key", "note.data") in warnings(report)
    assert report.rules[1].sampled == 200 and report.rules[0].found is None and list(report.skipped) == ["the objects"]


async def test_what_cannot_be_read_is_named_and_hidden_rows_of_the_model_are_an_error(db, empty_database, tmp_path):
    settings, role = Settings(local_root=str(tmp_path)), f"reader_{uuid.uuid4().hex}"
    await db.execute(
        f"""CREATE ROLE {role}; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}; REVOKE ALL ON pin FROM {role};
            ALTER TABLE chat_file ENABLE ROW LEVEL SECURITY; SET ROLE {role}"""
    )
    async with connect(empty_database) as other, other.transaction():
        await other.execute("LOCK note")
        assert (await check(db, settings, MODEL, 60)).skipped == {
            "chat_file": "this login may not read every row",
            "note": "another transaction has locked it",
            "pin": "this login may not read every row",
        }
    late = await check(db, settings, MODEL, 0)
    assert {rule.found for rule in late.rules} == {None} and "time ran out" in late.skipped["file"]

    await db.execute(f"RESET ROLE; ALTER TABLE chunk ENABLE ROW LEVEL SECURITY; SET ROLE {role}")
    with pytest.raises(ReconcilerError, match=r"row security may hide rows of public\.chunk "):
        await check(db, settings, MODEL, 60)


async def test_exit_codes_tell_a_bad_file_from_a_database_that_does_not_suit(world, empty_database, tmp_path):
    (tmp_path / "good").write_text(MODEL)
    (tmp_path / "bad").write_text(MODEL.replace("where", "were"))
    for arguments, dsn, code, message in [
        (("check", tmp_path / "bad"), empty_database, 2, 'did you mean "where"?'),
        (("check", tmp_path / "good"), empty_database, 1, 'there is no table "file"'),
        (("check", tmp_path / "good"), world.dsn, 1, "does not apply here"),
        (("draft",), world.dsn, 1, "does not apply here"),
    ]:
        done = await world.cli("model", *arguments, database_url=dsn)
        assert (done.code, done.out) == (code, "") and message in done.err, done.err
