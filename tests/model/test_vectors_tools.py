"""`model check`, `doctor`, `model explain` and `model graph` on `vectors` rules."""

import pytest

from reconciler.hosts.model import file
from reconciler.hosts.model.check import check
from reconciler.hosts.model.graph import mermaid
from reconciler.postgres.connection import connect
from reconciler.settings import Settings
from tests.support.vector_tables import vector_tables

TABLES = """
CREATE TABLE shelf (id text PRIMARY KEY);
CREATE TABLE doc (id text PRIMARY KEY, shelf text REFERENCES shelf ON DELETE CASCADE, digest text, kind text);
CREATE TABLE draft (id text PRIMARY KEY);
INSERT INTO shelf VALUES ('canary1'), ('canary2');
INSERT INTO doc VALUES ('canary-a', 'canary1', 'x', 'own'), ('canary-b', 'canary1', 'y', 'lent'),
    ('canary-c', 'canary2', 'y', 'own');
"""
MODEL = """
[tables.shelf]
vectors = [{ store = "rag", collection = "shelf-{id}", drop = true }]
[tables.doc]
vectors = [
  { store = "rag", collection = "shelf-{shelf}", where = { doc_id = "{id}" } },
  { store = "rag", collection = "passages", where = { digest = "{digest}" } },
  { store = "rag", collection = "titles", id = "{id}", when = { kind = "own" } },
  { store = "rag", collection = "notes-{id}", drop = true, optional = true },
]
"""


def fill(chroma):
    chroma.add("shelf-canary1", {n: {"doc_id": f"canary-{'aab'[n]}", "page": n} for n in range(3)})
    chroma.add("shelf-canary2", {3: {"doc_id": "canary-c", "page": 0, "canary_tag": "x"}})
    chroma.add("passages", {n: {"digest": "xxyyy"[n]} for n in range(5)})
    chroma.add("titles", {f"canary-{name}": {} for name in "abc"})


@pytest.fixture
async def checked(empty_database, chroma, monkeypatch):
    async with connect(empty_database) as db:
        await db.execute(f"SET search_path = public; {TABLES}")

        async def checked(rule, table="doc", url=chroma.url):
            monkeypatch.setenv("RECONCILER_STORE_RAG_URL", url)
            source = rule if "[tables" in rule else f'[tables.{table}]\nvectors = [{{ store = "rag", {rule} }}]'
            report = await check(db, Settings.load(), source, 60)
            assert "canary" not in repr(report)
            return report

        checked.db = db
        yield checked


async def test_a_vectors_rule_that_leads_to_nothing_is_evidence_with_the_real_keys(checked, chroma):
    misspelt = 'collection = "shelf-{shelf}", where = { docId = "{id}" }'
    chroma.create("passages")
    early = await checked(misspelt)
    assert not early.evidence and "still empty" in early.warnings[0].detail

    fill(chroma)
    right = await checked(MODEL)
    assert [(each.sampled, each.found) for each in right.rules] == [(2, 2), (3, 3), (3, 3), (2, 2), (3, 0)]
    assert not right.warnings and not right.skipped and all(each.derived for each in right.rules)

    for rule, hint, lines in [
        (misspelt, 'have the keys "doc_id", "page".', ['where = {doc_id = "{id}"}']),
        ('collection = "titles", where = { doc_id = "{id}" }', "no key in common", ['id = "{id}"']),
        ('collection = "passages", id = "{id}"', 'the keys "digest"', ["optional = true"]),
        ('collection = "pasages", where = { digest = "{digest}" }', 'did you mean "passages"', ["optional = true"]),
        ('collection = "doc-{id}", drop = true', "model draft", ["optional = true"]),
        ('collection = "a/{id}", drop = true', "model draft", ["optional = true"]),
    ]:
        (found,) = (await checked(rule)).evidence
        assert found.kind == "nothing_found" and hint in found.detail and list(found.lines) == lines, found
    (found,) = (await checked(misspelt)).evidence
    ignoring = f'ignore = ["{found.ignore}"]\n[tables.doc]\nvectors = [{{ store = "rag", {misspelt} }}]'
    for excused in (checked(ignoring), checked(f"{misspelt}, optional = true")):
        assert not (await excused).warnings
    assert not (await checked('collection = "draft-{id}", drop = true', "draft")).warnings

    # A wrong database answers as if its collections were missing.
    away = await checked(misspelt, url=f"{chroma.url}-wrong")
    assert not away.warnings and away.rules[0].found is None and "cannot be asked" in away.skipped["the rag store"]
    unset = await checked(misspelt, url="")
    assert not unset.evidence and "RECONCILER_STORE_RAG_URL" in unset.skipped["the vectors in the rag store"]


async def test_a_collection_in_this_database_that_cites_its_owner_is_no_evidence(checked):
    await checked.db.execute(
        """CREATE EXTENSION vector;
           CREATE TABLE paper (id uuid PRIMARY KEY, draft text);
           INSERT INTO draft VALUES ('1'); INSERT INTO paper VALUES (md5('1')::uuid, '1');
           CREATE TABLE index_1 AS SELECT id AS paper_id, '[1]'::vector AS embedding FROM paper;
           CREATE TABLE index_of_citations AS SELECT id AS paper_id FROM paper;
           CREATE TABLE other AS TABLE index_1"""
    )
    model = """[tables.draft]
        rows = [{ table = "paper", where = { draft = "{id}" } }]
        [tables.paper]
        vectors = [{ store = "rag", collection = "index_{draft}", where = { paper_id = "{id}" } }]"""
    found = {each.ignore for each in (await checked(model, url="")).evidence}
    assert found == {"index_of_citations.paper_id -> paper", "other.paper_id -> paper"}


@pytest.mark.slow
async def test_a_foreign_key_that_follows_a_stores_deletes_is_evidence(checked, server_url):
    rule = 'collection = "passages", where = { "metadata.doc" = "{id}" }'
    async with vector_tables(server_url) as tables:
        tables.add("passages", {1: {"doc": "canary-a"}})
        tables.db.execute(
            """CREATE TABLE quote (id int PRIMARY KEY, passage text REFERENCES passages ON DELETE CASCADE)
                   PARTITION BY LIST (id);
               CREATE TABLE quotes PARTITION OF quote DEFAULT;
               CREATE TABLE vote (id int PRIMARY KEY, quote int REFERENCES quote ON DELETE SET NULL);
               CREATE TABLE safe (vote int REFERENCES vote ON DELETE CASCADE, passage text REFERENCES passages)"""
        )
        (found,) = (await checked(rule, url=tables.url)).evidence
        assert found.kind == "foreign_key" and '"quote", "vote" in' in found.detail, found
        ignoring = f'ignore = ["{found.ignore}"]\n[tables.doc]\nvectors = [{{ store = "rag", {rule} }}]'
        assert not (await checked(ignoring, url=tables.url)).warnings
        assert not (
            await checked('collection = "passages{kind}", id = "{id}", optional = true', url=tables.url)
        ).warnings


def flattened(node):
    if "fate" in node and node["kind"] != "row":
        yield node["name"], (node.get("count"), node.get("reason", node["fate"]))
    for child in node["children"]:
        yield from flattened(child)


@pytest.mark.slow
async def test_explain_says_what_the_daemon_then_does_to_vectors(application, chroma, monkeypatch):
    app = application
    fill(chroma)
    monkeypatch.setenv("RECONCILER_STORE_RAG_URL", chroma.url)
    await app.install(MODEL, TABLES)
    command = ("model", "explain", "--table", "shelf", "--key", "canary1")
    data = (await app.cli(*command, "--json")).json
    assert dict(flattened(data["tree"])) == {
        "shelf-canary1 in rag": (None, "removed"),
        "of shelf-canary1 in rag": (3, "removed"),
        "of passages in rag with digest = x": (2, "removed"),
        "of passages in rag with digest = y": (3, "still_owned"),
        "of titles in rag with id = canary-a": (1, "removed"),
        "of titles in rag with id = canary-b": (1, "when"),
        "notes-canary-a in rag": (None, "absent"),
        "notes-canary-b in rag": (None, "absent"),
    }
    assert data["complete"] and data["totals"]["removed"] == {"rows": 3, "collections": 1, "records": 6}
    text = (await app.cli(*command)).out
    assert "2 records of passages in rag with digest = x: removed" in text and "4 records would stay" in text
    away = (await app.cli(*command, "--json", store_rag_url=f"{chroma.url}-wrong")).json
    assert not away["complete"] and away["totals"]["removed"] == {"rows": 3}

    await app.app.execute("DELETE FROM shelf WHERE id = 'canary1'")
    await app.clean()
    left = {name: chroma.ids(name) for name in chroma.collections()}
    assert left == {"shelf-canary2": {"3"}, "passages": {"2", "3", "4"}, "titles": {"canary-b", "canary-c"}}


@pytest.mark.slow
async def test_doctor_notices_that_records_have_got_another_key(application, chroma, monkeypatch):
    app = application
    fill(chroma)
    monkeypatch.setenv("RECONCILER_STORE_RAG_URL", chroma.url)
    await app.install(MODEL, TABLES)

    async def findings(**settings):
        done = await app.cli("doctor", "--json", **settings)
        assert "canary" not in done.out
        return done.code, [each for each in done.json["findings"] if each["check"] == "vectors"]

    _, found = await findings()
    assert [(each["level"], each["counts"]["found"]) for each in found] == [("ok", n) for n in (2, 3, 3, 2, 0)]
    chroma.drop("passages")
    chroma.add("passages", {n: {"hash": "x"} for n in range(2)})
    code, found = await findings()
    (problem,) = [each for each in found if each["level"] != "ok"]
    assert code == 1 and problem["level"] == "problem" and 'where = {hash = "{digest}"}' in problem["fix"]
    code, found = await findings(store_rag_url=None)
    assert code == 1 and [each["level"] for each in found] == ["skipped"]


def test_a_graph_draws_collections_and_records():
    lines = [line.strip() for line in mermaid(file.parse(MODEL))]
    assert {'o1[("shelf-{id}<br>in rag")]', 't1 -->|"drops"| o1', 't2 -->|"doc_id = {id}"| o2'} <= set(lines)


@pytest.mark.slow
async def test_explain_keeps_a_record_that_a_live_row_owns_too(application, qdrant):
    app = application
    app.settings["store_rag_url"] = qdrant.url
    await app.install(
        '[tables.shelf]\ntenant = "id"\n'
        '[tables.doc]\nvectors = [{ store = "rag", collection = "all", where = { doc = "{id}" } }]',
        TABLES,
    )
    a, b, c = (f"canary-{name}" for name in "abc")
    qdrant.add("all", {n: {"doc": owners} for n, owners in enumerate([a, [a, b], [a, c], [c, a], [b, 1.5], c])})
    data = (await app.cli("model", "explain", "--table", "shelf", "--key", "canary1", "--json")).json
    assert sorted(fate for _, fate in flattened(data["tree"])) == [
        (1, "removed"),
        (1, "removed"),
        (1, "still_owned"),
        (2, "still_owned"),
    ]
    await app.app.execute("DELETE FROM shelf WHERE id = 'canary1'")
    await app.clean()
    assert qdrant.ids("all") == {"2", "3", "4", "5"} and data["totals"]["removed"]["records"] == 2
