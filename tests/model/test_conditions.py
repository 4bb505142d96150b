"""`when` and `owns = false`: which rows delete, and what all the others still keep."""

import pytest

from reconciler.errors import ReconcilerError
from reconciler.hosts.model.check import check
from reconciler.hosts.model.resolve import resolve
from reconciler.postgres.connection import connect
from reconciler.schema.migrate import migrate
from tests.support.library import EVENTS
from tests.support.proofs import row_reasons

REMEMBERED = "knowledge_lifecycle.remembered"
TYPES = """
CREATE TYPE stage AS ENUM ('active', 'deleted');
CREATE TYPE pair AS (a int, b int);
CREATE TABLE t (
    id int PRIMARY KEY, path text, stage stage, n smallint, flag boolean, at timestamptz, meta jsonb, name citext,
    price numeric, code char(3), tag uuid, tags text[], pair pair)
"""
TABLES = """
CREATE TABLE blob (id int PRIMARY KEY, owner text, path text, service text, seen timestamptz);
CREATE TABLE part (blob int);
CREATE TABLE version (path text);
"""
VERSIONS = '[tables.version]\nfiles = [{ at = "{path}", store = "local", owns = false }]\n'
DISK = 'when = { service = "disk" }'


def files(table, *extras):
    rules = ", ".join(f'{{ at = "{{path}}", store = "local"{each and ", "}{each} }}' for each in extras)
    return f"[tables.{table}]\nfiles = [{rules}]\n"


MODEL = f"""{VERSIONS}{files("blob", DISK)}tenant = "owner"
rows = [{{ table = "part", where = {{ blob = "{{id}}" }}, {DISK} }}]"""


async def change(app, model):
    said = []
    await migrate(app.load(), said.append, f'min_age = "0s"\n{model}')
    return " ".join(said)


async def test_a_mistake_in_a_condition_gets_its_place_and_a_suggestion(application):
    await application.db.execute(f"CREATE EXTENSION citext; {TYPES}")
    for when, message in {
        '{ stage = "delted" }': 'files[0].when.stage (line 2): "stage" is an enum, and can never hold "delted"; '
        'did you mean "deleted"?',
        '{ stage = ["active", "x"] }': 'its labels are "active", "deleted"',
        '{ n = "7" }': "did you mean 7, without quotes?",
        '{ n = "many" }': "is an integer",
        "{ n = 40000 }": "of 16 bits",
        '{ flag = "no" }': "did you mean false, without quotes?",
        "{ flag = 1 }": "did you mean true",
        '{ at = "2020-01-01" }': "only test with { null = true }",
        '{ tags = "a" }': "only test with { null = true }",
        '{ meta = "a" }': "name a key in it",
        '{ tag = "a" }': "is a UUID",
        '{ price = "a" }': "is a number",
        '{ code = "long" }': "at most 3 characters",
        '{ stag = "active" }': 'did you mean "stage"?',
        '{ path = { not = "a" } }': "a list of values, { null = true }",
        "{ path = { nul = true } }": "a list of values, { null = true }",
        '{ at = { null = "true" } }': "a list of values, { null = true }",
        "{ price = 1.5 }": "text in quotes",
        "{ path = [] }": "empty list",
        "{}": "must name a column",
        '"n = 1"': "must be a table",
        '{ meta.a = 1, "meta.a" = 2 }': "twice",
        f"{{ n = {list(range(33))} }}": "at most",
        "{ n = 1 }, owns = false": "no effect",
    }.items():
        with pytest.raises(ReconcilerError) as error:
            await resolve(application.db, files("t", f"when = {when}"))
        assert message in str(error.value), when
    with pytest.raises(ReconcilerError, match="is the same rule"):
        await resolve(
            application.db, files("t", "when = { n = [1, 2], flag = true }", "when = { flag = true, n = [2, 1] }")
        )


@pytest.mark.slow
async def test_values_compare_as_their_columns_do(application):
    app, tag = application, "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"
    cases = [
        ('stage = "deleted"', "stage", "'deleted'", "'active'"),
        ("n = [7, -1]", "n", "-1", "70"),
        ("flag = false", "flag", "false", "true"),
        ("at = { null = false }", "at", "now()", "NULL"),
        ("pair = { null = false }", "pair", "ROW(NULL, NULL)", "NULL"),
        ("meta.a.b = true", "meta", """'{"a": {"b": true}}'""", """'{"a": true}'"""),
        ("meta.c = { null = true }, n = 3", "meta, n", """'{"c": null}', 3""", """'{"c": 0}', 3"""),
        ('name = "O\'Bob%"', "name", "'o''BOB%'", "'o''bob'"),
        ('price = [10, "1.50"]', "price", "1.500", "100"),
        ("price = 20", "price", "20.00", "2"),
        ('code = "a "', "code", "'a'", "'A'"),
        (f'tag = "{tag}"', "tag", f"'{tag}'", "gen_random_uuid()"),
    ]
    await app.db.execute("CREATE EXTENSION citext")
    await app.install(files("t", *(f"when = {{ {when} }}" for when, *_ in cases)), TYPES)
    for number, (_, columns, meets, fails) in enumerate(cases):
        app.put(f"goes{number}", f"stays{number}")
        await app.app.execute(
            f"""INSERT INTO t (id, path, {columns})
                VALUES ({number}, 'goes{number}', {meets}), ({number + 100}, 'stays{number}', {fails})"""
        )
    async with connect(app.dsn) as connection:
        report = await check(connection, app.load(), files("t", *(f"when = {{ {when} }}" for when, *_ in cases)), 60)
    assert ([each.found for each in report.rules], report.skipped) == ([1] * len(cases), {})
    await app.app.execute("DELETE FROM t")
    await app.clean()
    assert app.files() == {f"stays{number}" for number in range(len(cases))}


@pytest.mark.slow
async def test_only_rows_that_meet_when_delete_and_all_others_keep(application):
    app = application
    await app.install(MODEL, TABLES)
    app.put("own", "foreign", "shared", "moved", "lent", "borrowed")
    await app.app.execute(
        """INSERT INTO blob VALUES (1, 'ann', 'own', 'disk'), (2, 'ann', 'foreign', 's3'), (3, 'ann', 'shared', 'disk'),
               (4, 'bob', 'shared', NULL), (5, 'bob', 'moved', 'disk'), (6, 'ann', 'lent', 'disk');
           INSERT INTO part SELECT id FROM blob; INSERT INTO version VALUES ('lent'), ('borrowed');
           UPDATE blob SET service = 'tape' WHERE id = 4; UPDATE blob SET seen = now()"""
    )
    assert await app.count("knowledge_lifecycle.captures") == 0
    await app.app.execute("DELETE FROM blob WHERE owner = 'ann'; UPDATE blob SET service = 's3' WHERE id = 5")
    await app.clean()
    assert app.files() == {"foreign", "shared", "moved", "lent", "borrowed"}
    assert (await app.values("TABLE part"), await app.count(REMEMBERED)) == ({2, 4, 5}, 4)
    assert await row_reasons(app, "blob", 1, 2, 3) == [set(), {"unknown"}, {"shared"}]
    assert (await app.cli("sweep", "--older-than", "0s", "--list")).out.count('"locator"') == 1

    events = await app.count(EVENTS)
    await app.app.execute("DELETE FROM blob; DELETE FROM version")
    assert await app.count(EVENTS) == events
    await app.clean()
    assert (app.files(), await app.values("TABLE part")) == ({"foreign", "borrowed"}, {2, 4})
    assert await row_reasons(app, "blob", 3, 6) == [set(), set()]


@pytest.mark.slow
@pytest.mark.parametrize("goes", ["DELETE FROM version", "TRUNCATE version", "UPDATE version SET path = NULL"])
async def test_a_deleted_keeper_keeps_for_its_grace_period(application, goes):
    app = application
    await app.install(MODEL, TABLES, at_once=False)
    app.put("a", "b", "c", "borrowed")
    await app.app.execute(
        """INSERT INTO blob VALUES (1, 'ann', 'a', 'disk'), (2, 'ann', 'b', 'disk'), (3, 'ann', 'c', 'disk'),
               (4, 'bob', 'c', 's3');
           INSERT INTO version VALUES ('a'), ('b'), ('borrowed'); DELETE FROM blob WHERE id < 4"""
    )
    await app.pass_time("23 hours")
    await app.app.execute(f"{goes}; DELETE FROM blob")
    await app.pass_time("2 hours")
    assert app.files() == {"a", "b", "c", "borrowed"}
    await app.app.execute("INSERT INTO version VALUES ('a')")
    if goes.startswith("TRUNCATE"):
        await app.db.execute("SELECT knowledge_lifecycle.approve_truncate(NULL, 'version')")
    for _ in range(3):
        await app.pass_time("1 day")
    await app.clean()
    assert app.files() == {"a", "borrowed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "left"),
    [
        ([""], ["owns = false"], {"disk", "s3", "tape"}),
        ([""], [DISK], {"disk", "s3", "tape"}),
        ([""], ['when = { path = "disk" }', 'when = { path = "tape" }'], {"s3"}),
        (['when = { service = ["disk", "s3"] }'], [DISK], {"s3", "tape"}),
        ([DISK, 'when = { service = "s3" }'], [""], {"tape"}),
    ],
)
async def test_an_edit_stops_the_pending_deletes_that_are_not_known_to_qualify(application, before, after, left):
    app = application
    await app.install(files("blob", *before), TABLES, at_once=False)
    app.put("disk", "s3", "tape")
    await app.app.execute(
        """INSERT INTO blob VALUES (1, '', 'disk', 'disk'), (2, '', 's3', 's3'), (3, '', 'tape', 'tape');
           DELETE FROM blob"""
    )
    said = await change(app, files("blob", *after))
    await app.pass_time("2 days")
    await app.clean()
    assert app.files() == left and ("no longer delete" in said) == ("s3" in left) and "dropped" not in said
    assert await row_reasons(app, "blob", 2) == [{"skipped"} if "s3" in left else set()]


@pytest.mark.slow
async def test_a_new_condition_drops_what_its_rule_remembered_and_nothing_else(application):
    app = application
    await app.install(files("blob", "") + files("version", ""), TABLES)
    app.put("a", "b")
    await app.app.execute(
        """INSERT INTO blob VALUES (1, '', 'a'), (2, '', 'b'); INSERT INTO version VALUES ('a'), ('b');
           DELETE FROM blob WHERE path = 'a'; DELETE FROM version WHERE path = 'b'"""
    )
    await app.clean()
    assert "left the model or changed: 1." in await change(
        app, files("blob", DISK) + VERSIONS.replace(", owns = false", "")
    )
    await app.app.execute("DELETE FROM blob")
    await app.clean()
    assert (app.files(), await app.count(REMEMBERED)) == ({"a"}, 0)


@pytest.mark.slow
async def test_a_dropped_column_meets_no_condition_and_fails_no_write(application):
    app = application
    await app.install(files("blob", "when = { seen = { null = true } }"), TABLES)
    app.put("a", "b", "c")
    await app.app.execute(
        """INSERT INTO blob (id, path, seen) VALUES (1, 'a', NULL), (2, 'b', now()), (3, 'c', now());
           ALTER TABLE blob RENAME seen TO saw; ALTER TABLE blob ALTER saw TYPE date; DELETE FROM blob WHERE id < 3;
           ALTER TABLE blob DROP saw; UPDATE blob SET owner = 'x'; DELETE FROM blob; ALTER TABLE blob ADD seen date"""
    )
    await app.install(None)
    await app.clean()
    assert app.files() == {"b", "c"}


@pytest.mark.slow
async def test_a_rule_that_only_keeps_answers_evidence_and_has_none_of_its_own(application):
    app = application
    app.put("a.pdf", "default.png")
    await app.app.execute(
        f"""{TABLES} CREATE TABLE log (path text); INSERT INTO log VALUES ('default.png');
            INSERT INTO blob VALUES (1, '', 'a.pdf'); INSERT INTO version VALUES ('a.pdf');
            INSERT INTO version SELECT 'default.png' FROM generate_series(1, 9)"""
    )
    with pytest.raises(ReconcilerError, match=r"version\.path"):
        await change(app, files("blob", ""))
    await change(app, files("blob", "") + VERSIONS)
    # What is only borrowed need not be writable, and no proof waits for a sight of it.
    await app.db.execute("SET search_path = knowledge_lifecycle")
    assert await app.values("SELECT locator FROM host_sample(100, NULL)") == {"a.pdf"}


@pytest.mark.slow
async def test_a_sweep_spares_what_any_live_row_names_and_expects_only_what_must_exist(application, tmp_path):
    app = application
    await app.install(files("version", "owns = false, optional = true") + files("blob", DISK), TABLES)
    app.put("own", "foreign", "borrowed", "orphan")
    await app.app.execute(
        """INSERT INTO blob VALUES (1, '', 'own', 'disk'), (2, '', 'foreign', 's3'), (3, '', '/elsewhere/a', 's3');
           INSERT INTO version VALUES ('borrowed'), ('/elsewhere/b')"""
    )
    (listed := tmp_path / "list").write_text((await app.cli("sweep", "--older-than", "0s", "--list")).out)
    done = await app.cli("sweep", "--older-than", "0s", "--delete", str(listed), "--none-borrowed")
    assert done.code == 0, done.err
    await app.clean()
    assert app.files() == {"own", "foreign", "borrowed"}


@pytest.mark.slow
@pytest.mark.parametrize("borrows", [DISK, "owns = false"])
async def test_a_sweep_does_not_take_a_file_that_may_have_been_borrowed_for_an_orphan(application, tmp_path, borrows):
    app = application
    await app.install(files("blob", borrows), TABLES)
    app.put("borrowed")
    await app.app.execute("INSERT INTO blob VALUES (1, '', 'borrowed', 'library'); DELETE FROM blob")
    await app.clean()
    done = await app.cli("sweep", "--older-than", "0s", "--list")
    (listed := tmp_path / "list").write_text(done.out)
    refused = await app.cli("sweep", "--older-than", "0s", "--delete", str(listed))
    await app.clean()
    assert app.files() == {"borrowed"}
    assert refused.code == 1 and "--none-borrowed" in refused.err and "borrowed" in done.err
