"""Prints what the database knows about the examples of each violation. The timeline has the faults of that moment."""

from reconciler.postgres.connection import connect
from tests.drill.checker import LIMIT_SECONDS

_ROWS = 12


async def explain(site, host, findings):
    async with connect(site.dsn, LIMIT_SECONDS) as db:
        for name, subjects in findings.examples.items():
            for subject in subjects:
                print(f"\n{name}: {subject}")
                # The subject may be any kind of id, or an object. These are the ids that have to do with it.
                related = [row[0] for row in await db.fetch(host.checker.RELATED, subject)]
                queries = host.checker.EXPLAIN | {
                    "stale write": "SELECT * FROM drill.unfenced WHERE event::text = ANY ($1)"
                }
                for title, query in queries.items():
                    rows = f"SELECT jsonb_strip_nulls(to_jsonb(r))::text FROM ({query}) r LIMIT {_ROWS}"
                    for (row,) in await db.fetch(rows, [subject, *related]):
                        print(f"  {title}: {row[:2000]}")
