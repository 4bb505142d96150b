"""Each truncated table can be approved by itself."""

import pytest

TABLES = """
CREATE TABLE doc AS SELECT 'doc.pdf' AS path;
CREATE TABLE "Old draft" AS SELECT 'draft.pdf' AS path;
"""
RULE = 'files = [{ at = "{path}", store = "local" }]\n'


@pytest.mark.slow
async def test_two_truncated_tables_are_approved_one_by_one(application):
    app = application
    app.put("doc.pdf", "draft.pdf")
    await app.install(f'[tables.doc]\n{RULE}[tables."Old draft"]\n{RULE}', TABLES)
    await app.app.execute('TRUNCATE doc, "Old draft"')
    assert (await app.cli("resume", "--table", "doc")).code == 2
    assert (await app.cli("resume", "--approve", "--table", "dog")).code == 1

    done = await app.cli("resume", "--approve", "--table", "Old draft", "--json")
    assert (done.json["approved"]["events"], done.json["approved"]["rows"]) == (1, 1)
    await app.drain()
    assert (app.files(), await app.states()) == ({"doc.pdf"}, [("retry_scheduled", "awaiting_approval")])

    assert (await app.cli("resume", "--approve", "--table", "public.doc")).code == 0
    await app.clean()
    assert app.files() == set()
