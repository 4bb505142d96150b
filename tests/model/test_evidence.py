"""Checked against the data: a rule does not run while the database shows a reference that the model lacks."""

import json
import re

import pytest

from tests.support.process import until

TABLES = """
CREATE TABLE doc (id int PRIMARY KEY, path text);
CREATE TABLE page (id uuid PRIMARY KEY, doc int);
CREATE TABLE photo (path text);
INSERT INTO doc VALUES (1, 'a/secret 1.pdf'), (2, 'a/비밀 2.pdf');
INSERT INTO page SELECT md5(id::text)::uuid, id FROM doc;
INSERT INTO photo VALUES ('p.png');
"""
MODEL = """
min_age = "0s"
[[tables.doc.files]]
at = "{path}"
store = "local"
[[tables.photo.files]]
at = "{path}"
store = "local"
[[tables.doc.rows]]
table = "page"
where = { doc = "{id}" }
"""
FILES = {"a/secret 1.pdf", "a/비밀 2.pdf", "p.png"}
HISTORY = "CREATE TABLE history AS SELECT path FROM doc"
REMARK = "CREATE TABLE remark (page uuid REFERENCES page ON DELETE CASCADE)"


@pytest.fixture
async def app(application, tmp_path):
    await application.app.execute(TABLES)
    application.put(*FILES)

    async def run(*command, model=MODEL):
        (tmp_path / "model.toml").write_text(model)
        return await application.cli(*command, tmp_path / "model.toml")

    async def entries(model=MODEL):
        done = await run("model", "check", "--json", model=model)
        found = {each["ignore"] for each in done.json["warnings"] if "ignore" in each}
        assert done.code == bool(found) and not done.json["skipped"]
        return found

    application.run, application.entries = run, entries
    return application


@pytest.mark.parametrize(
    ("change", "entry"),
    [
        (HISTORY, "history.path -> doc"),
        ("CREATE TABLE album AS SELECT array_agg(path) AS paths FROM doc", "album.paths -> doc"),
        ("CREATE TABLE log AS SELECT d AS was FROM doc d", "log.was -> doc"),
        ("ALTER TABLE page ADD next uuid; UPDATE page SET next = md5((3 - doc)::text)::uuid", "page.next -> page"),
        ("CREATE SCHEMA s; CREATE TABLE s.log AS SELECT 'ROOT/' || path AS at FROM doc", "s.log.at -> doc"),
        (r"""CREATE TABLE post AS SELECT '{"a": ["a\/\ube44\ubc00 2.pdf"]}'::json AS body""", "post.body -> doc"),
        ("CREATE TABLE post AS SELECT '![](https://x.example/m/a/secret%201.pdf)' AS body", "post.body -> doc"),
        ("ALTER TABLE doc ADD was text; UPDATE doc SET was = 'p.png'", "doc.was -> photo"),
        (
            """CREATE TABLE copy (doc int REFERENCES doc ON DELETE CASCADE, path text);
               INSERT INTO copy SELECT 3 - id, path FROM doc""",
            "copy.path -> doc",
        ),
        (REMARK, "remark.page -> page"),
        (REMARK.replace("CASCADE", "SET NULL"), "remark.page -> page"),
        ("CREATE TABLE pin AS SELECT upper(id::text) AS page FROM page", "pin.page -> page"),
        ("CREATE TABLE note AS SELECT jsonb_agg(id) AS body FROM page", "note.body -> page"),
        ("ALTER TABLE photo ALTER path SET DEFAULT 'p.png'", "default_locator: photo at {path}"),
        ("INSERT INTO photo SELECT 'p.png' FROM generate_series(1, 5)", "shared_locator: photo at {path}"),
        ("UPDATE photo SET path = 'other.png'", "nothing_found: photo at {path}"),
        ("INSERT INTO photo SELECT 'nfs/' || n FROM generate_series(1, 4) n", "empty_folder: photo at {path}"),
        ("UPDATE page SET doc = -doc", "nothing_found: doc to page where doc = {id}"),
        ("INSERT INTO photo VALUES ('link.png')", "symbolic_link: photo at {path}"),
        ("CREATE PUBLICATION everything FOR ALL TABLES", "publication: everything"),
    ],
)
async def test_migrate_refuses_evidence_until_it_is_answered(app, change, entry):
    (app.root / "link.png").symlink_to("a/secret 1.pdf")
    await app.db.execute(change.replace("ROOT", str(app.root)))
    refused = await app.run("migrate", "--model")
    assert refused.code == 1 and f"ignore = [{json.dumps(entry)}]" in refused.err and "At stake" in refused.err
    assert "secret" not in refused.err and not await app.db.fetchval("SELECT to_regnamespace('knowledge_lifecycle')")
    assert await app.entries() == {entry}
    await app.install(f"ignore = [{json.dumps(entry)}]\n{MODEL}")
    assert await app.count("knowledge_lifecycle.model_evidence") == 0


@pytest.mark.parametrize(
    "change",
    [
        HISTORY,
        "CREATE TABLE log AS SELECT 'ROOT/' || path AS at FROM doc",
        REMARK,
        "CREATE TABLE note AS SELECT jsonb_agg(id) AS body FROM page",
    ],
)
@pytest.mark.slow
async def test_the_lines_that_it_prints_are_an_answer(app, change):
    await app.app.execute(change.replace("ROOT", str(app.root)))
    lines = re.findall(r"^ {7}(?!ignore)(.*\n)", (await app.run("migrate", "--model")).err, re.MULTILINE)
    assert lines and await app.entries(MODEL + "".join(lines)) == set()


async def test_what_is_no_evidence_blocks_nothing(app):
    await app.db.execute(
        """CREATE EXTENSION vector; CREATE SCHEMA tools; CREATE EXTENSION citext SCHEMA tools;
           CREATE TABLE tools.log AS SELECT path FROM doc; CREATE TEMP TABLE copy AS SELECT path FROM doc;
           CREATE TABLE cited (doc int REFERENCES doc ON DELETE CASCADE, source text);
           INSERT INTO cited SELECT id, path FROM doc;
           ALTER TABLE page ADD source text; UPDATE page SET source = (SELECT path FROM doc WHERE id = doc);
           CREATE TABLE chunk (id uuid PRIMARY KEY, doc int, embedding vector(1));
           INSERT INTO chunk SELECT gen_random_uuid(), id FROM doc; CREATE TABLE answer AS SELECT id FROM chunk;
           CREATE TABLE word AS SELECT doc, id AS page FROM page;
           ALTER TABLE page ADD first uuid;
           INSERT INTO page (id, doc, first) SELECT gen_random_uuid(), doc, id FROM page;
           CREATE TABLE unused (photo_id int); CREATE TABLE strict (page uuid REFERENCES page);
           ALTER TABLE photo ALTER path SET DEFAULT 'p.png';
           INSERT INTO photo SELECT 'p.png' FROM generate_series(1, 9);
           INSERT INTO doc VALUES (3, 'b/lost.pdf'), (4, 'copy of p.png'), (5, 'https://x.example/a/secret%201.pdf')"""
    )
    model = MODEL.replace("[[tables.doc.rows]]", 'keep = ["p.png"]\n[[tables.doc.rows]]') + (
        """[[tables.doc.rows]]\ntable = "chunk"\nwhere = { doc = "{id}" }
           [[tables.doc.rows]]\ntable = "word"\nwhere = { doc = "{id}" }
           [[tables.doc.rows]]\ntable = "unused"\nwhere = { photo_id = "{id}" }
           [[tables.doc.files]]\nat = "thumbs/{path}"\nstore = "local"\noptional = true"""
    )
    assert await app.entries(model) == set()


async def test_an_entry_is_read_as_people_write_it_and_a_wrong_one_is_named(app):
    await app.app.execute(HISTORY)
    assert await app.entries(f'ignore = [" public.history.path->public.doc"]\n{MODEL}') == set()
    done = await app.run("model", "check", model=f'ignore = ["histroy.path -> doc"]\n{MODEL}')
    assert done.code == 1 and 'did you mean "history.path"?' in done.out
    for model, message in (('ignore = ["history"]' + MODEL, "such as"), (MODEL + "ignore = []", "top of the file")):
        done = await app.run("model", "check", model=model)
        assert done.code == 2 and message in done.err


@pytest.mark.parametrize(
    ("change", "entry", "files", "pages"),
    [
        (HISTORY, "history.path -> doc", FILES - {"p.png"}, 0),
        (REMARK, "remark.page -> page", set(), 2),
        ("ALTER TABLE page ADD parent uuid REFERENCES page ON DELETE SET NULL", "page.parent -> page", set(), 2),
    ],
)
@pytest.mark.slow
async def test_a_reference_that_is_added_later_holds_back_only_its_rule(app, change, entry, files, pages):
    await app.install(MODEL)
    worker = await app.login("worker")
    await app.app.execute(f"{change}; DELETE FROM doc; DELETE FROM photo")
    done = await app.cli("run", "--once", database_url=worker)
    assert (done.code, app.files(), await app.count("page")) == (0, files, pages)
    assert await app.states() == [("retry_scheduled", "needs_review")]
    doctor, again = await app.cli("doctor", database_url=worker), await app.cli("migrate")
    assert (doctor.code, again.code) == (1, 0) and entry in doctor.out and entry in again.out
    assert "secret" not in done.out + done.err + doctor.out
    assert (await app.run("migrate", "--model")).code == 1
    await app.drain()
    assert (app.files(), await app.count("page")) == (files, pages)

    await app.install(f"ignore = [{json.dumps(entry)}]\n{MODEL}")
    await app.drain()
    assert (app.files(), await app.count("page"), await app.states()) == (set(), 0, [])


@pytest.mark.slow
async def test_a_running_daemon_looks_before_it_acts_and_goes_on_when_the_reference_is_gone(app):
    await app.install(MODEL)
    daemon = app.start(database_url=await app.login("worker"))
    await daemon.wait_for("started")
    await app.app.execute(f"{HISTORY}; DELETE FROM doc WHERE id = 1")
    await until(lambda: held(app))
    assert app.files() == FILES
    await until(lambda: daemon.metric("reconciler_rules_in_review"))
    await app.app.execute("ALTER TABLE history DROP path")
    await until(lambda: app.files() == FILES - {"a/secret 1.pdf"})


async def held(app):
    return await app.states() == [("retry_scheduled", "needs_review")]


async def test_the_daily_look_finds_a_column_that_has_been_filled_since(app):
    await app.install(MODEL, "CREATE TABLE history (path text)", at_once=False)
    await app.app.execute("INSERT INTO history SELECT path FROM doc; DELETE FROM doc")
    await app.pass_time("25 hours")
    assert app.files() == FILES and await held(app)


async def test_a_new_table_is_looked_at_again_once_it_has_rows(app):
    await app.install(MODEL)
    await app.app.execute("CREATE TABLE history (path text)")
    await app.drain()
    await app.app.execute("INSERT INTO history SELECT path FROM doc; DELETE FROM doc")
    await until(lambda: app.count("knowledge_lifecycle.model_review", "due_at < now()"))
    await app.drain()
    assert app.files() == FILES and await held(app)


async def test_no_rule_runs_while_the_look_cannot_be_made(app):
    await app.install(MODEL)
    await app.app.execute(f"{HISTORY}; DELETE FROM doc")
    await app.app.execute("BEGIN; LOCK history")
    daemon = app.start()
    await daemon.wait_for("scan_failed")
    await until(lambda: app.count("knowledge_lifecycle.cleanup_events", "safe_reason_code = 'awaiting_scan'"))
    assert app.files() == FILES
