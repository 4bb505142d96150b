"""A scan for mentions costs about as much as its texts are long, whatever the keys and however long one text is."""

from itertools import product

import pytest

SCAN = "SELECT mentioned_keys('SELECT NULL::text, body FROM public.note', $1)"


@pytest.fixture
async def db(library_world):
    await library_world.db.execute(
        "DROP TABLE note; CREATE TABLE note (body text); SET search_path = knowledge_lifecycle, public"
    )
    return library_world.db


@pytest.mark.parametrize("name", ["{}{}{}.pdf", "{}{}{}", "2024 회의 자료 {} {} {} 최종본.hwp"])
async def test_korean_file_names_are_not_each_tested_against_each_text(db, name):
    keys = [name.format(*syllables) for syllables in product("가나다라마바사아", repeat=3)]
    await db.executemany("INSERT INTO note VALUES ($1)", [(f"첨부한 파일{key}을 보세요",) for key in keys[::2]])
    async with db.transaction():
        await db.execute("SET LOCAL track_functions = 'all'")
        assert sorted(await db.fetchval(SCAN, keys)) == keys[::2]
        tests = await db.fetchval("SELECT calls FROM pg_stat_xact_user_functions WHERE funcname = 'has_token'")
    assert tests < 5 * len(keys)


async def test_letters_that_only_meet_without_what_is_between_them_are_no_mention(db):
    await db.execute("INSERT INTO note VALUES ('보 고서, 회의a록')")
    assert await db.fetchval(SCAN, ["보고서", "회의록"]) == []


async def test_a_long_text_is_read_as_a_whole_where_it_is_cut(db):
    cut, overlap = 1 << 20, 1 << 16
    for before, text in ((cut - 4, "보고서.pdf"), (cut - 1, "mydoc-1"), (cut + overlap - 5, "doc-2x")):
        await db.execute("INSERT INTO note SELECT repeat(' ', $1) || $2 || repeat(' ', 1 << 20)", before, text)
    assert await db.fetchval(SCAN, ["보고서.pdf", "ydoc-1", "doc-2"]) == ["보고서.pdf"]


@pytest.mark.slow
async def test_a_text_of_270_mb_is_scanned_to_its_end(db):
    await db.execute("INSERT INTO note SELECT repeat(repeat(' ', 1000), 270000) || 'a%2Fdoc-1'")
    assert await db.fetchval(SCAN, ["doc-1", "doc-2"]) == ["doc-1"]
