"""Where the processor time of one drain goes."""

import psutil

from benchmarks import drain
from benchmarks.rig import processor_seconds


def _writes(verb, tables):
    return rf'\m{verb}\s+(ONLY\s+)?("?\w+"?\.)?"?({tables})\M'


# A statement counts, with all that it sets off, for the first part that it matches. What is left of the calls is checks
# and bookkeeping.
_PARTS = {
    "row deletes": _writes(r"DELETE\s+FROM", "document_chunks|document_versions|documents|knowledge_bases|chunk"),
    "event updates": _writes("UPDATE", "knowledge_ingestion_outbox|cleanup_events"),
    "proofs": _writes(r"INSERT\s+INTO", "cleanup_proofs|proof_lines"),
}
# A foreign key's own statements are already in the time of the delete that sets them off.
_STATEMENTS = """
    SELECT sum(total_exec_time), sum(shared_blks_hit + shared_blks_read)::float8 FROM pg_stat_statements
    WHERE query ~ $1 AND query !~ ALL ($2) AND query NOT LIKE '%OPERATOR(pg_catalog.=)%'
        AND dbid = (SELECT oid FROM pg_database WHERE datname = 'run')
"""


async def profile(rig, backlog):
    """One more drain, under pg_stat_statements. The database's time is divided as its statements' time is."""
    async with drain.fresh(rig, backlog) as db:
        await db.execute("CREATE EXTENSION pg_stat_statements; ALTER DATABASE run SET compute_query_id = on")
        minio = [process for process in psutil.Process().children() if process.name() == "minio"]
        database_before, store_before = rig.database_seconds(), processor_seconds(minio)
        run = await drain.reconciler(rig, backlog.workload, db)
        database, store = rig.database_seconds() - database_before, processor_seconds(minio) - store_before
        calls, pages = await db.fetchrow(_STATEMENTS, "^CALL", [])
        parts = {}
        for name, pattern in _PARTS.items():
            milliseconds = await db.fetchval(_STATEMENTS, pattern, [_PARTS[earlier] for earlier in parts])
            assert milliseconds, f"no statement matches the pattern for {name}"
            parts[name] = database * milliseconds / calls
    parts |= {"checks and bookkeeping": database - sum(parts.values()), "daemon": run.processor}
    if backlog.workload.store != "volume":
        parts["MinIO"] = store
    total = sum(parts.values())
    shares = ", ".join(f"{name} {seconds / total:.0%}" for name, seconds in parts.items())
    busy = total / run.seconds / psutil.cpu_count()
    each, unit = pages / backlog.workload.documents, "row" if backlog.workload.model else "document"
    return f"{shares}; cores {busy:.0%} busy for {run.seconds:.1f} s; {each:,.0f} pages for each {unit}"
