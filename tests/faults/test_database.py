import asyncio
import os
import subprocess

import pytest

from reconciler.sandbox.postgres import Postgres
from tests.support.process import until
from tests.support.tcp_proxy import tcp_proxy

pytestmark = pytest.mark.slow

ONE_DOCUMENT = {"documents_deleted": 1, "chunks_deleted": 3, "objects_deleted": 1}


@pytest.mark.parametrize("step", ["claim", "prepare", "complete", "settle"])
async def test_a_reply_that_is_lost_after_the_commit_counts_once(world, link, step):
    for _ in range(40):
        await world.document(world.file())
    event = await world.org.delete_kb(world.kb)
    dropped = []
    link.before_reply_to(step, lambda: dropped.append(step) or True)
    world.start(batch_size=1, lease_seconds=2)
    receipt = (await world.reaches(event, "succeeded"))["safe_metadata"]
    assert dropped and receipt == {name: count * 40 for name, count in ONE_DOCUMENT.items()}


async def test_pages_of_locked_and_foreign_leases_do_not_hide_ours(world):
    expired = {"status": "'leased'", "lease_expires_at": "now() - interval '1 day'", "owner_token": "'theirs'"}
    await world.add_event(count=1500, **expired)
    await (await world.in_transaction()).connection.execute("SELECT FROM knowledge_ingestion_outbox FOR UPDATE")
    await world.add_event("search.reindex", count=1500, **expired)
    ours = await world.add_event(status="'leased'", lease_expires_at="now()")
    world.start()
    await world.reaches(ours, "succeeded")
    assert await world.events("status = 'leased' AND owner_token = 'theirs'") == 3000


async def test_a_locked_table_costs_a_bounded_number_of_tries_and_no_attempt(world):
    for _ in range(100):
        await world.deleted()
    await world.db.execute("CREATE SEQUENCE tries")
    await world.db.execute(
        """CREATE FUNCTION busy() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN PERFORM nextval('public.tries'); RAISE lock_not_available; END $$;
           CREATE TRIGGER busy BEFORE DELETE ON document_chunks EXECUTE FUNCTION busy()"""
    )
    await world.drain()
    assert await world.events("safe_reason_code = 'row_busy' AND attempt_count = 0") == 100
    assert await world.db.fetchval("SELECT last_value FROM tries") < 150


async def unready_but_alive(daemon):
    await until(lambda: daemon.answers("/readyz", 503))
    assert await daemon.answers("/healthz")


async def test_a_restart_in_mid_batch_spends_no_attempt(own_server, own_world, bucket, proxy):
    world = own_world
    world.use_bucket(bucket, proxy)
    await world.trust_bucket()
    event = await world.deleted("uploads/a.pdf")
    arrived, release = proxy.hold_deletes()
    daemon = world.start()
    await arrived.wait()
    own_server.stop("immediate")
    release.set()
    await unready_but_alive(daemon)
    own_server.start()
    world.db = await world.connect()
    assert (await world.reaches(event, "succeeded"))["attempt_count"] == 1
    await until(lambda: daemon.answers("/readyz"))


async def test_a_daemon_that_starts_without_a_database_waits_and_a_single_run_fails(world):
    nowhere = "postgresql://u@127.0.0.1:1/d"
    done = await world.cli("run", "--once", database_url=nowhere)
    assert done.code == 1 and "cannot reach the database" in done.err
    daemon = world.start(database_url=nowhere)
    await until(lambda: daemon.lines("loop_failed"))
    await unready_but_alive(daemon)
    assert await daemon.stop() == 0


async def test_a_connection_that_times_out_is_logged_as_a_timeout(world, link):
    link.silent = True
    daemon = world.start(database_timeout_seconds=1)
    assert (await until(lambda: daemon.lines("loop_failed")))[0]["exception"] == "TimeoutError"


async def test_a_certificate_that_is_refused_is_an_outage(own_server, own_world):
    def certificate(name):
        path = own_server.data / name
        options = ["-subj", "/CN=db", "-newkey", "rsa:2048", "-nodes", "-keyout", f"{path}.key", "-out", f"{path}.crt"]
        subprocess.run(["openssl", "req", "-x509", *options], check=True, capture_output=True)
        os.chown(f"{path}.key", own_server.data.stat().st_uid, -1)
        return {"ssl": "on", "ssl_cert_file": f"{path}.crt", "ssl_key_file": f"{path}.key"}

    def restart(settings):
        own_server.stop()
        own_server.settings |= settings
        own_server.start()

    restart(trusted := certificate("trusted"))
    url = f"{own_server.url()}?sslmode=verify-ca&sslrootcert={trusted['ssl_cert_file']}"
    daemon = own_world.start(database_url=url)
    await until(lambda: daemon.answers("/readyz"))
    restart(certificate("unknown"))
    await until(lambda: "SSLCertVerificationError" in daemon.output or daemon.process.poll())
    await unready_but_alive(daemon)
    assert "certificate" in (await own_world.cli("status", database_url=url)).err
    restart(trusted)
    await until(lambda: daemon.answers("/readyz"))


@pytest.mark.parametrize("then", ["it answers again", "SIGTERM"])
async def test_a_database_that_goes_silent_in_mid_query(world, link, then):
    event = await world.deleted(world.file())
    link.before_reply_to("check_sharing", lambda: setattr(link, "silent", True))
    # With SIGTERM, no time limit on a query comes to the rescue.
    daemon = world.start(database_timeout_seconds=600 if then == "SIGTERM" else 1.5, shutdown_seconds=0.5)
    await until(lambda: link.silent)
    await unready_but_alive(daemon)
    if then == "SIGTERM":
        assert await daemon.stop() == 0
    else:
        link.silent = False
        assert (await world.reaches(event, "succeeded"))["safe_metadata"] == ONE_DOCUMENT
        await until(lambda: daemon.answers("/readyz"))


class Standby(Postgres):
    def __init__(self, primary):
        super().__init__()
        self.password = primary.password
        self._source = primary.url()

    def create(self):
        self.run("pg_basebackup", "-d", self._source, "-D", str(self.data), "-R", "--checkpoint=fast", "--no-sync")


async def test_a_failover_to_a_real_standby(own_server, own_world):
    world = own_world
    with Standby(own_server) as standby:
        async with tcp_proxy(world.dsn) as link:
            daemon = world.start(database_url=link.dsn, lease_seconds=2)
            await world.reaches(await world.deleted(), "succeeded")
            primary, replica = world.db, await world.connect(standby.url())

            # The old primary stays up, read-only, with the daemon's connections open and a lease in force.
            async with primary.transaction():
                event = await world.deleted(file := world.file())
                await primary.execute(
                    """UPDATE knowledge_ingestion_outbox SET status = 'leased',
                       lease_expires_at = now() + interval '2 s' WHERE status = 'pending'"""
                )
            await primary.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            await primary.execute("SELECT pg_reload_conf()")
            world.db = replica
            await until(lambda: world.events("id = $1", event))
            await unready_but_alive(daemon)
            assert (await world.cli("verify", database_url=standby.url())).code == 0

            await asyncio.to_thread(standby.run, "pg_ctl", "promote", "--wait")
            link.target = link.target._replace(netloc=f"127.0.0.1:{standby.port}")
            await world.reaches(event, "succeeded")
            assert not file.exists()
            await until(lambda: daemon.answers("/readyz"))
