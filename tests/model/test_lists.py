"""A rule that goes through a list owns each of its items."""

import json

import pytest

from reconciler.errors import ReconcilerError
from reconciler.hosts.model.check import check
from reconciler.hosts.model.install import host_for
from reconciler.hosts.model.resolve import resolve
from reconciler.postgres.connection import connect
from reconciler.settings import Settings
from reconciler.stores.keys import ending_prefixes, name_prefixes
from tests.support.steps import EXPLAIN, pages_in

ITEMS = "knowledge_lifecycle.captured_items"
ALBUM = "CREATE TABLE album (id int PRIMARY KEY, photos text[], body jsonb, sizes text, title text)"


def files(*templates, table="album"):
    rules = (f'{{ at = {json.dumps(at)}, store = "local" }}' for at in templates)
    return f"[tables.{table}]\nfiles = [{', '.join(rules)}]\n"


async def pending(app):
    await app.take_in()
    return sorted(row[0] for row in await app.db.fetch(f"SELECT rendered[1] FROM {ITEMS}"))


async def test_an_update_releases_only_the_values_that_left(application):
    app = application
    await app.install(files("{id|pad:4|groups:2}/{photos.*}", "{body.*.image}", "{sizes.*|stem}-{sizes.*}"), ALBUM)
    await app.app.execute(
        """INSERT INTO album VALUES (1, '{{a,b},{c,NULL},{a,""}}', '[{"image": "d"}, {"image": "e"}, {"text": 1}, 7]',
               '{"small": "f.png", "large": "g.png", "none": null}');
           UPDATE album SET title = 'new';
           UPDATE album SET photos = '{c,b,a,new}', body = '{"one": {"image": "e"}, "two": {"image": "d"}}'"""
    )
    assert await pending(app) == []
    await app.app.execute("""UPDATE album SET photos = photos[2:], body = body - 'one', sizes = '["g.png"]'""")
    assert await pending(app) == ["00/01/c", "e", "f-f.png"]
    # An item that has only moved into JSON of its own is still there.
    await app.app.execute("""UPDATE album SET id = 2, sizes = '[{"name": "g.png"}]'""")
    assert await pending(app) == ["00/01/a", "00/01/b", "00/01/c", "00/01/new", "e", "f-f.png"]


async def test_a_live_list_keeps_its_objects(application):
    app = application
    await app.install(files("{photos.*}", "{body.*.image|after:/media/}"), ALBUM)
    app.put("own", "listed", "sub/shown", "other/shown")
    await app.app.execute(
        """INSERT INTO album VALUES (1, '{own,listed,sub/shown,other/shown}', NULL), (2, '{./absent,./listed}', NULL),
               (3, NULL, '[{"image": "elsewhere"}, {"image": "https://host/media/sub/shown"}]');
           DELETE FROM album WHERE id = 1"""
    )
    await app.clean()
    assert app.files() == {"listed", "sub/shown"}
    await app.app.execute("DELETE FROM album")
    await app.clean()
    assert app.files() == set()
    assert (await app.cli("proof", "--table", "album", "--key", "1")).code == 0


@pytest.mark.slow
async def test_a_list_of_any_type_owns_rows_and_a_sweep_spares_them(application):
    app = application
    await app.app.execute("CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('a', 'b', 'c')")
    uuids = [f"0000000{n}-0000-0000-0000-00000000000a" for n in range(3)]
    # The list's type, its path, the target's type, and what the lists and the target have.
    cases = [
        ("int[]", "*", "bigint", "123", "123"),
        ("int[]", "*|pad:3", "text", "123", ["001", "002", "003"]),
        ("uuid[]", "*|replace:-:", "text", uuids, [each.replace("-", "") for each in uuids]),
        ("text[]", "*", "uuid", [each.upper() for each in uuids], uuids),
        ("citext[]", "*", "citext", "ABC", "abc"),
        ("char(4)[]", "*", "text", "abc", "abc"),
        ("mood[]", "*", "text", "abc", "abc"),
        ("bytea[]", "*", "bytea", "abc", "abc"),
        ("jsonb[]", "*.id", "int", [f'{{"id": {n}}}' for n in "123"], "123"),
    ]
    model = "[tables.owner]\n"
    await app.app.execute("CREATE TABLE owner (id int PRIMARY KEY); INSERT INTO owner VALUES (1), (2)")
    for n, (kind, path, target, (a, b, c), values) in enumerate(cases):
        await app.app.execute(
            f"""ALTER TABLE owner ADD c{n} {kind}; CREATE TABLE t{n} (value {target}, n serial);
                UPDATE owner SET c{n} = CASE id WHEN 1 THEN ARRAY['{a}', '{b}'] ELSE ARRAY['{b}', '{c}'] END::{kind};
                INSERT INTO t{n} SELECT unnest(ARRAY{list(values)})::{target}"""
        )
        model += f'[[tables.owner.rows]]\ntable = "t{n}"\nwhere = {{ value = "{{c{n}.{path}}}" }}\nsweep = true\n'
    await app.install(model)
    assert (await app.cli("sweep", "--list")).out == ""
    await app.app.execute("SET bytea_output = escape; DELETE FROM owner WHERE id = 1")
    await app.clean()
    assert [await app.values(f"SELECT n FROM t{n}") for n in range(len(cases))] == [{2, 3}] * len(cases)
    await app.app.execute("INSERT INTO t1 VALUES ('009'), ('9'), ('abc')")
    (line,) = (await app.cli("sweep", "--list")).out.splitlines()
    assert "009" in line
    await app.app.execute("ALTER TYPE mood RENAME VALUE 'c' TO 'd'")
    assert "had the label" in (await app.cli("verify")).out


@pytest.mark.slow
async def test_any_login_writes_any_value_through_retypes_and_new_partitions(application):
    app = application
    await app.install(
        files("{id}/{photos.*|stem}"),
        """CREATE TABLE album (id int, photos text[]) PARTITION BY LIST (id);
           CREATE TABLE album_1 PARTITION OF album FOR VALUES IN (1); GRANT ALL ON album TO PUBLIC""",
    )
    await app.app.execute("CREATE TABLE album_2 PARTITION OF album DEFAULT")
    await app.drain()
    assert await app.count("pg_indexes", "tablename ^@ 'album_' AND indexdef ~ 'USING gin.*fastupdate'") == 2
    app.put("1/a", "2/b", "2/c")
    async with connect(await app.login()) as other:
        await other.execute(
            "SET search_path = ''; INSERT INTO public.album VALUES (1, '{a.png}'), (2, '{b.png,c.png}')"
        )
        await app.app.execute("ALTER TABLE album ALTER photos TYPE text USING to_json(photos)")
        for text in ("[", "plain", "[" * 100_000, "7", r'["\u0000", "\ud800", "b.gif"]'):
            await other.execute("INSERT INTO public.album VALUES (2, $1)", text)
        await other.execute("DELETE FROM public.album WHERE photos LIKE '%.png%'")
    await app.install(None)
    await app.clean()
    assert app.files() == {"2/b"} and (await app.cli("verify")).code == 0
    name = await app.db.fetchval("SELECT indexname FROM pg_indexes WHERE tablename = 'album_2'")
    await app.app.execute(f"ALTER INDEX {name} SET (fastupdate = on)")
    assert name in (await app.cli("verify")).out
    await app.app.execute(
        """ALTER TABLE album RENAME photos TO pictures; UPDATE album SET pictures = '[]';
           ALTER TABLE album ALTER pictures TYPE int USING 1; ALTER TABLE album DROP pictures; DELETE FROM album"""
    )


@pytest.mark.slow
async def test_a_list_of_100_000_items_is_taken_in_with_other_pages_of_its_statement(application):
    app = application
    model = '[tables.album]\nrows = [{ table = "tag", where = { name = "{photos.*}" } }]'
    await app.install(model, f"{ALBUM}; CREATE TABLE tag (name text)", at_once=False)
    await app.app.execute(
        """INSERT INTO album SELECT n, ARRAY(SELECT generate_series(1, CASE n WHEN 5 THEN 100000 ELSE 3 END)::text)
           FROM generate_series(1, 2000) n; DELETE FROM album"""
    )
    assert await app.count(ITEMS) == 100_000 + 3 * 1999
    assert await app.values("SELECT (rows, items) FROM knowledge_lifecycle.cleanup_events") == {(2000, 105_997)}


@pytest.mark.slow
async def test_a_longer_list_is_taken_in_in_slices(application):
    app = application
    model = '[tables.album]\nrows = [{ table = "tag", where = { name = "{id}-{photos.*}" } }]'
    await app.install(model, f"{ALBUM}; CREATE TABLE tag (name text)", at_once=False)
    await app.app.execute(
        """INSERT INTO album VALUES (1, '{a,b}'), (2, ARRAY(SELECT generate_series(1, 130000)::text));
           UPDATE album SET photos = array_remove(array_remove(photos, 'a'), '77')"""
    )
    assert await pending(app) == ["1-a", "2-77"]
    await app.app.execute("DELETE FROM album")
    taken = []
    while await app.db.fetchval("SELECT knowledge_lifecycle.take_in()"):
        taken.append(await app.db.fetchval(f"SELECT count(*) FROM {ITEMS}"))
    assert 60_000 < max(taken) < 70_000
    assert await app.values(f"SELECT (count(*), count(DISTINCT rendered)) FROM {ITEMS}") == {(130_002, 130_002)}
    assert await app.count("knowledge_lifecycle.cleanup_events", "next_retry_at IS NULL") == 2


@pytest.mark.slow
async def test_a_name_that_every_list_has_is_narrowed_by_its_folders(application):
    app = application
    model = files("{id}/{photos.*}") + 'rows = [{ table = "tag", where = { name = "{body.*}" } }]'
    await app.install(model, f"{ALBUM}; CREATE TABLE tag (name text)")
    (owned,) = await app.values("SELECT owned FROM knowledge_lifecycle.model_rules WHERE owned IS NOT NULL")
    prefixes = sorted(name_prefixes("7/1.jpg") | ending_prefixes(["7/1.jpg"]))
    lows, highs = ([prefix.ljust(32, digit) for prefix in prefixes] for digit in "0f")
    queries = [
        f"SELECT locator FROM host_locators(ARRAY{lows}::uuid[], ARRAY{highs}::uuid[], 17, '{{}}')",
        f"SELECT {owned} FROM (SELECT ARRAY['absent'] OFFSET 0) i (rendered)",
        "SELECT locator FROM host_sample(5, NULL)",
    ]

    async def pages(first, last):
        await app.app.execute(
            f"""INSERT INTO album SELECT n, '{{1.jpg,2.jpg}}', to_jsonb(ARRAY[n])
                FROM generate_series({first}, {last}) n"""
        )
        db = await app.connect()
        await db.execute("SET search_path = knowledge_lifecycle; SET enable_bitmapscan = off; SET jit = off")
        found, owns, sample = [[row[0] for row in await db.fetch(query)] for query in queries]
        # The name gives the limit of 17. Its folder gives one row, and a few whose folders have the same digits.
        assert ("7/1.jpg" in found, 18 <= len(found) <= 20, owns, len(sample)) == (True, True, [False], 5)
        return [pages_in(await db.fetchval(f"{EXPLAIN} {query}")) for query in queries]

    small, large = await pages(1, 1000), await pages(1001, 10_000)
    assert all(more < 1.25 * less + 20 for less, more in zip(small, large, strict=True)), (small, large)
    app.put("7/1.jpg", "7/2.jpg", "8/1.jpg", "9/1.jpg")
    (app.root / "9999").symlink_to("9")
    await app.app.execute("UPDATE album SET photos = '{../7/2.jpg}' WHERE id = 1; DELETE FROM album WHERE id IN (7, 9)")
    await app.clean()
    assert app.files() == {"7/2.jpg", "8/1.jpg", "9/1.jpg"}


@pytest.mark.slow
async def test_pending_items_follow_an_edit_of_their_filters(application):
    app = application
    await app.install(files("{id}/{photos.*|stem}", "{title|stem}"), ALBUM, at_once=False)
    await app.app.execute(
        """INSERT INTO album (id, photos, title) VALUES (1, '{a.b.c,d.e}', 'f.g.h'), (2, NULL, 'i.j.k');
           DELETE FROM album"""
    )
    await app.take_in()
    await app.db.execute(f"UPDATE {ITEMS} SET fields = NULL WHERE rendered = '{{i.j}}'")
    await app.install(files("{id|pad:2}/{photos.*}", "old/{title|stem|replace:.:-}"), at_once=False)
    assert await pending(app) == ["01/a.b.c", "01/d.e", "old/f-g", "old/i-j"]


@pytest.mark.slow
async def test_a_stored_rule_that_is_refused_now_waits_until_it_is_corrected(application):
    app = application
    await app.install(files("{title}"), ALBUM)
    stored = files("{body.0}", "{id}/*", "{title}").replace('"{title}"', '"{title}", keep = ["a/*"]')
    await app.db.execute("UPDATE knowledge_lifecycle.declared_model SET source = $1", stored)
    await app.install(None)
    app.put("a", "b", "c")
    await app.app.execute(
        """INSERT INTO album VALUES (1, NULL, '["a", "b"]'), (2, NULL, '["c"]');
           UPDATE album SET body = '["b", "a"]' WHERE id = 1; DELETE FROM album WHERE id = 2"""
    )
    await app.drain()
    assert app.files() == {"a", "b", "c"} and await app.states() == [("retry_scheduled", "needs_review")] * 2
    assert await app.count("knowledge_lifecycle.model_evidence", "entry = 'refused'") == 3
    await app.install(files("{body.*}"))
    await app.clean()
    assert app.files() == {"a", "b"}


@pytest.mark.slow
async def test_a_check_answers_a_declared_list_and_proposes_one_for_another(application):
    app = application
    await app.app.execute(
        f"""{ALBUM}; ALTER TABLE album ALTER photos SET DEFAULT '{{"no photo.png"}}';
            CREATE TABLE mail (id int, attached text[], shown jsonb);
            CREATE TABLE part (name text, source text);
            INSERT INTO album VALUES (1, '{{"my b.png",a.png}}', '[{{"image": "c.png", "part": "p"}}]'),
                (2, '{{b.png}}', '[{{"image": "d.png"}}]');
            INSERT INTO part VALUES ('p', 'c.png');
            INSERT INTO mail VALUES (1, '{{NULL,x.png,a.png}}', '["a.png"]')"""
    )
    app.put("a.png", "b.png", "my b.png", "c.png", "d.png", "no photo.png")
    model = files("{photos.*}", "{body.*.image}") + 'rows = [{ table = "part", where = { name = "{body.*.part}" } }]\n'
    async with connect(app.dsn) as connection:
        report = await check(connection, Settings(local_root=str(app.root)), model, 60)
    assert report.skipped == {} and [(each.sampled, each.found) for each in report.rules] == [(3, 3), (2, 2), (1, 1)]
    assert sorted((each.kind, *each.lines[:2][-1:]) for each in report.evidence) == [
        ("default_locator", 'keep = ["no photo.png"]'),
        ("same_objects", 'at = "{attached.*}"'),
        ("same_objects", 'at = "{shown.*}"'),
    ]
    answered = model.replace('"local"', '"local", keep = ["no photo.png"]', 1)
    await app.install(answered + files("{attached.*}", "{shown.*}", table="mail"))
    assert await app.count("knowledge_lifecycle.model_review", "failure IS NULL AND unread = '{}'") == 1
    assert await app.count("knowledge_lifecycle.model_evidence") == 0
    app.put("orphan.png")
    (line,) = (await app.cli("sweep", "--list", "--older-than", "0s")).out.splitlines()
    assert "orphan.png" in line


async def test_what_only_looks_like_a_list_is_refused_with_the_right_spelling(application):
    db = application.app
    await db.execute(f'{ALBUM}; ALTER TABLE album ADD ids int[], ADD "a.*" text')
    rows = '[tables.album]\nrows = [{{ table = "album", where = {{ {} }} }}]'.format
    for source, exit_code, hint in [
        (files("{photos|stem}"), 1, 'is an array; write "{photos.*|stem}"'),
        (files("{ids.*.a}"), 1, 'is an array; write "{ids.*}"'),
        (files("{photos.0}"), 2, 'write "{photos.*}"'),
        (files("{body.a.-1.image}"), 2, 'write "{body.a.*.image}"'),
        (files("{photos.*}{body.*}"), 2, "only one such path"),
        (files("{id.*}"), 1, "cannot hold JSON"),
        (files("x/{id}/*.jpg"), 2, 'write under = "x/{id}/"'),
        (files("{id}").replace("store", 'keep = ["static/*.png"], store'), 2, 'folder with "static/"'),
        (rows('title = "{id}:*"'), 2, "no wildcard"),
        (rows('"body.*" = "{id}"'), 2, "only a template can go through"),
    ]:
        with pytest.raises(ReconcilerError) as raised:
            await resolve(db, source, strict=True)
        assert (raised.value.exit_code, hint in str(raised.value)) == (exit_code, True), (source, raised.value)
    host = await host_for(db, await resolve(db, files("{a.*|replace:*:_}"), strict=True))
    assert "gin" not in host.model_indexes[0].definition


@pytest.mark.slow
async def test_lists_work_with_folders_conditions_and_chains(application):
    app = application
    await app.install(
        """[tables.album]
           deleted_when = { title = "gone" }
           files = [{ under = "{photos.*|pad:4|groups:2}/", store = "local", when = { sizes = "ours" } }]
           rows = [{ table = "part", where = { id = "{body.*.part}" } }]
           [tables.part]
           files = [{ at = "{names.*}", store = "local" }]""",
        f"{ALBUM}; CREATE TABLE part (id int PRIMARY KEY, names json)",
    )
    app.put("00/01/a", "00/02/b", "00/03/c", "00/03/d", "00/04/e", "p1", "p2", "p3")
    await app.app.execute(
        """INSERT INTO album VALUES (1, '{1,2,3}', '[{"part": 1}, {"part": 2}]', 'ours'),
               (2, '{2,4}', '[{"part": "02"}]', 'borrowed');
           INSERT INTO part VALUES (1, '["p1", "p2"]'), (2, '{"a": "p2", "b": "00/03/c"}'), (3, '["p3"]');
           UPDATE album SET title = 'gone' WHERE id = 1"""
    )
    await app.clean()
    assert app.files() == {"00/02/b", "00/03/c", "00/04/e", "p2", "p3"}
    assert await app.values("SELECT id FROM part") == {2, 3}
    assert (await app.cli("sweep", "--list", "--older-than", "0s")).out == ""
    await app.app.execute("UPDATE album SET title = 'gone'")
    await app.clean()
    # The first album's folder goes with its keeper, and the one that was only ever borrowed stays.
    assert app.files() == {"00/04/e", "p3"} and await app.values("SELECT id FROM part") == {3}


@pytest.mark.slow
async def test_a_single_value_in_place_of_a_list_keeps_what_it_names(application):
    app = application
    await app.install(files("{body.*}", "{sizes.all.*}", "{sizes.*.image}", "{title.*}"), ALBUM)
    app.put(*"abcde", "007", "lone", "unowned")
    await app.app.execute(
        """INSERT INTO album (id, body, sizes, title) VALUES (1, '["a"]', '[{"image": "b"}]', '["c"]'),
               (2, NULL, '{"all": ["d"]}', '["e"]'), (3, NULL, NULL, '["007"]'),
               (4, '"lone"', '{"image": "unowned"}', 'null');
           UPDATE album SET body = '"a"', sizes = '{"image": "b"}', title = 'c' WHERE id = 1;
           UPDATE album SET sizes = '{"all": "d"}', title = '"e"' WHERE id = 2;
           UPDATE album SET title = '007' WHERE id = 3"""
    )
    await app.clean()
    assert app.files() == {*"abcde", "007", "lone", "unowned"}
    assert (await app.cli("sweep", "--list", "--older-than", "0s")).out == ""
    shown = (await app.cli("model", "explain", "--table", "album", "--key", "1")).out
    assert "object a: removed" in shown and "object c: removed" in shown
    await app.app.execute("DELETE FROM album")
    await app.clean()
    await app.pass_time("2 days")
    # A key beside the items of a JSON object need not mean what it means inside them, so it only keeps.
    assert app.files() == {"unowned"}


@pytest.mark.slow
async def test_a_stored_star_in_a_where_key_or_a_tenant_waits_for_a_review(application):
    app = application
    await app.install(files("{title}"), f"{ALBUM}; CREATE TABLE tag (id int, meta jsonb); CREATE TABLE note (j jsonb)")
    ruleless = '[tables.note]\ntenant = "j.*"\n'
    stored = f"""{files("{title}")}tenant = "body.*"\n{ruleless}
        [tables.tag]\nrows = [{{ table = "album", where = {{ "body.*" = "{{id}}" }} }}]"""
    await app.db.execute("UPDATE knowledge_lifecycle.declared_model SET source = $1", stored)
    await app.install(None)
    app.put("a")
    await app.app.execute(
        """INSERT INTO album (id, body, title) VALUES (1, '["x"]', 'a'), (2, '{"*": 7}', NULL);
           INSERT INTO tag VALUES (7); DELETE FROM album WHERE id = 1; DELETE FROM tag"""
    )
    await app.pass_time("1 hour")
    assert await app.states() == [("retry_scheduled", "needs_review")] * 2
    assert app.files() == {"a"} and await app.count("album") == 1
    with pytest.raises(ReconcilerError, match=r"tables.note.tenant.*only a template can go through"):
        await resolve(app.app, files("{title}") + ruleless, strict=True)
