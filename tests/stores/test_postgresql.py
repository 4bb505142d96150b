"""What only a PostgreSQL store has to get right."""

import os
import uuid
from contextlib import asynccontextmanager

import psycopg
import pytest

from reconciler.errors import UsageError
from reconciler.reasons import Reason
from reconciler.sandbox.postgres import Postgres
from reconciler.settings import Settings
from reconciler.stores.calls import NotPermitted, Outage, always
from reconciler.stores.postgresql.kind import parse_url
from reconciler.stores.records import ID, Removed, Selection
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics
from tests.support.process import until
from tests.support.vector_tables import VectorTables, vector_tables

REFUSED = Reason.COLLECTION_NAME_REFUSED
UUID = "3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c"


@pytest.fixture
async def tables(server_url):
    async with vector_tables(server_url) as tables:
        yield tables


@asynccontextmanager
async def opened(url, key="", **settings):
    async with open_stores(Settings(store_rag_url=url, store_rag_key=key, **settings), Metrics(), None) as stores:
        yield stores.records["rag"]


async def delete(store, collection, key, *values, permit=always):
    selections, results = [Selection(collection, (key,), (value,)) for value in values], {}
    await store.records.delete(selections, permit, results)
    return [results[each] for each in selections]


async def outage(url, key=""):
    async with opened(url, key) as store:
        with pytest.raises(Outage) as raised:
            await delete(store, "absent", ID, "1")
        (finding,) = [each async for each in store.admin.examine()]
    assert finding.level == "problem" and "RECONCILER_DATABASE_URL" not in finding.detail
    return raised.value.reason


def login(tables, rights="SELECT 1"):
    """Its URL, which has no password."""
    name = f"login_{uuid.uuid4().hex[:12]}"
    tables.db.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'p@ss/word'; {rights.replace('ROLE_NAME', name)}")
    return f"postgresql://{name}@{tables.url.rpartition('@')[2]}"


async def test_only_a_plain_table_with_a_vector_column_is_dropped(tables):
    odd = 'a"; DROP TABLE plain; --%s{}'
    tables.add("used", {"1": {}})
    tables.db.execute(
        """CREATE TABLE plain (id int PRIMARY KEY); CREATE VIEW shown AS SELECT * FROM used;
           CREATE TABLE "a""; DROP TABLE plain; --%s{}" (v vector(2));
           CREATE TABLE parent (k int, v vector(2)) PARTITION BY LIST (k);
           CREATE TABLE part PARTITION OF parent FOR VALUES IN (1); INSERT INTO parent VALUES (1), (1);
           CREATE TABLE base (v vector(2)); CREATE TABLE heir () INHERITS (base);
           CREATE SCHEMA other; CREATE TABLE other.far (v vector(2))"""
    )
    async with opened(tables.url) as store:
        for name in ("plain", "shown", "used", "parent", "base", "other.far", "a\0", ""):
            assert await store.records.drop(name, always) is REFUSED, name
        assert await delete(store, "shown", "id", "1") == [REFUSED]
        assert await store.records.drop("far", always) == await store.records.drop("pg_class", always) == Removed(0)
        assert await store.records.drop(odd, always) == Removed(0, collections=1)
        assert await store.records.drop("part", always) == Removed(2, collections=1)
    assert tables.collections() == {"used", "plain", "parent", "base", "heir"} and tables.ids("used")
    async with opened(f"{tables.url}?schema=other") as store:
        assert await store.records.drop("far", always) == Removed(0, collections=1)


async def test_a_cut_or_lowered_name_finds_its_table_only_if_no_value_was_changed(tables):
    dify, long = f"embedding_Vector_index_{UUID.replace('-', '_')}_Node", "t_" + "é" * 40
    for name in (dify, long + "1", "t_report", "Emb_all"):
        tables.db.execute(f"CREATE TABLE {name} (v vector(2))")
    tables.db.execute('CREATE TABLE "t_Quoted" (v vector(2)); CREATE TABLE t_quoted (v vector(2))')
    async with opened(tables.url) as store:
        assert await store.records.size(dify, always) is REFUSED
        for fixed in (["embedding_Vector_index_", "_Node"], ["t_", ""], ["Emb_", ""], ["emb_all"]):
            store.expect(fixed)
        assert dify in [name async for page in store.records.collections() for name in page]
        for name in (long + "2", "t_Report", "Emb_all"):
            assert await store.records.drop(name, always) is REFUSED, name
        for name in (dify, "t_Quoted"):
            assert await store.records.drop(name, always) == Removed(0, collections=1)
        # As the second run of its rule would.
        assert await store.records.drop("t_Quoted", always) is REFUSED
        assert await store.records.drop(dify, always) == Removed(0)
    assert tables.collections() == {long[:32], "t_report", "t_quoted", "emb_all"}


@pytest.mark.slow
async def test_a_table_that_the_model_reads_is_never_changed(application):
    app = application
    await app.db.execute("CREATE EXTENSION vector")
    await app.install(
        '[tables.doc]\nrows = [{ table = "chunk", where = { doc = "{id}" } }]',
        """CREATE TABLE doc (id int PRIMARY KEY, v vector(2)); CREATE TABLE free (v vector(2));
           CREATE TABLE chunk (doc int, v vector(2)) PARTITION BY LIST (doc); INSERT INTO doc VALUES (1)""",
    )
    await app.app.execute("CREATE TABLE later PARTITION OF chunk DEFAULT")
    async with opened(app.app_dsn) as store:
        assert [page async for page in store.records.collections()] == [["free"]]
        assert await delete(store, "doc", ID, "1") == [REFUSED]
        await app.app.execute("ALTER TABLE doc RENAME TO renamed")
        for name in ("renamed", "later", "knowledge_lifecycle.captures"):
            assert await store.records.drop(name, always) is REFUSED, name
        assert await store.records.drop("free", always) == Removed(0, collections=1)
    with pytest.raises(UsageError, match="schema must be"):
        parse_url("rag", f"{app.app_dsn}?schema=knowledge_lifecycle")


@pytest.mark.slow
async def test_the_applications_index_serves_and_no_value_is_an_error(tables):
    tables.db.execute(
        f"""CREATE EXTENSION citext; CREATE DOMAIN name_of AS varchar(8) CHECK (VALUE <> 'x');
        CREATE TABLE t (id int PRIMARY KEY, u uuid, s name_of, c citext, n numeric, g jsonb, j json, tags text[]);
        INSERT INTO t SELECT i, md5(i::text)::uuid, i, 'C' || i, i, json_build_object('a', json_build_object('b', i)),
            json_build_object('k', i::text) FROM generate_series(1, 20000) i;
        UPDATE t SET u = '{UUID}' WHERE id = 2; UPDATE t SET g = '{{"a": {{"b": "6"}}}}' WHERE id = 16;
        CREATE INDEX ON t (u); CREATE INDEX ON t (s); CREATE INDEX ON t (c); CREATE INDEX ON t (n);
        CREATE INDEX ON t USING gin (g jsonb_path_ops); CREATE INDEX ON t ((j ->> 'k')); ANALYZE t"""
    )

    def statistic(name):
        return tables.db.execute(f"SELECT {name} FROM pg_stat_user_tables WHERE relname = 't'").fetchone()[0]

    tables.close()
    tables.db = VectorTables(tables.url).db
    await until(lambda: statistic("n_tup_upd") == 2)
    before = statistic("seq_scan")
    bad = ["x", "c4", "01", "9" * 30, "1e999999", "'\\\"{", "\0", "\ud800", "3 ", "long" * 5000]
    wanted = {ID: "1", "u": UUID.upper(), "S": "3", "c": "C4", "n": "5", "g.a.b": "6", "j.k": "7"}
    async with opened(tables.url) as store:
        for key, value in wanted.items():
            counts = [each.records for each in await delete(store, "t", key, value, *bad)]
            assert counts == [1 + (key == "g.a.b")] + [0] * len(bad), key
        for key in ("missing", "tags", "g", "s.key"):
            assert await delete(store, "t", key, "1") == [Reason.FILTER_REFUSED]
    await until(lambda: statistic("n_tup_del") == 8)
    assert statistic("seq_scan") == before


@pytest.mark.slow
async def test_a_large_delete_commits_in_steps_and_a_listing_misses_no_row(tables):
    tables.db.execute(
        """CREATE TABLE t (doc int, part int) PARTITION BY LIST (part);
           CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
           INSERT INTO t SELECT 1, 0 FROM generate_series(1, 4500);
           INSERT INTO t SELECT 2, 1 FROM generate_series(1, 1500)"""
    )

    def rows():
        return tables.db.execute("SELECT count(*) FROM t").fetchone()[0]

    async with opened(tables.url) as store:
        assert len({each.id async for page in store.records.pages("t", ["doc"]) for each in page}) == 6000
        with pytest.raises(NotPermitted):
            await delete(store, "t", "doc", "1", permit=lambda: rows() == 6000)
        assert rows() == 4000
        assert await delete(store, "t", "doc", "1") == [Removed(2500)]
    assert rows() == 1500


@pytest.mark.slow
async def test_what_the_login_cannot_see_or_change_is_never_gone(tables, monkeypatch):
    key = "p@ss/word"
    for name in ("open", "hidden", "stubborn"):
        tables.add(name, {"1": {}})
    tables.db.execute(
        """ALTER TABLE hidden ENABLE ROW LEVEL SECURITY;
           CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
           CREATE TRIGGER skip BEFORE DELETE ON stubborn FOR EACH ROW EXECUTE FUNCTION skip()"""
    )
    url = login(tables, "GRANT SELECT ON open TO ROLE_NAME; GRANT ALL ON hidden, stubborn TO ROLE_NAME")
    async with opened(url, key) as store:
        for name in ("open", "hidden"):
            assert await delete(store, name, ID, "1") == [Reason.STORE_DENIED]
            assert await store.records.drop(name, always) is Reason.STORE_DENIED
        with pytest.raises(Outage):
            await anext(store.records.pages("hidden", None))
        assert await delete(store, "stubborn", ID, "1") == [Reason.OBJECT_FAILED]
        assert [each.level async for each in store.admin.examine()] == ["ok", "warning"]
    read_only = login(tables, "ALTER ROLE ROLE_NAME SET default_transaction_read_only = on")
    for wrong in (read_only, f"{url}_other", f"{url}?schema=absent", f"{url}?sslmode=require", f"{url}?sslmod=require"):
        assert await outage(wrong, key) is Reason.STORE_UNAVAILABLE
    monkeypatch.setenv("PGPASSWORD", key)
    assert await outage(url) is await outage(url, "wrong") is Reason.STORE_DENIED


def test_the_url_takes_nothing_from_the_main_databases_variables(monkeypatch):
    plain = parse_url("rag", "postgresql://u:secret@h/d")
    assert plain.fingerprint("") == parse_url("other", "postgresql://v@H:5432/d?schema=public").fingerprint("")
    assert plain.fingerprint("") != parse_url("rag", "postgresql://u@h/d?schema=s").fingerprint("")
    for name, value in {"PGHOST": "main", "PGPORT": "1", "PGUSER": "u", "PGDATABASE": "d", "PGSERVICE": "s"}.items():
        monkeypatch.setenv(name, value)
    assert parse_url("rag", "postgresql://u:secret@h/d") == plain
    for rest in ("u@/d", "h/d", "u@h", "u@h/d?channel_binding=require", "u@h/d?options=-csearch_path%3Ds"):
        with pytest.raises(UsageError, match=r"^RECONCILER_STORE_RAG_URL: "):
            parse_url("rag", f"postgresql://{rest}")
    monkeypatch.setenv("PGSSLCERT", os.devnull)
    with pytest.raises(UsageError, match="PGSSLCERT would apply"):
        parse_url("rag", "postgresql://u@h/d")
    assert parse_url("rag", "postgresql://u@h/d?sslcert=own").route.tls_files == {"sslcert": "own"}


@pytest.mark.slow
async def test_it_gives_way_to_locks_leaves_no_value_in_the_log_and_refuses_a_standby():
    with Postgres({"log_parameter_max_length_on_error": -1}) as server:
        tables = VectorTables(server.url())
        tables.add("canary", {f"canary{n}": {} for n in range(5)})
        tables.db.execute(
            """CREATE TABLE link (id text REFERENCES canary DEFERRABLE INITIALLY DEFERRED);
               INSERT INTO link VALUES ('canary0');
               CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); END';
               CREATE TRIGGER slow BEFORE DELETE ON canary FOR EACH ROW WHEN (old.id = 'canary4')
               EXECUTE FUNCTION slow()"""
        )
        async with opened(server.url(), storage_timeout_seconds=3) as store:
            with psycopg.connect(server.url()) as application:
                application.execute("SELECT FROM canary WHERE id = 'canary1' FOR UPDATE")
                results = await delete(store, "canary", ID, "canary0", "canary1", "canary2")
                assert results == [Reason.ROW_REFERENCED, Reason.ROW_BUSY, Removed(1)]
                assert await store.records.drop("canary", always) is Reason.ROW_BUSY
                application.execute("LOCK canary IN SHARE MODE")
                assert await delete(store, "canary", ID, "canary3") == [Reason.ROW_BUSY]
            assert await delete(store, "canary", ID, "canary4") == [Reason.STORE_SLOW]
            assert await store.records.drop("canary", always) is REFUSED
            tables.close()
            server.stop()
            (server.data / "standby.signal").touch()
            server.start()
            with pytest.raises(Outage):
                await store.records.size("absent", always)
        assert "read-only connections" in (log := server.log.read_text()) and "canary" not in log


@pytest.mark.slow
async def test_lists_are_found_under_any_index_and_with_several_keys(tables):
    owners = [
        ("x", "a"),
        (["x"], "a"),
        (["x"], ["a"]),
        ("x", ["a", "b"]),
        (["y"], ["a"]),
        (["x", None], "a"),
        ([], "a"),
    ]
    records = {n: {"kb": kb, "file": file} for n, (kb, file) in enumerate(owners)}
    async with opened(tables.url) as store:
        for n, index in enumerate(["(id)", "USING gin (metadata jsonb_path_ops)", "((metadata ->> 'file'))"]):
            tables.add(name := f"t{n}", records)
            tables.db.execute(f"CREATE INDEX ON {name} {index}")
            pair = Selection(name, ("metadata.kb", "metadata.file"), ("x", "a"))
            await store.records.delete([pair], always, results := {})
            assert (results, tables.ids(name)) == ({pair: Removed(3, kept=2)}, set("3456")), index
