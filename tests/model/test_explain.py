"""`model explain` says what the daemon then does, and `model graph` draws a model."""

import pytest

from reconciler.hosts.model import file
from reconciler.hosts.model.explain import explanation
from reconciler.hosts.model.explain.output import as_data
from reconciler.hosts.model.graph import mermaid
from reconciler.postgres.connection import connect
from reconciler.sandbox.postgres import Postgres
from reconciler.settings import Settings
from tests.support import backups
from tests.support.application import Application

TABLES = """
CREATE TABLE account (id int PRIMARY KEY, owner text, avatar text);
CREATE TABLE space (id int PRIMARY KEY, account int REFERENCES account ON DELETE CASCADE);
CREATE TABLE run (id int PRIMARY KEY, space int REFERENCES space ON DELETE CASCADE, stage text, kind text,
    photos text[], scan text, source text, owner text, blobs jsonb);
CREATE TABLE version (id int PRIMARY KEY, location text);
CREATE TABLE blob (id int PRIMARY KEY, name text, owner text);
CREATE TABLE variant (id int PRIMARY KEY, blob int REFERENCES blob, path text);
CREATE TABLE pin (id int PRIMARY KEY, name text, variant int, account int);
CREATE TABLE note (id int PRIMARY KEY, body text);
CREATE TABLE review (id int PRIMARY KEY, blob int REFERENCES blob);
CREATE TABLE log (id int PRIMARY KEY, account int REFERENCES account ON DELETE SET NULL);
INSERT INTO account VALUES (1, 'ann', 'default.png'), (2, 'ann', 'shared%20a.png');
INSERT INTO space VALUES (1, 1), (2, 2);
INSERT INTO run VALUES
    (1, 1, 'live', 'own', '{a.png,shared%20a.png,both.png,absent.png}', 'scan1', 'lent', 'ann', '[1,2,3,4,5,6,7,8]'),
    (2, 1, 'live', 'external', '{both.png,dead.png}', 'scan2', NULL, 'ann', NULL),
    (3, 2, 'live', 'own', NULL, NULL, NULL, 'ann', '[2]'),
    (4, 2, 'deleted', 'own', '{dead.png}', NULL, NULL, 'ann', '[1]'),
    (5, 1, 'live', 'own', '{held.png}', NULL, NULL, 'bob', NULL);
INSERT INTO version VALUES (1, 'runs/1/model');
INSERT INTO blob SELECT n, 'blob-' || n, CASE n WHEN 7 THEN 'bob' END FROM generate_series(1, 8) n;
INSERT INTO variant VALUES (1, 1, 'v1'), (5, 5, 'v5'), (50, 5, 'v50');
INSERT INTO pin VALUES (1, 'blob-3', 5, 2), (2, 'blob-8', NULL, 1);
INSERT INTO note VALUES (1, 'see a%2Fblob-4, not blob-11');
INSERT INTO review VALUES (1, 6); INSERT INTO log VALUES (1, 1);
"""
MODEL = """
min_age = "0s"
[tables.account]
tenant = "owner"
files = [{ at = "{avatar}", store = "local", keep = ["default.png", "runs/1/kept/"] }]
rows = [{ table = "pin", where = { account = "{id}" } }, { table = "log", where = { account = "{id}" } }]
[tables.run]
tenant = "owner"
deleted_when = { stage = "deleted" }
files = [{ under = "runs/{id}/", store = "local" }, { at = "{photos.*}", store = "local" },
         { at = "{scan|slice:0:4}/{scan}", store = "local", when = { kind = "own" } },
         { at = "{source}", store = "local", owns = false }]
[[tables.run.rows]]
table = "blob"
where = { id = "{blobs.*}" }
by = "name"
unless = ["pin.name"]
unless_mentioned = ["note.body"]
[tables.version]
files = [{ under = "{location}/", store = "local", owns = false }]
[tables.blob]
tenant = "owner"
files = [{ at = "{name}", store = "local" }]
rows = [{ table = "variant", where = { blob = "{id}" }, unless = ["pin.variant"] }]
[tables.variant]
files = [{ at = "{path}", store = "local" }]
"""
FILES = [
    *("default.png", "a.png", "shared%20a.png", "both.png", "dead.png", "held.png", "scan/scan1", "scan/scan2", "lent"),
    *("v1", "v5", "v50", "runs/1/a", "runs/1/deep/b", "runs/1/model/weights", "runs/1/kept/c", "runs/10/a", "runs/2/a"),
]
NAMES = ["account", "space", "run", "version", "blob", "variant", "pin", "note", "review", "log"]
EXPLAIN = ("model", "explain", "--table", "account", "--key", "1")


def nodes(tree):
    yield tree
    for child in tree["children"]:
        yield from nodes(child)


async def things(app):
    rows = await app.values(" UNION ALL ".join(f"SELECT '{name} ' || id FROM {name}" for name in NAMES))
    return rows | app.files()


@pytest.mark.slow
async def test_the_daemon_removes_what_explain_says_and_keeps_the_rest(application, tmp_path):
    app = application
    await app.app.execute(TABLES)
    app.put(*FILES, *(f"blob-{n}" for n in range(1, 9)))
    (model := tmp_path / "model.toml").write_text(MODEL.replace("[tables.blob]", '[tables.blob]\ngrace = "3d"'))
    assert "pass --model" in (await app.cli(*EXPLAIN)).err
    done = await app.cli(*EXPLAIN, "--model", model, "--json")
    assert done.code == 0, done.err
    early = done.json
    waits = {node["name"]: node["after_seconds"] / 3600 for node in nodes(early["tree"]) if node["kind"] == "rule"}
    assert (waits["tables.run.rows[0]"], waits["tables.blob.files[0]"], waits["tables.variant.files[0]"]) == (
        24,
        72,
        72,
    )
    assert await app.count("pg_namespace", "nspname = 'knowledge_lifecycle'") == 0

    await app.install(MODEL, accept=True)
    assert (await app.cli("hold", "place", "--organization", "bob")).code == 0
    done = await app.cli(*EXPLAIN, "--json")
    assert done.code == 0, done.err
    answer = done.json
    found = [node for node in nodes(answer["tree"]) if node["kind"] in ("row", "object")]
    assert {node["name"]: node.get("reason", node["fate"]) for node in found if node["fate"] != "removed"} == {
        "default.png": "keep",
        "runs/1/kept/c": "keep",
        "runs/1/model/weights": "shared",
        "shared%20a.png": "shared",
        "absent.png": "absent",
        "scan/scan2": "when",
        "lent": "not_owned",
        "held.png": "on_hold",
        "log 1": "detached",
        "blob 2": "still_owned",
        "blob 3": "linked",
        "blob 4": "mentioned",
        "blob 5": "child_stays",
        "blob 6": "row_referenced",
        "blob 7": "on_hold",
    }
    text = (await app.cli(*EXPLAIN)).out
    print(text)
    assert "blob 3: stays, because pin 1 links to it in pin.name" in text and answer["complete"]

    before = await things(app)
    await app.app.execute("DELETE FROM account WHERE id = 1")
    for _ in range(2):
        await app.make_due()
        await app.drain()
    assert before - await things(app) == {node["name"] for node in found if node["fate"] == "removed"}

    for table, key, code, words in (
        ("acount", "1", 2, 'did you mean "account"'),
        ("account", "x'y", 1, "no row"),
        ("run", "4", 1, "deleted_when"),
    ):
        done = await app.cli("model", "explain", "--table", table, "--key", key)
        assert done.code == code and words in done.err


@pytest.mark.slow
async def test_a_huge_chain_and_a_huge_folder_are_counted_and_not_listed(application, monkeypatch):
    app = application
    await app.app.execute(
        """CREATE TABLE node (id int PRIMARY KEY, parent int REFERENCES node);
           INSERT INTO node SELECT n, CASE WHEN n > 30 THEN 1 ELSE nullif(n - 1, 0) END
           FROM generate_series(1, 900) n"""
    )
    app.put(*(f"1/{n}" for n in range(100)))
    model = """[tables.node]
        files = [{ under = "{id}/", store = "local" }]
        rows = [{ table = "node", where = { parent = "{id}" } }]"""

    async def explain():
        async with connect(app.dsn) as db:
            return as_data(await explanation.explain(db, Settings(local_root=str(app.root)), model, "node", "1"))

    answer = await explain()
    assert answer["complete"] and answer["totals"]["removed"] == {"rows": 900, "objects": 100}
    assert len(list(nodes(answer["tree"]))) < 200 and "refuses this delete" in answer["notes"][0]
    monkeypatch.setattr(explanation, "MOST", 50)
    assert not (await explain())["complete"]


@pytest.mark.slow
async def test_a_standby_explains_and_draws_the_installed_model(tmp_path):
    with Postgres() as server:
        async with Application(server.url(), tmp_path / "uploads") as app:
            await app.install(
                '[tables.account]\nfiles = [{ at = "{avatar}", store = "local" }]',
                "CREATE TABLE account (id int PRIMARY KEY, avatar text)",
            )
            await app.app.execute("INSERT INTO account VALUES (1, '[red]\x1b.png')")
            app.put("[red]\x1b.png")
            with backups.clone(server, "--write-recovery-conf") as standby:
                done = await app.cli(*EXPLAIN, database_url=standby.url())
                assert r"object [red]\x1b.png: removed" in done.out, done.err
                assert "t1 --> o1" in (await app.cli("model", "graph", database_url=standby.url())).out


def test_a_graph_keeps_names_as_text():
    model = """
        [tables.'a"] --> <b>`x`']
        grace = "30d"
        deleted_when = { gone_at = { null = false } }
        files = [{ under = "{id|pad:3}/", store = "s3", owns = false }]
        rows = [{ table = "public.end", where = { a_id = "{id}" }, unless = ["end.b"], when.kind = ["a\\n%%", 1] }]"""
    assert list(mermaid(file.parse(model))) == [
        "flowchart LR",
        '  t1["a#34;#93; --#62; #60;b#62;#96;x#96;<br>deleted when gone_at is not null<br>grace 30d"]',
        '  t2["end"]',
        '  o1[("all under {id#124;pad#58;3}/<br>in s3")]',
        '  t1 -.->|"only keeps"| o1',
        '  t1 -->|"a_id = {id}<br>when kind = a#92;n#37;#37; or 1"| t2',
        '  t2 -.->|"b links"| t2',
    ]
