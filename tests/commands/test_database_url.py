import asyncio
import ssl
from contextlib import asynccontextmanager
from urllib.parse import parse_qs, urlsplit

import pytest

from reconciler.errors import UsageError
from reconciler.postgres.connection import DatabaseError, connect
from reconciler.postgres.url import DatabaseUrl, Route


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("POSTGRES://u:p@h/d", "u:p@h/d?"),
        ("postgresql://me@corp:a@b/c?d#e@h:1/d", "me%40corp:a%40b%2Fc%3Fd%23e@h:1/d?"),
        ("postgresql://u:12/x@h/d", "u:12%2Fx@h/d?"),
        ("postgresql://u:50%@[::1]:1,[::2]/d?ssl=require", "u:50%25@[::1]:1,[::2]/d?sslmode=require"),
        ("postgresql:///d?host=/run/pg&password=a@b", "/d?host=%2Frun%2Fpg&password=a%40b"),
        ("postgresql://h/d#note?sslmode=require", "h/d?sslmode=require"),
    ],
)
def test_a_url_is_read_as_it_was_meant(typed, clean):
    assert str(DatabaseUrl.parse(typed)) == f"postgresql://{clean}"


def test_every_way_to_list_hosts_gives_the_same_addresses(monkeypatch):
    for rest in ("a:1,b:2/d", "/d?host=a,b&port=1,2", "/d?host=a:1&host=b:2", "a,b:2/d?port=1"):
        assert Route.of(f"postgresql://{rest}").addresses == [("a", 1), ("b", 2)]
    monkeypatch.setenv("PGHOST", "a,b")
    monkeypatch.setenv("PGPORT", "1,2")
    assert Route.of(None).addresses == [("a", 1), ("b", 2)]


@pytest.mark.parametrize(
    ("option", "variable", "value"),
    [
        ("channel_binding", "PGCHANNELBINDING", "require"),
        ("gssencmode", "PGGSSENCMODE", "require"),
        ("require_auth", "PGREQUIREAUTH", "scram-sha-256"),
        ("requirepeer", "PGREQUIREPEER", "postgres"),
        ("sslcertmode", "PGSSLCERTMODE", "require"),
        ("sslcrldir", "PGSSLCRLDIR", "/crls"),
        ("sslmode", "PGSSLMODE", "required"),
        ("connect_timeout", "PGCONNECT_TIMEOUT", "soon"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(monkeypatch, tmp_path, option, variable, value):
    (tmp_path / "services").write_text(f"[app]\n{option}={value}\n")
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    for query in (f"{option}={value}", "service=app"):
        with pytest.raises(UsageError, match=f"^RECONCILER_DATABASE_URL: {option} "):
            Route.of(f"postgresql://h/d?{query}")
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=f"^{variable}: {option} "):
        Route.of(None)


def test_a_root_certificate_is_always_used(monkeypatch, tmp_path):
    (bundle := tmp_path / "bundle.pem").touch()
    monkeypatch.setenv(ssl.get_default_verify_paths().openssl_cafile_env, str(bundle))
    for root, mode in (("system", "verify-full"), (bundle, "verify-ca")):
        dsn = Route.of(f"postgresql://h/d?sslrootcert={root}").dsn
        assert parse_qs(urlsplit(dsn).query) == {"sslrootcert": [str(bundle)], "sslmode": [mode]}
        with pytest.raises(UsageError, match="sslrootcert"):
            Route.of(f"postgresql://h/d?sslrootcert={root}&sslmode=prefer")


async def test_options_that_demand_nothing_connect_and_failures_of_tls_are_named(world):
    async with connect(f"{world.dsn}?channel_binding=prefer&gssencmode=disable&keepalives_idle=5") as db:
        assert await db.fetchval("SELECT true")
    for query, cause in (("sslmode=require", "does not offer TLS"), (f"sslrootcert={world.root}/no", "sslrootcert")):
        with pytest.raises(DatabaseError, match=cause):
            async with connect(f"{world.dsn}?{query}"):
                pass


async def test_a_mistyped_option_is_refused_by_name(world):
    with pytest.raises(UsageError, match="'sslmod' is not a known option"):
        async with connect(f"{world.dsn}?sslmod=require"):
            pass


@asynccontextmanager
async def behind_a_silent_host(dsn):
    callers = []
    async with await asyncio.start_server(lambda _, writer: callers.append(writer), "127.0.0.1", 0) as server:
        yield dsn.replace("@", f"@127.0.0.1:{server.sockets[0].getsockname()[1]},") + "?connect_timeout=2", callers
        for caller in callers:
            caller.close()


async def test_a_silent_first_host_is_passed_over_and_waited_for_only_once(world):
    event = await world.deleted()
    async with behind_a_silent_host(world.dsn) as (url, callers):
        await world.drain(database_url=url)
        assert await world.receipt(event) and callers
        before = len(callers)
        async with connect(world.load(database_url=url).dsn):
            assert len(callers) == before


async def test_a_read_only_database_serves_only_commands_that_read(world):
    await world.db.execute(f"ALTER DATABASE {urlsplit(world.dsn).path[1:]} SET default_transaction_read_only = on")
    url = world.dsn.replace("@", "@127.0.0.1:1,")
    assert (await world.cli("verify", database_url=url)).code == 0
    with pytest.raises(DatabaseError, match="no primary answered"):
        async with connect(url):
            pass
