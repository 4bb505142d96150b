from pathlib import Path

import pytest

from reconciler.durations import parse_duration
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.model import file
from reconciler.hosts.model.filters import BASENAME
from reconciler.hosts.model.resolve import resolve
from reconciler.hosts.model.rules import FilesRule, RowsRule
from reconciler.hosts.model.tables import Column, Field, Table
from reconciler.postgres.connection import connect

SCHEMA = """
    CREATE DOMAIN document AS jsonb;
    CREATE DOMAIN moments AS tstzrange[];
    CREATE TABLE file (id uuid PRIMARY KEY, path text, meta document, size int, seen date, open moments);
    CREATE TABLE chunk (name text, kind text, meta json, tags text[], raw bytea) PARTITION BY LIST (kind);
    CREATE TABLE chunk_a PARTITION OF chunk FOR VALUES IN ('a') PARTITION BY HASH (name);
    CREATE TABLE chunk_a0 PARTITION OF chunk_a FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE VIEW recent AS TABLE file;
    CREATE SCHEMA "My.App";
    CREATE TABLE "My.App"."100% ""$$"" x" ("a.b" text, a jsonb, "c|basename" text);
    CREATE TABLE "My.App".upload (path text);
    CREATE SCHEMA knowledge_lifecycle;
    CREATE TABLE knowledge_lifecycle.ours (path text);
    CREATE FOREIGN DATA WRAPPER nothing;
    CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
    CREATE TABLE spread (path text) PARTITION BY LIST (path);
    CREATE FOREIGN TABLE remote PARTITION OF spread DEFAULT SERVER nowhere;
"""
MODEL = """min_age = "1.5h"
[tables.file]
tenant = "meta.owner.id"
files = [{ at = "{{x}}/{path|basename}", store = "local", keep = ["default.png"] }]
rows = [{ table = "public.chunk", where = { meta.file_id = "file-{id}", kind = true, name = 7 }, sweep = true }]

[[tables.'My.App.100% "$$" x'.rows]]
table = "file"
where = { path = "{a.b}{a.c}{c|basename}" }
unless = ['My.App.100% "$$" x.a.b']
unless_mentioned = ["chunk.meta"]
"""


def files(rule, table="file"):
    return f"[tables.{table}]\nfiles = [{{ {rule} }}]\n"


def rows(rest, table="file", where='id = "{id}"'):
    return f'[[tables.file.rows]]\ntable = "{table}"\nwhere = {{ {where} }}\n{rest}\n'


PATH = 'at = "{path}"'


@pytest.fixture
async def connection(empty_database):
    async with connect(empty_database) as connection:
        await connection.execute(SCHEMA)
        yield connection


async def test_a_model_saved_on_windows_resolves_to_exact_catalog_names(connection, tmp_path):
    (tmp_path / "model.toml").write_text(MODEL, encoding="utf-8-sig", newline="\r\n")
    model = await resolve(connection, file.read(tmp_path / "model.toml"))

    owner, odd = Table("public.file"), Table('"My.App"."100% ""$$"" x"')
    chunk = Table("public.chunk", ("public.chunk_a", "public.chunk_a0"))
    assert model.min_age_seconds == 5400
    assert model.tenants == {owner: Field("meta", ("owner", "id")), odd: None}
    chunks = (
        (Field("meta", ("file_id",)), ("file-", Field("id"))),
        (Field("kind"), ("true",)),
        (Field("name"), ("7",)),
    )
    by_path = ((Field("path"), (Field("a.b"), Field("a", ("c",)), Field("c|basename"))),)
    guards = (Column(odd, "a.b"),), (Column(chunk, "meta"),)
    at = ("{x}/", Field("path", (), (BASENAME,)))
    assert model.rules == (
        FilesRule("tables.file.files[0]", owner, at, "local", ("default.png",), store_identity="local"),
        RowsRule("tables.file.rows[0]", owner, chunk, chunks, None, sweep=True),
        RowsRule(
            r'tables."My.App.100% \"$$\" x".rows[0]',
            odd,
            owner,
            by_path,
            "id",
            unless=guards[0],
            unless_mentioned=guards[1],
        ),
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "has no rule"),
        ("[tables.file\n", "not valid TOML: Expected ']' at the end of a table declaration (at line 1"),
        ("a = " + "[" * 5000, "nested too deeply"),
        pytest.param("\n" + "a." * 1000 + "a = 1", "line 2 has a key of over 100 parts", id="dotted key"),
        pytest.param("[" + "'=' . \"#\"." * 4000 + "a]", "line 1 has a key of over 100 parts", id="dotted heading"),
        pytest.param(f"# {'.' * 200}\nignore = ['''\n:{'.' * 200}''']", "has no rule", id="dots in texts"),
        ("min_age = 5\n" + files(PATH), "min_age (line 1): a duration is a number with s, m, h or d"),
        ("[table.file]", 'table (line 1): is not a known key; did you mean "tables"?'),
        (rows("unles = []"), 'tables.file.rows[0].unles (line 4): is not a known key; did you mean "unless"?'),
        (files(PATH, "app.file"), 'needs quotes: [tables."app.file"]'),
        ("[tables.file]\ndelete_when = { gone = true }", 'is not a known key; did you mean "deleted_when"?'),
        (
            "[tables.file]\nwhen = { gone = true }",
            'belongs in a rule under `files`, `rows` or `vectors`; did you mean "deleted_when"?',
        ),
        (files(f'{PATH}, grace = "3d"'), "grace (line 2): belongs to the table, so put it right under [tables.file]"),
        (files(PATH, "app.files"), 'needs quotes: [tables."app.files"]'),
        (f"[tables.file.files]\n{PATH}", "two brackets: [[tables.file.files]]"),
        (files('store = "s3"'), "tables.file.files[0] (line 2): needs either `at`"),
        (files('at = "path"'), "must name a column"),
        (files('at = "{path"'), "a { has no partner"),
        (files('at = "/{}"'), "names no column"),
        (files(f'at = "{"{a}" * 17}"'), "at most 16 columns"),
        (files('at = "media/{path}"'), "needs the name of its store"),
        (files('at = "{path|basename}"'), "needs the name of its store"),
        (files(PATH + ', store = "S3"'), "must be the name of a store"),
        (files(PATH, '"a\\u0000\\u001b"'), 'tables."a\\u0000\\u001b" (line 1): holds a NUL'),
        (rows("", where='id = "id"'), "needs a value that names a column"),
        (rows("", where='id = "{id}", size = 1.5'), "where.size (line 3): must be text"),
        (rows("", where='a.b = "{id}", "a.b" = "x"'), "names a column twice"),
        (rows("", where=", ".join(f'c{n} = "{{id}}"' for n in range(17))), "at most 16 columns"),
        (rows('unless = "a.b"'), "must be a list"),
        (rows("") * 501, "501 rules, and the limit is 500"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_in_the_file_is_named_without_a_database(source, message):
    with pytest.raises(UsageError) as raised:
        file.parse(source)
    assert message in str(raised.value)


async def test_names_that_the_database_cannot_serve_are_refused(connection):
    for source, exit_code, message in [
        (files(PATH, "File"), 1, 'there is no table "File"; did you mean "file"?'),
        (files(PATH, "upload"), 1, 'did you mean "My.App.upload"?'),
        (files('at = "{pth}"'), 1, 'has no column "pth"; did you mean "path"?'),
        (files('at = "{met.path}"'), 1, 'did you mean "meta"?'),
        (files('at = "{meta.path|basenam}"'), 2, 'no filter "basenam"; did you mean "basename"?'),
        (files('at = "{meta..a}"'), 2, "empty JSON key"),
        (files('at = "{size.a}"'), 1, "cannot hold JSON"),
        (files('at = "{seen}"'), 1, "depends on each session"),
        (rows("", where='open = "{id}"'), 1, "depends on each session"),
        (files(PATH, "recent"), 1, "is a view"),
        (files(PATH, "remote"), 1, "is a foreign table"),
        (files(PATH, "spread"), 1, 'has the foreign table "remote"'),
        (files(PATH, "chunk_a0"), 1, 'partition or child of "chunk"'),
        (files(PATH, '"knowledge_lifecycle.ours"'), 1, "not to the application"),
        (rows("", "pg_catalog.pg_class"), 1, "not to the application"),
        (files(PATH) + files(PATH, '"public.file"'), 2, "the same table as tables.file"),
        (files(f"{PATH} }}, {{ {PATH}"), 2, "the same rule as tables.file.files[0]"),
        (rows("") + rows("sweep = true", "public.file"), 2, "the same rule as tables.file.rows[0]"),
        (rows('unless = ["file.id"]', "chunk", 'name = "{id}"'), 1, "needs a primary key"),
        (rows('unless = ["id"]'), 2, "must name a table and its column"),
        (rows('unless = ["chunks.name"]'), 1, 'did you mean "chunk"?'),
        (rows('unless = ["file.meta"]'), 1, "list it in unless_mentioned"),
        (rows('unless = ["chunk.tags"]'), 1, "list it in unless_mentioned"),
        (rows('unless_mentioned = ["chunk.raw"]'), 1, "holds bytes"),
        (rows('unless_mentioned = ["recent.meta"]'), 1, "is a view"),
    ]:
        with pytest.raises(ReconcilerError) as raised:
            await resolve(connection, source)
        assert (raised.value.exit_code, message in str(raised.value)) == (exit_code, True), (source, raised.value)


async def test_all_mistakes_are_reported_at_once_with_their_lines(connection):
    source = """[tables.file]
        tenant = "owner"
        rows = [
          { table = "chunk", where = { name = "{id}" } },
          { table = "file", where = { ids = "{idd}" }, unless = [
            "chunk.name",
            "chunk.nam",
          ] },
        ]"""
    with pytest.raises(ReconcilerError) as raised:
        await resolve(connection, source)
    assert [line.split(":")[0].strip() for line in str(raised.value).splitlines()[1:]] == [
        "tables.file.tenant (line 2)",
        "tables.file.rows[1].where.ids (line 5)",
        "tables.file.rows[1].where.ids (line 5)",
        "tables.file.rows[1].unless[1] (line 7)",
    ]


def test_a_file_that_cannot_be_a_model_is_refused(tmp_path):
    (tmp_path / "utf16").write_text(MODEL, encoding="utf-16")
    for path, message in [
        (Path("/dev/zero"), "larger than the limit of 256 KiB"),
        (tmp_path, "Is a directory"),
        (tmp_path / "absent", "No such file"),
        (tmp_path / "utf16", "save it as UTF-8"),
    ]:
        with pytest.raises(UsageError, match=message):
            file.read(path)


def test_a_duration_is_a_number_with_a_unit():
    assert [parse_duration(text) for text in ("0s", "5m", "1.5h", "7d")] == [0, 300, 5400, 604_800]
    for text in ("", "5", "-1s", "5M", "1h30m", "infs", "9" * 400 + "d"):
        with pytest.raises(ValueError, match="a duration is"):
            parse_duration(text)
