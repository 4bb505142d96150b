"""Where the processor time of one drain goes."""

import psutil

from benchmarks import drain
from benchmarks.rig import processor_seconds

# Statements that are called by name, with all that they set off. What is left of the calls is checks and bookkeeping.
_PARTS = {
    "deletes": r"^DELETE FROM public\.(document_chunks|document_versions|documents|knowledge_bases) \w+\s+WHERE \w+\.",
    "event updates": r"^(WITH succeeded AS \(\s+)?UPDATE public\.knowledge_ingestion_outbox e\s+SET status",
}


async def profile(rig, backlog):
    """One more drain, under pg_stat_statements. The database's time is divided as its statements' time is."""
    async with drain.fresh(rig, backlog) as db:
        await db.execute("CREATE EXTENSION pg_stat_statements; ALTER DATABASE run SET compute_query_id = on")
        minio = [process for process in psutil.Process().children() if process.name() == "minio"]
        database_before, store_before = rig.database_seconds(), processor_seconds(minio)
        run = await drain.reconciler(rig, backlog.workload, db)
        database, store = rig.database_seconds() - database_before, processor_seconds(minio) - store_before
        query = """SELECT sum(total_exec_time), sum(shared_blks_hit + shared_blks_read)::float8 FROM pg_stat_statements
                   WHERE query ~ $1 AND dbid = (SELECT oid FROM pg_database WHERE datname = 'run')"""
        calls, pages = await db.fetchrow(query, "^CALL")
        parts = {name: database * await db.fetchval(query, pattern) / calls for name, pattern in _PARTS.items()}
    parts |= {"checks and bookkeeping": database - sum(parts.values()), "daemon": run.processor, "MinIO": store}
    total = sum(parts.values())
    shares = ", ".join(f"{name} {seconds / total:.0%}" for name, seconds in parts.items())
    busy = total / run.seconds / psutil.cpu_count()
    each = pages / backlog.workload.documents
    return f"{shares}; cores {busy:.0%} busy for {run.seconds:.1f} s; {each:,.0f} pages for each document"
