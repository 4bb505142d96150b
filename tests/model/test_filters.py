"""A filter gives the same in SQL as in Python, and fails on no value."""

import json
import random
import re

import pytest

from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.model import filters, shapes, sql, templates
from reconciler.hosts.model.filters import Filter
from reconciler.hosts.model.resolve import resolve
from reconciler.hosts.model.tables import Field

ALPHABET = "a0./.:|{}\\'%&-\né😀"


def files(at):
    return f'[tables.doc]\nfiles = [{{ at = {json.dumps(at, ensure_ascii=False)}, store = "local" }}]'


def text(chance, shortest, longest):
    return "".join(chance.choices(ALPHABET, k=chance.randint(shortest, longest)))


def any_filter(chance):
    start = chance.randint(0, 4)
    arguments = {
        "basename": (),
        "stem": (),
        "slice": (start, chance.choice([None, start + chance.randint(1, 6)])),
        "pad": (chance.randint(1, 12),),
        "groups": (chance.randint(1, 4),),
        "after": (text(chance, 1, 2),),
        "before": (text(chance, 1, 2),),
        "replace": (text(chance, 1, 2), text(chance, 0, 1)),
    }
    return Filter(*chance.choice(list(arguments.items())))


async def test_each_chain_gives_the_same_in_sql_and_in_python_and_has_its_shape(application):
    chance = random.Random(23)
    for _ in range(400):
        field = Field("v", (), tuple(any_filter(chance) for _ in range(chance.choice([1, 1, 2, 3]))))
        (placeholder,) = templates.split(templates.written((field,)))
        assert filters.parse(placeholder.name.removeprefix("v|")) == field.filters
        kind = chance.choice(["text", "text", "text", "int8"])
        values = [text(chance, 0, 14) for _ in range(60)]
        if kind == "int8":
            values = [str(chance.randint(-(10**n), 10**n)) for n in range(18)]
        rows = await application.db.fetch(
            f"""SELECT coalesce(r, ''), r ~ {shapes.pattern((field,), {"v": kind})} OR r = ''
                FROM (SELECT {sql.filtered(field, "v")} FROM unnest($1::text[]) v) f (r)""",
            values,
        )
        assert [row[0] for row in rows] == [filters.apply(field.filters, value) for value in values], field
        # A search for a digit makes an integer's shape narrower than its texts, which is the safe side.
        if kind == "text" or not any("0" in str(each.arguments) for each in field.filters):
            assert False not in [row[1] for row in rows], field


@pytest.mark.parametrize(
    ("chain", "value", "result"),
    [
        ("slice:2:4", "abcdef", "cd"),
        ("slice:4:", "abcdef", "ef"),
        ("pad:9|groups:3", "51234", "000/051/234"),
        ("pad:2", "51234", "51234"),
        ("after:/media/|before:?", "https://h/media/a/media/b?c?d", "a/media/b"),
        ("after:/media/|pad:3", "a", ""),
        ("before:?", "a", "a"),
        ("stem", "a.b/c.tar.gz", "a.b/c.tar"),
        ("stem", "a.b/.hidden", "a.b/.hidden"),
        (r"replace:\:\|:\}\\", "a:|b:|", "a}\\b}\\"),
    ],
)
def test_the_filters_do_what_the_manual_says(chain, value, result):
    assert filters.apply(filters.parse(chain), value) == result


def test_a_shape_leaves_out_what_the_filters_cannot_give():
    def matches(kind, chain, value):
        pattern = shapes.pattern((Field("v", (), filters.parse(chain)),), {"v": kind})
        return bool(re.match(pattern[2:-1].replace("\\\\", "\\"), value))

    for kind, chain, fits, misfits in [
        ("int8", "pad:6|groups:3", "000/051", ["51", "000/05a"]),
        ("uuid", "slice:0:4", "00af", ["00afe", "00ag"]),
        ("text", "basename|stem", "a.b", ["a/b"]),
        ("text", "replace:-:_|slice:0:3", "a_b", ["a-b", "a_bc"]),
    ]:
        assert [matches(kind, chain, each) for each in (fits, *misfits)] == [True] + [False] * len(misfits)


@pytest.mark.slow
async def test_the_longest_chains_can_be_indexed_and_take_a_huge_value(application):
    app = application
    growing = "{meta.a|after:a|pad:255|after:a|replace:a:" + "a" * 100 + "|groups:1|stem|before:x|slice:0:}"
    await app.install(files(growing + "/{meta.a|slice:0:2}"), "CREATE TABLE doc (meta jsonb)", at_once=False)
    await app.app.execute(
        f"""INSERT INTO doc SELECT jsonb_build_object('a', repeat('a', n))
            FROM unnest(ARRAY[5000000, {filters.MAX_BYTES + 3}, 3000]) n; DELETE FROM doc"""
    )
    assert await app.count("knowledge_lifecycle.captured_items") == 1


async def test_names_with_a_bar_or_a_dot_take_filters_and_silly_ones_are_refused(application):
    db = application.app
    await db.execute(r'CREATE TABLE doc (a jsonb, "a.b" text, "a|stem" text, "a|b\" text, path text)')
    stem = (Filter("stem"),)
    for at, parts in {
        "{a.b|stem}": [Field("a.b", (), stem)],
        "{a.c|stem}": [Field("a", ("c",), stem)],
        "{a|stem}{a|stem|stem}": [Field("a|stem"), Field("a|stem", (), stem)],
        r"{a|b\}/{path|replace:.:{\}}}}": [
            Field("a|b\\"),
            "/",
            Field("path", (), (Filter("replace", (".", "{}")),)),
            "}",
        ],
    }.items():
        assert list((await resolve(db, files(at), strict=True)).rules[0].at) == parts
    for chain, message in {
        "slice:2": 'as in "slice:2:4"',
        "slice:4:2": "a later end",
        "slice:-1:": "positions from 0",
        "pad:0": "from 1 to 255",
        "groups:" + "9" * 5000: "from 1 to 255",
        "after:": "needs a text",
        "after:https://": "a backslash before each colon",
        r"before:\n": "escapes only",
        "stem:1": "wrong number",
        "upper": "the filters are basename, slice",
        "stem|": 'no filter ""',
        "|".join(["stem"] * 9): "at most 8",
        "|".join(["pad:3"] * 4): "at most 3",
        "|".join(["replace:a:" + "a" * 20] * 2): "256 times",
    }.items():
        with pytest.raises(UsageError, match=re.escape(message)):
            await resolve(db, files(f"{{path|{chain}}}"))
    with pytest.raises(ReconcilerError, match='did you mean "path"'):
        await resolve(db, files("{pth|replace:.:_}"))
