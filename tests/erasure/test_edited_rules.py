"""What was kept follows an edited rule, unless its keeper may only have left the model's sight."""

import pytest

from reconciler.schema.migrate import migrate
from tests.support.proofs import row_reasons

REMEMBERED = "knowledge_lifecycle.remembered"
TABLES = "CREATE TABLE doc (id int PRIMARY KEY, shelf text, path text); CREATE TABLE archive (path text)"


def model(**templates):
    rules = (f'[tables.{name}]\nfiles = [{{ at = "{at}", store = "local" }}]' for name, at in templates.items())
    return "\n".join(['min_age = "0s"', *rules])


async def change(app, **templates):
    said = []
    await migrate(app.load(), said.append, model(**templates))
    return " ".join(said)


@pytest.mark.parametrize("at", ["s/{path}", "{shelf}/{path}"])
@pytest.mark.slow
async def test_a_shared_object_is_remembered_in_its_new_place_but_no_proof_vouches_for_the_old_one(application, at):
    app = application
    await app.install(model(doc=f"old/{at}"), TABLES)
    app.put("old/s/a", "old/s/b")
    await app.app.execute(
        """INSERT INTO doc VALUES (1, 's', 'a'), (2, 's', 'b'), (3, 's', 'a'), (4, 's', 'b');
           DELETE FROM doc WHERE id < 3"""
    )
    await app.clean()
    app.put("new/s/a", "new/s/b")
    (app.root / "old/s/a").unlink()
    assert "dropped" not in await change(app, doc=f"new/{at}")
    await app.clean()
    assert (await row_reasons(app, "doc", 1, 2), await app.count(REMEMBERED)) == ([{"shared"}] * 2, 2)

    await app.app.execute("DELETE FROM doc")
    await app.clean()
    assert (app.files(), await row_reasons(app, "doc", 1, 2)) == ({"old/s/b"}, [{"shared"}] * 2)


@pytest.mark.parametrize("archive", [{}, {"archive": "small/{path}"}])
@pytest.mark.slow
async def test_what_another_rule_may_have_kept_is_dropped_and_counted_when_that_changes(application, archive):
    app = application
    await app.install(model(doc="{path}", archive="{path}"), TABLES)
    app.put("a", "small/a")
    await app.app.execute("INSERT INTO doc VALUES (1, 's', 'a'); INSERT INTO archive VALUES ('a'); DELETE FROM doc")
    await app.clean()
    assert "left the model or changed: 1." in await change(app, doc="{path|basename}", **archive)
    await app.clean()
    assert (app.files(), await row_reasons(app, "doc", 1)) == ({"a", "small/a"}, [{"shared"}])
    assert "dropped" not in await change(app, doc="{path}", **archive)
