"""One test's database with an application's tables and a model, and the ways to run the product on them."""

import json
import os

import asyncpg

from reconciler.engine import policy
from reconciler.hosts.model.check import check
from reconciler.postgres.connection import connect
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from reconciler.stores.local.address import MARKER
from tests.support import library
from tests.support.world import World


class Application(World):
    """`db` is the server's superuser. `app` is the application's own login, which owns the tables, and so ours."""

    async def __aenter__(self):
        self.root.mkdir(exist_ok=True)
        (self.root / MARKER).touch()
        self.db = await self.connect()
        url = await self.login()
        self.app = await asyncpg.connect(url)
        self._connections.append(self.app)
        self.app_dsn = url
        name = await self.app.fetchval("SELECT current_user")
        database = await self.app.fetchval("SELECT current_database()")
        await self.db.execute(f"GRANT CREATE ON SCHEMA public TO {name}; GRANT CREATE ON DATABASE {database} TO {name}")
        return self

    async def install(self, model, tables=None, *, at_once=True, accept=False):
        """A model that names no min_age gets none. With `at_once` there is no grace period.

        With `accept`, the model ignores all evidence.
        """
        if tables:
            await self.app.execute(tables)
        source = model if model is None or "min_age" in model else f'min_age = "0s"\n{model}'
        if accept:
            async with connect(self.dsn) as connection:
                found = await check(connection, Settings(), source, 60)
            source = f"ignore = {json.dumps([each.ignore for each in found.evidence])}\n{source}"
        await migrate(Settings(database_url=self.dsn), print, source)
        if at_once:
            await policy.set_policy(self.db, {"grace_seconds": 0})

    def put(self, *names):
        for name in names:
            self.file(name)

    def files(self):
        found = (os.path.join(folder, name) for folder, _, names in os.walk(self.root) for name in names)
        return {name for path in found if not (name := os.path.relpath(path, self.root)).startswith(".reconciler-")}

    async def values(self, query):
        return {row[0] for row in await self.db.fetch(query)}

    async def take_in(self):
        await library.take_in(self.db)

    async def count(self, table, where="true", *arguments):
        if table.startswith("knowledge_lifecycle.") and not table.endswith(".captures"):
            await self.take_in()
        return await super().count(table, where, *arguments)

    async def states(self):
        """The status and reason of every event that has not succeeded."""
        await self.take_in()
        rows = await self.db.fetch(
            "SELECT status, safe_reason_code FROM knowledge_lifecycle.cleanup_events WHERE status <> 'succeeded'"
        )
        return sorted(map(tuple, rows), key=str)

    async def totals(self):
        """The sum of all receipts."""
        rows = await self.db.fetch(
            """SELECT key, sum(value::bigint)::int FROM knowledge_lifecycle.cleanup_events, jsonb_each(safe_metadata)
               WHERE jsonb_typeof(value) = 'number' AND key <> 'waits' GROUP BY key"""
        )
        return dict(map(tuple, rows))

    async def make_due(self):
        await self.db.execute(
            """UPDATE knowledge_lifecycle.cleanup_events SET next_retry_at = now()
               WHERE status = 'retry_scheduled' AND isfinite(next_retry_at)"""
        )

    async def pass_time(self, interval, **settings):
        """Moves every time that the database has recorded back, and drains."""
        await self.take_in()
        await self.db.execute(
            f"""SET LOCAL search_path = knowledge_lifecycle;
                UPDATE cleanup_events SET created_at = created_at - interval '{interval}',
                    next_retry_at = next_retry_at - interval '{interval}';
                UPDATE lost_references SET at = at - interval '{interval}';
                UPDATE second_runs SET since = since - interval '{interval}';
                UPDATE model_review SET reviewed_at = reviewed_at - interval '{interval}',
                    due_at = due_at - interval '{interval}'"""
        )
        await self.drain(**settings)

    async def clean(self, **settings):
        """Drains, and requires that every event has succeeded and that no captured value is left."""
        await self.make_due()
        await self.drain(**settings)
        assert await self.states() == []
        assert await self.count("knowledge_lifecycle.captured_items") == 0
        assert await self.count("knowledge_lifecycle.mention_questions") == 0
