"""Compares the end of a drill with its ledger.

A host's checker has queries that count violations, ALWAYS and AT_THE_END. Its OBJECTS gives each object, and whether
that should be gone. For a tenant or, with NULL, for all, DOOMED_ROWS counts the rows that only cleanup removes, by
their owner, and DOOMED_OBJECTS gives the unshared objects that it is to remove. COUNTS are only reported.
"""


async def check(db, host, stored):
    """`stored` is every object in either store. Returns the count of each kind of violation."""
    queries = {
        "unfinished events": f"""SELECT count(*) FROM {host.events}
            WHERE status NOT IN ('succeeded', 'dead_lettered') AND safe_reason_code IS DISTINCT FROM 'undone'""",
        "dead letters": f"SELECT count(*) FROM {host.events} WHERE status = 'dead_lettered'",
        "writes by stale owners": "SELECT count(*) FROM drill.unfenced",
    }
    findings = {name: await db.fetchval(query) for name, query in (queries | host.checker.AT_THE_END).items()}
    objects = await db.fetch(host.checker.OBJECTS)
    findings["orphaned objects"] = sum(deleted and object in stored for object, deleted in objects)
    findings["live objects lost"] = sum(not deleted and object not in stored for object, deleted in objects)
    return findings
