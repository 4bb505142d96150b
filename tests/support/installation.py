"""One test's database and volume, and the ways to run the product on them, whatever the host."""

import json
import uuid
from contextlib import asynccontextmanager

import asyncpg

from reconciler import daemon
from reconciler.engine.queue import open_queue
from reconciler.settings import Settings
from reconciler.stores.s3.trust import BucketTrust
from reconciler.stores.stores import parser_for
from reconciler.telemetry.health import Health
from tests.support.process import Daemon, run_command, until


class Installation:
    def __init__(self, dsn, root, events_table):
        self.events_table = events_table
        self.dsn = dsn
        self.root = root
        self.settings = {"database_url": dsn, "local_root": str(root), "poll_seconds": 0.05}
        self._connections = []
        self._daemons = []

    async def __aenter__(self):
        self.root.mkdir(exist_ok=True)
        self.db = await self.connect()
        return self

    async def __aexit__(self, *_):
        for running in self._daemons:
            running.close()
        for connection in self._connections:
            connection.terminate()

    async def connect(self, dsn=None):
        connection = await asyncpg.connect(dsn or self.dsn)
        await connection.set_type_codec("jsonb", encoder=json.dumps, decoder=json.loads, schema="pg_catalog")
        self._connections.append(connection)
        return connection

    def use_bucket(self, bucket, proxy=None):
        self.settings |= {"s3_bucket": bucket.name, "s3_endpoint_url": proxy.url if proxy else bucket.endpoint}

    async def trust_bucket(self):
        trust = BucketTrust(parser_for(self.load()).addresses["s3"], None)
        await self.db.execute("SELECT knowledge_lifecycle.trust_store($1)", trust.name)

    def file(self, name=None):
        path = self.root / (name or f"{uuid.uuid4().hex}_report.pdf")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
        return path

    async def event(self, id):
        return await self.db.fetchrow(f"SELECT * FROM {self.events_table} WHERE id = $1", id)

    async def state(self, id):
        event = await self.event(id)
        return event["status"], event["safe_reason_code"]

    async def receipt(self, id):
        event = await self.event(id)
        assert event["status"] == "succeeded", (event["status"], event["safe_reason_code"])
        return event["safe_metadata"]

    async def reaches(self, id, status, seconds=60):
        await until(lambda: self.count(self.events_table, "id = $1 AND status = $2", id, status), seconds)
        return await self.event(id)

    async def count(self, table, where="true", *arguments):
        return await self.db.fetchval(f"SELECT count(*) FROM {table} WHERE {where}", *arguments)

    async def events(self, where="true", *arguments):
        return await self.count(self.events_table, where, *arguments)

    async def all_events(self, condition):
        return not await self.events(f"({condition}) IS NOT TRUE")

    async def index_entries_read(self, index):
        """A session reports its counts by the time that it has ended."""
        ours = "datname = current_database() AND application_name = 'reconciler'"
        await until(lambda: self.db.fetchval(f"SELECT count(*) = 0 FROM pg_stat_activity WHERE {ours}"))
        query = "SELECT idx_tup_read FROM pg_stat_user_indexes WHERE indexrelname = $1"
        return await until(lambda: self.db.fetchval(query, index))

    async def make_due(self):
        await self.db.execute(f"UPDATE {self.events_table} SET next_retry_at = now() WHERE status = 'retry_scheduled'")

    async def expire_leases(self):
        await self.db.execute(f"UPDATE {self.events_table} SET lease_expires_at = now() WHERE status = 'leased'")

    async def add_trigger(self, table, when, body="RAISE EXCEPTION 'injected'", on="DELETE", deferred=False):
        """Injects a fault with an AFTER trigger. Returns the statement that removes it."""
        name = f"fault_{uuid.uuid4().hex[:8]}"
        await self.db.execute(
            f"""CREATE FUNCTION public.{name}() RETURNS trigger LANGUAGE plpgsql
                AS $fault$ BEGIN {body}; RETURN NULL; END $fault$;
                CREATE CONSTRAINT TRIGGER {name} AFTER {on} ON {table} {"INITIALLY DEFERRED" if deferred else ""}
                FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION public.{name}()"""
        )
        return f"DROP FUNCTION public.{name} CASCADE"

    async def login(self, job=None, *options):
        """A new role with no rights but those of a job. Returns its URL."""
        name = f"login_{uuid.uuid4().hex[:12]}"
        await self.db.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'password'")
        if job:
            done = await self.cli("grant", job, name, *options)
            assert done.code == 0, done.err
        return f"postgresql://{name}:password@{self.dsn.rpartition('@')[2]}"

    def load(self, **settings):
        return Settings(**{name: value for name, value in (self.settings | settings).items() if value is not None})

    async def drain(self, **settings):
        """What `run --once` does, in this process."""
        await daemon.run(self.load(**settings), once=True, handle_signals=False)

    @asynccontextmanager
    async def queue(self, **settings):
        """The worker's SQL functions, under an owner of their own."""
        async with open_queue(self.load(**settings), Health(60)) as queue:
            yield queue

    def start(self, command=None, **settings):
        running = Daemon(self.settings | settings, command)
        self._daemons.append(running)
        return running

    async def cli(self, *arguments, stdin="", **settings):
        return await run_command(*arguments, stdin=stdin, **self.settings | settings)
