"""Compares the end of a drill with its ledger.

A host's checker has queries that give the id or object of each violation: AT_THE_END, and ALWAYS for what was written
since $1. Its OBJECTS gives each object, and whether that should be gone. For what was written since $1 by the tenant $2
or, with NULL, by all, DOOMED_ROWS counts the rows that only cleanup removes, by their owner, and DOOMED_OBJECTS gives
the unshared objects that it is to remove. DELETES and COUNTS are only reported, and explanation.py runs EXPLAIN.
A host with a store of vectors has their checks under `vectors`.
"""

import itertools
from datetime import UTC, datetime

from reconciler.postgres.connection import connect
from reconciler.schema.verify import verify
from tests.drill import journal

LIMIT_SECONDS = 1800
_VERIFY = "findings of verify"


async def check(site, host, bucket, findings, counts):
    objects = f"SELECT object FROM ({host.checker.OBJECTS}) o (object, deleted) WHERE"
    is_stored = "EXISTS (SELECT FROM drill.stored s WHERE s.object = o.object)"
    queries = {
        "unfinished events": f"""SELECT id FROM {host.events}
            WHERE status NOT IN ('succeeded', 'dead_lettered') AND safe_reason_code IS DISTINCT FROM 'undone'""",
        "dead letters": f"SELECT id FROM {host.events} WHERE status = 'dead_lettered'",
        "writes by stale owners": "SELECT event FROM drill.unfenced",
        "orphaned objects": f"{objects} deleted AND {is_stored}",
        "live objects lost": f"{objects} NOT deleted AND NOT {is_stored}",
        **host.checker.AT_THE_END,
    }
    async with connect(site.dsn, LIMIT_SECONDS) as db:
        with findings.surviving("listing the stores"):
            stored = ((object,) for object in itertools.chain(site.files(), bucket.keys()))
            await db.copy_records_to_table("stored", schema_name="drill", records=stored)
            if site.vectors:
                await host.checker.vectors.load(db, site.vectors)
        if host.has_journal:
            with findings.surviving("reading the journal"):
                await journal.load(db, site)
            with findings.surviving("replay"):
                await journal.compare(site, findings)
        await db.execute("ANALYZE")
        for name, query in host.checker.ALWAYS.items():
            with findings.surviving(name):
                await findings.query(db, name, query, datetime.fromtimestamp(0, UTC))
        # These read whole tables, and one wrong estimate must not make them quadratic.
        await db.execute("SET work_mem = '256MB'; SET enable_nestloop = off")
        for name, query in queries.items():
            with findings.surviving(name):
                await findings.query(db, name, query)
        for name, query in {"deletes": host.checker.DELETES, **host.checker.COUNTS}.items():
            with findings.surviving(name):
                counts[name] = await db.fetchval(query)
        await db.execute("RESET enable_nestloop")
        if check_proofs := getattr(host.checker, "check_proofs", None):
            with findings.surviving("proofs"):
                await check_proofs(db, findings, counts)
        if site.vectors:
            with findings.surviving("proofs of vectors"):
                await host.checker.vectors.check_proofs(db, site.vectors, findings, counts)
        for each in await verify(db, LIMIT_SECONDS):
            found = 0 if each.only_warns else each.found
            findings.add(_VERIFY, [f"{each.meaning} {each.causes or ''}"] if found else [], found)
