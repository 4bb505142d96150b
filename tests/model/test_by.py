"""`by` names the column that links and mentions hold. Several rows can share its value, and it can be NULL."""

import pytest

TABLES = """
CREATE TABLE post (id int PRIMARY KEY);
CREATE TABLE image (id text PRIMARY KEY, post int, hash text, caption text);
CREATE TABLE pin (hash text);
CREATE TABLE note (body text);
"""
MODEL = """
[[tables.post.rows]]
table = "image"
where = { post = "{id}" }
by = "hash"
unless = ["pin.hash"]
unless_mentioned = ["note.body", "image.caption"]
sweep = true
"""
IMAGES = "SELECT id FROM image"


@pytest.mark.slow
async def test_links_and_mentions_keep_every_row_that_has_their_value(application):
    app = application
    await app.install(MODEL, TABLES)
    await app.app.execute(
        """INSERT INTO post SELECT generate_series(1, 3);
           INSERT INTO image VALUES ('pinned', 1, 'p-1', NULL), ('pinned too', 2, 'p-1', NULL),
               ('noted', 1, 'n-1', NULL), ('noted too', 2, 'n-1', NULL), ('no hash', 1, NULL, NULL),
               ('by its id', 1, 'i-1', NULL), ('by itself', 1, 's-1', 's-1'),
               ('twin', 1, 't-1', NULL), ('in a caption', 1, 'c-1', NULL), ('live twin', 3, 't-1', 't-1 and c-1');
           INSERT INTO pin VALUES ('p-1'), ('by its id'), (NULL); INSERT INTO note VALUES ('see n-1');
           DELETE FROM post WHERE id < 3"""
    )
    await app.clean()
    captioned = {"twin", "in a caption", "live twin"}
    assert await app.values(IMAGES) == {"pinned", "pinned too", "noted", "noted too"} | captioned
    assert (await app.cli("proof", "--table", "post", "--key", "2")).code == 1

    await app.app.execute("DELETE FROM pin; DELETE FROM note")
    await app.clean()
    assert await app.values(IMAGES) == captioned
    assert (await app.cli("proof", "--table", "post", "--key", "2")).code == 0

    await app.app.execute(
        """INSERT INTO image VALUES ('a', 7, 'a-1'), ('b', 8, 'b-1'), ('c', 9, NULL), ('d', 10, 'd-1');
           INSERT INTO pin VALUES ('a-1'); INSERT INTO note VALUES ('see b-1')"""
    )
    listed = (await app.cli("sweep", "--list", "--older-than", "0s")).out
    assert [n for n in (7, 8, 9, 10) if f'"post": "{n}"' in listed] == [9, 10]


async def test_a_lost_link_keeps_the_rows_of_its_value(application):
    app = application
    await app.install(MODEL, TABLES, at_once=False)
    await app.app.execute(
        """INSERT INTO post VALUES (1); INSERT INTO image VALUES ('a', 1, 'a-1'), ('b', 1, 'b-1');
           INSERT INTO pin VALUES ('a-1'); DELETE FROM post"""
    )
    await app.pass_time("23 hours")
    await app.app.execute("DELETE FROM pin")
    await app.pass_time("2 hours")
    assert await app.values(IMAGES) == {"a"}


@pytest.mark.slow
async def test_model_check_looks_for_both_keys_and_names_a_wrong_by(application, tmp_path):
    app = application
    await app.app.execute(
        f"""{TABLES}; ALTER TABLE image ADD UNIQUE (hash), ADD tags text[], ADD name text;
            CREATE TABLE album (hash text); CREATE TABLE vote (image text);
            CREATE TABLE crop (image text REFERENCES image ON DELETE CASCADE);
            ALTER TABLE pin ADD FOREIGN KEY (hash) REFERENCES image (hash) ON DELETE CASCADE;
            INSERT INTO post VALUES (1);
            INSERT INTO image (id, post, hash, name) VALUES ('image-0001', 1, 'hash-00001', 'hash-00001.png');
            INSERT INTO pin VALUES ('hash-00001'); INSERT INTO album VALUES ('hash-00001');
            INSERT INTO vote VALUES ('image-0001')"""
    )

    async def check(model):
        (file := tmp_path / "model.toml").write_text(model)
        return await app.cli("model", "check", file, "--json")

    found = await check(MODEL.replace('"pin.hash"', '"pin.hash", "vote.image", "crop.image"'))
    answers = {each["column"]: bool(each["lines"]) for each in found.json["warnings"] if "ignore" in each}
    assert answers == {"album.hash": True, "vote.image": False, "crop.image": False}
    for model, words in (
        (MODEL.replace('by = "hash"', 'by = "hsah"'), 'did you mean "hash"'),
        (MODEL.replace('by = "hash"', 'by = "tags"'), "one value"),
        (MODEL.partition("unless")[0], "no effect"),
    ):
        assert words in (await check(model)).err
