"""A row stays while some text mentions its key."""

import asyncio
import json
import uuid

import pytest

from reconciler.errors import ReconcilerError
from tests.support.library import APPROVE
from tests.support.process import until

TABLES = """
CREATE TABLE file (id text PRIMARY KEY, data text);
CREATE TABLE link (file_id text);
CREATE TABLE note (data json);
"""
MODEL = """
[tables.file]
files = [{ at = "{id}", store = "local" }]
[[tables.link.rows]]
table = "file"
where = { id = "{file_id}" }
unless_mentioned = ["note.data", "file.data"]
"""
UUID = str(uuid.UUID(int=0xABCDEF << 100))


@pytest.fixture
async def app(application):
    await application.install(MODEL, TABLES)
    return application


async def unlink(app, *keys, mentioned=()):
    app.put(*keys)
    await app.app.execute("INSERT INTO file SELECT key, key FROM unnest($1::text[]) key", keys)
    await app.app.executemany("INSERT INTO note VALUES ($1)", [(json.dumps({"id": key}),) for key in mentioned])
    await app.app.execute("INSERT INTO link SELECT unnest($1::text[])", keys)
    await app.app.execute("DELETE FROM link")


async def test_a_mention_is_a_whole_token_in_the_decoded_text(app):
    cases = [
        (UUID, f"/files/{UUID.upper()}/content", True),
        (UUID, f"file-{UUID}_a.pdf를", True),
        (UUID, f"{UUID}0 x{UUID}", False),
        (UUID, json.dumps(json.dumps(f"see\n{UUID}")), True),
        (UUID, UUID.replace("-", "\\u002d"), True),
        (UUID, f"a%2F{UUID}%EB%A5%BC", True),
        ("12", "[123, 312, 1.2]", False),
        ("12", '{"a":12}', True),
        ("abc", "ABC", False),
        ("name", "C:\\dir\\name", True),
        ("doc-1", "doc-12 mydoc-1 doc 1", False),
        ("doc-1", "x-doc-1.", True),
        ('a "b" (c)+\\', json.dumps('a "b" (c)+\\'), True),
        ("보고서😀", json.dumps("\0\ud800 보고서😀"), True),
        ("보고서", "보고", False),
        ("é보😀.pdf", "%ED%A0%80%C0%80%FF/%c3%a9%EB%B3%B4%F0%9F%98%80.pdf%", True),
    ]
    for key, text, expected in cases:
        found = await app.db.fetchval(
            """SELECT knowledge_lifecycle.mentioned_keys(format('SELECT NULL::text, %L::text', $1::text), $2)
               FROM set_config('search_path', 'knowledge_lifecycle', false)""",
            *(text, [key, "unrelated-key", str(uuid.UUID(int=1))]),
        )
        assert found == [key] * expected, text


async def test_a_mentioned_row_is_remembered_until_it_is_gone_linked_or_no_longer_mentioned(app):
    kept = ("deleted", "linked", "released", "still")
    await unlink(app, "free", *kept, mentioned=kept)
    await app.clean()
    assert (
        app.files()
        == set(kept)
        == await app.values("SELECT key FROM knowledge_lifecycle.remembered WHERE key IS NOT NULL")
    )
    assert await app.totals() == {"rows_deleted": 1, "rows_mentioned": 4, "objects_deleted": 1}

    await app.app.execute(
        """DELETE FROM file WHERE id = 'deleted'; INSERT INTO link VALUES ('linked');
           DELETE FROM note WHERE data ->> 'id' IN ('linked', 'released')"""
    )
    await app.clean()
    assert app.files() == {"linked", "still"}
    assert await app.values("SELECT key FROM knowledge_lifecycle.remembered WHERE key IS NOT NULL") == {"still"}

    await app.install(MODEL.replace("unless_mentioned", "# unless_mentioned"), accept=True)
    await app.clean()
    assert (app.files(), await app.count("knowledge_lifecycle.remembered", "key IS NOT NULL")) == ({"linked"}, 0)


@pytest.mark.parametrize("remembered", [False, True])
async def test_rows_that_mention_only_each_other_go_together(app, remembered):
    await unlink(app, "one", "two", "three", "four", mentioned=["three", *["one"] * remembered])
    await app.app.execute(
        "UPDATE file SET data = CASE id WHEN 'one' THEN 'two' WHEN 'two' THEN 'one' WHEN 'three' THEN 'four' END"
    )
    await app.clean()
    assert len(app.files()) == (4 if remembered else 2)
    await app.app.execute("DELETE FROM note WHERE data ->> 'id' = 'one'")
    await app.clean()
    assert app.files() == {"three", "four"}


@pytest.mark.slow
async def test_the_daemon_scans_at_once_and_again_after_a_day_under_any_time_limit(app):
    await unlink(app, "free", "kept", mentioned=["kept"])
    worker = await app.login("worker")
    await app.db.execute(
        f"""ALTER ROLE {worker.split(":")[1][2:]} SET statement_timeout = '3s';
            UPDATE knowledge_lifecycle.model_rules SET mentions = mentions
                || ' UNION ALL SELECT NULL, pg_sleep(3.1)::text FROM public.file WHERE id = ''free'' '"""
    )
    app.start(database_url=worker)
    await until(lambda: app.files() == {"kept"})
    await app.db.execute(
        "DELETE FROM note; UPDATE knowledge_lifecycle.remembered SET checked_at = now() - '25h'::interval"
    )
    await until(lambda: not app.files())


async def test_a_scan_that_fails_keeps_everything(app):
    await unlink(app, "free", mentioned=["other"])

    async def scan_is_past_its_deadlock_check():
        return scan.done() or await app.count("pg_locks", "waitstart < clock_timestamp() - interval '1.2 s'")

    # The scan has locked `file` and waits for `note`. It must give way before the migration could be the victim.
    await app.app.execute("BEGIN; ALTER TABLE note ADD title text")
    scan = asyncio.create_task(app.drain())
    await until(scan_is_past_its_deadlock_check)
    await app.app.execute("ALTER TABLE file ADD title text; COMMIT")
    with pytest.raises(ReconcilerError, match="scan for mentions failed"):
        await scan

    await app.db.execute(
        "UPDATE knowledge_lifecycle.model_rules SET mentions = 'SELECT NULL, (1 / (random() * 0))::text';"
        "UPDATE knowledge_lifecycle.declared_model SET next_scan_at = now()"
    )
    with pytest.raises(ReconcilerError, match="scan for mentions failed"):
        await app.drain()
    assert app.files() == {"free"}
    assert await app.states() == [("retry_scheduled", "awaiting_scan")]


async def test_truncating_a_table_of_mentions_holds_its_rule_back(app):
    await unlink(app, "old", mentioned=["old"])
    await app.clean()
    await app.app.execute("TRUNCATE note")
    await unlink(app, "new", "free")
    await app.drain()
    assert app.files() == {"old", "new", "free"}
    assert set(await app.states()) == {("retry_scheduled", "awaiting_approval")}

    await app.app.execute("""INSERT INTO note VALUES ('["old", "new"]')""")
    await app.db.execute(APPROVE)
    await app.clean()
    assert app.files() == {"old", "new"}
