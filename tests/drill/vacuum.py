"""Stands in for autovacuum, which never gets its turn: each restart resets its timer, and each crash its counts."""

import asyncio
import time

_TABLES = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('public', 'knowledge_lifecycle', 'drill')
        AND pg_relation_size(oid) > 65536"""


class Vacuum:
    def __init__(self):
        self._due = {}

    async def one_pass(self, db):
        await asyncio.sleep(3)
        for (table,) in await db.fetch(_TABLES):
            if self._due.get(table, 0) < (started := time.monotonic()):
                # One that a restart cuts short must not keep the others from their turn.
                self._due[table] = started + 15
                await db.execute(f"VACUUM (ANALYZE, TRUNCATE false) {table}")
                # The larger the table, the less often.
                self._due[table] = started + min(max(200 * (time.monotonic() - started), 15), 300)
