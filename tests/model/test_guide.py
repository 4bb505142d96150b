import pytest

from tests.support.docs import snippets

GUIDE = "docs/guides/write-a-model.md"
TABLES = """
    CREATE TABLE "user" AS SELECT 42 AS id, NULL AS avatar, ARRAY['a.jpg', 'b.jpg'] AS photos;
    ALTER TABLE "user" ADD PRIMARY KEY (id);
    CREATE TABLE file (id uuid PRIMARY KEY);
    CREATE TABLE chunk (metadata jsonb);
    CREATE TABLE attachment (id int PRIMARY KEY, file_id uuid);
    CREATE TABLE profile (picture_id uuid);
    CREATE TABLE note (body text);
    CREATE TABLE report (path text, source text, deleted_at timestamptz);
"""


@pytest.mark.slow
async def test_the_examples_of_the_guide_make_one_model_that_deletes_what_it_says(application):
    app = application
    app.put("thumbnails/0000042.webp", "photos/42/a.jpg", "photos/42/b.jpg", "exports/42/a/b.zip", "exports/420/c.zip")
    await app.install("".join(snippets(GUIDE, "toml")), TABLES)
    explained = await app.cli("model", "explain", "--table", "user", "--key", "42")
    assert set(snippets(GUIDE, "text")[-1].splitlines()) <= set(explained.out.splitlines())
    await app.app.execute('DELETE FROM "user"')
    await app.clean()
    assert app.files() == {"exports/420/c.zip"}
