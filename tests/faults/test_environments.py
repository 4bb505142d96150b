import asyncio
import os
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from reconciler.sandbox.postgres import free_port
from tests.support import servers
from tests.support.bulk import add_documents, delete_each_document
from tests.support.databases import end_grace


async def two_replicas_clean_up(world, **settings):
    await add_documents(world.db, world.kb, [world.file() for _ in range(300)])
    await delete_each_document(world.org)
    for _ in range(10):
        await world.org.ingest(await world.org.add_document(kb := await world.org.add_kb(), str(world.file())))
        await world.org.delete_kb(kb)
    runs = await asyncio.gather(*(world.cli("run", "--once", batch_size=10, **settings) for _ in range(2)))
    assert [(done.code, "40001" in done.out) for done in runs] == [(0, False)] * 2
    assert await world.events("status = 'succeeded'") == 320
    assert (await world.count("documents"), list(world.root.glob("*.pdf"))) == (0, [])
    assert (await world.cli("verify", **settings)).code == 0


@pytest.mark.parametrize("isolation", ["repeatable read", "serializable"])
@pytest.mark.slow
async def test_a_database_with_other_defaults(world, isolation):
    defaults = {
        "default_transaction_isolation": isolation,
        "timezone": "Pacific/Kiritimati",
        "datestyle": "German, DMY",
        "search_path": "decoy",
        "synchronous_commit": "off",
        "standard_conforming_strings": "off",
    }
    await world.db.execute(
        "CREATE SCHEMA decoy; CREATE TABLE decoy.documents (id int); DROP SCHEMA knowledge_lifecycle CASCADE"
    )
    for name, value in defaults.items():
        await world.db.execute(f"ALTER DATABASE {urlsplit(world.dsn).path[1:]} SET {name} = '{value}'")
    assert (await world.cli("migrate")).code == 0
    await end_grace(world.dsn)
    world.db = world.org.connection = await world.connect()
    await world.db.execute("SET search_path = decoy, public; DROP TABLE decoy.documents")
    await two_replicas_clean_up(world)


@pytest.mark.pgbouncer
async def test_pgbouncer_in_transaction_mode(world):
    url, port = urlsplit(world.dsn), free_port()
    await world.db.execute(f"ALTER DATABASE {url.path[1:]} SET default_transaction_isolation = serializable")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "users").write_text(f'"{url.username}" "{url.password}"\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"""[databases]\n* = host={url.hostname} port={url.port}\n[pgbouncer]
listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256
auth_file = {folder}/users\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"""
        )
        as_nobody = ["--user=nobody"] if os.geteuid() == 0 else []
        if as_nobody:
            shutil.chown(folder, "nobody")
        with servers.server([servers.program("pgbouncer", "pgbouncer"), *as_nobody, f"{folder}/pgbouncer.ini"], port):
            pooled = world.dsn.replace(f":{url.port}/", f":{port}/")
            await two_replicas_clean_up(world, database_url=pooled)
            # PgBouncer itself sets the others.
            leaked = """SELECT name, setting FROM pg_settings WHERE source = 'session' AND name !~ '^transaction_'
                        AND name NOT IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone')"""
            # Each open transaction takes another of the pool's connections.
            for _ in range(3):
                host = await world.connect(pooled)
                await host.execute("BEGIN")
                assert await host.fetch(leaked) == []
