"""LangChain and LlamaIndex, beside a table of sources that belongs to the application."""

import json
from uuid import UUID

import pytest

from tests.apps.rig import Case, Part
from tests.apps.vector_stores import new_chroma, new_qdrant

pytestmark = pytest.mark.apps

# Each id that stays begins or ends with one that goes.
IDS = (1, 2, 3, 4, 10, 21, 32)


@pytest.fixture(params=["pgvector", "chroma", "qdrant"])
def store(request, rig):
    """The variables that tell a program of its store."""
    if request.param == "pgvector":
        yield {}
        return
    with {"chroma": new_chroma, "qdrant": new_qdrant}[request.param]() as server:
        rig.settings["store_rag_url"] = server.url
        yield {"STORE": request.param, "PORT": server.port, "ANONYMIZED_TELEMETRY": "False"}


def install(rig, name, store):
    """LangChain's example for pgvector asks for the id of the user's collection."""
    edits = {}
    if store:
        name += f"-{store['STORE']}"
    elif name == "langchain":
        (id,) = rig.db.execute("SELECT uuid FROM langchain_pg_collection WHERE name = 'documents'").fetchone()
        edits[str(UUID(int=0))] = str(id)
    rig.install_example(name, edits)


@pytest.mark.parametrize("application", ["LangChain", "LlamaIndex"])
def test_a_deleted_source_can_no_longer_be_retrieved(rig, store, table, application):
    name = application.lower()

    def search(*arguments):
        return json.loads(rig.program(name, *arguments, **store))

    def parts(*ids):
        texts = [(each, f"{id}-{n}") for each in found for id in ids for n in range(3)]
        vectors = [Part("vectors", f"{s} {t}", lambda s=s, t=t: t in found[s]) for s, t in texts]
        return [rig.file(f"{id}.txt") for id in ids] + vectors

    def upload(file):
        if rig.bucket:
            rig.bucket.put(file)
            return f"s3://{rig.bucket.name}/{file}"
        (rig.uploads / file).write_text("text")
        return str(rig.uploads / file)

    rig.db.execute("CREATE TABLE document (id bigint PRIMARY KEY, path text)")
    for id in IDS:
        rig.db.execute("INSERT INTO document VALUES (%s, %s)", [id, upload(f"{id}.txt")])
    found = search("index", *IDS)
    install(rig, name, store)
    cases = {
        "DELETE FROM document WHERE id = 1": Case("One source row", parts(1), parts(10, 21)),
        "DELETE FROM document WHERE id IN (2, 3)": Case("Several rows in one statement", parts(2, 3), parts(32)),
        "WITH old AS (DELETE FROM document WHERE id = 4 RETURNING *) SELECT * INTO TEMP saved FROM old;"
        "INSERT INTO document TABLE saved": Case("A row that is then inserted again", [], parts(4)),
    }
    for statement, case in cases.items():
        case.assert_whole()
        rig.db.execute(statement)

    found = search("search")
    table.measure("Alone", cases.values())
    rig.reconciler("run", "--once")
    found = search("search")
    table.measure("With reconciler", cases.values())
    table.check(application, "Alone", "With reconciler")


@pytest.mark.parametrize("rig", ["volume"], indirect=True)
def test_a_source_can_be_indexed_again_and_another_collection_keeps_its_chunks(rig, store):
    def search(*arguments):
        found = json.loads(rig.program("langchain", *arguments, **store))
        return {name: sorted(texts) for name, texts in found.items()}

    rig.db.execute("CREATE TABLE document (id bigint PRIMARY KEY, path text); INSERT INTO document VALUES (1), (2)")
    search("index", 1, 2)
    before = search("other", 1, 3)
    install(rig, "langchain", store)
    # Only the short period has passed, so the ledger must go as early as the vectors do.
    rig.reconciler("policy", "set", "--grace", "1d", "--derived", "0s")
    rig.db.execute("DELETE FROM document WHERE id = 1")
    rig.reconciler("run", "--once")
    rest = ["2-0", "2-1", "2-2"]
    assert search("search") == dict.fromkeys(before, rest) | {"other": before["other"]}
    assert rig.db.execute("SELECT count(*) FROM upsertion_record WHERE namespace LIKE '%/other'").fetchone() == (6,)

    rig.db.execute("INSERT INTO document VALUES (1)")
    assert search("index", 1) == before
    rig.reconciler("sweep")
