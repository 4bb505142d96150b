"""Rows of a table without triggers are deleted without being locked first, which must change no result."""

import asyncio

import pytest

from tests.support.process import until

MODEL = '[tables.file]\nrows = [{ table = "chunk", where = { file_id = "{id}" } }]'
# A trigger would make the cleanup lock the rows. So it is stopped in a cast, as it reads the chunk of file b, which is
# after it has looked for owners and found the chunk of file a.
GATED = """
CREATE TYPE gated AS ENUM ('a', 'b', 'c');
CREATE FUNCTION pass_gate(id gated) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
    WHILE id = 'b' AND NOT pg_try_advisory_xact_lock_shared(7) LOOP PERFORM pg_sleep(0.01); END LOOP;
    RETURN format('%s', id);
END $$;
CREATE CAST (gated AS text) WITH FUNCTION pass_gate;
CREATE TABLE file (id text PRIMARY KEY);
CREATE TABLE chunk (file_id gated, content text);
INSERT INTO file VALUES ('a'), ('b'), ('c');
INSERT INTO chunk VALUES ('a'), ('b'), ('c');
"""
MEANWHILE = {
    "an owner is back": ("SELECT FROM chunk WHERE file_id = 'a' FOR SHARE; INSERT INTO file VALUES ('a')", "ac"),
    "a row gets another owner": ("UPDATE chunk SET file_id = 'c' WHERE file_id = 'a'", "cc"),
    "a row is updated": ("UPDATE chunk SET content = 'new' WHERE file_id = 'a'", "c"),
}


@pytest.mark.parametrize("change", MEANWHILE)
async def test_a_change_between_the_look_and_the_delete_of_a_leaf_is_heeded(application, change):
    app, (statement, left) = application, MEANWHILE[change]
    await app.install(MODEL, GATED)
    await app.app.execute("DELETE FROM file WHERE id < 'c'; SELECT pg_advisory_lock(7)")
    cleaning = asyncio.create_task(app.drain())
    await until(lambda: app.count("pg_stat_activity", "wait_event = 'PgSleep' AND datname = current_database()"), 20)
    await app.app.execute(statement)
    await app.app.execute("SELECT pg_advisory_unlock(7)")
    await cleaning
    assert await app.app.fetchval("SELECT string_agg(file_id::text, '' ORDER BY file_id) FROM chunk") == left
    assert (await app.totals())["rows_deleted"] == 3 - len(left)


@pytest.mark.slow
async def test_leaves_go_within_the_budget_and_a_locked_one_holds_up_only_its_item(application):
    app = application
    await app.install(MODEL, "CREATE TABLE file (id int); CREATE TABLE chunk (file_id int)")
    await app.app.execute(
        """INSERT INTO file SELECT generate_series(1, 10);
           INSERT INTO chunk SELECT id FROM file, generate_series(1, CASE id WHEN 7 THEN 2500 ELSE 700 END);
           DELETE FROM file WHERE id > 1"""
    )
    await app.app.execute("BEGIN; SELECT FROM chunk WHERE file_id = 3 FOR KEY SHARE")
    await app.drain(max_rows_per_second=8000)
    await app.app.execute("COMMIT")
    assert await app.values("SELECT file_id FROM chunk") == {1, 3}
    by_transaction = "SELECT sum(l.rows) FROM knowledge_lifecycle.proof_lines l GROUP BY l.page"
    assert max(await app.values(by_transaction)) <= 2000
    await app.clean()
    assert await app.totals() == {"rows_deleted": 2500 + 8 * 700}
