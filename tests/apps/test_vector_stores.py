"""LangChain and LlamaIndex, beside a table of sources that belongs to the application."""

import json

import pytest

from tests.apps.rig import Case, Part

pytestmark = pytest.mark.apps

# Each id that stays begins or ends with one that goes.
IDS = (1, 2, 3, 4, 10, 21, 32)


@pytest.mark.parametrize("application", ["LangChain", "LlamaIndex"])
def test_a_deleted_source_can_no_longer_be_retrieved(rig, table, application):
    name = application.lower()

    def search(*arguments):
        return json.loads(rig.program(name, *arguments))

    def parts(*ids):
        texts = [(store, f"{id}-{n}") for store in found for id in ids for n in range(3)]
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
    rig.install_example(name)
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
