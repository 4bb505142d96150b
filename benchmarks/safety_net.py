"""What the safety net costs an idle replica, and how long a large undo takes."""

import asyncio
import shlex
import time

import psutil

from benchmarks import data, drain
from benchmarks.figures import spread
from benchmarks.rig import processor_seconds
from reconciler.engine import policy
from tests.support.process import COMMAND, environment, until

_DAY = 86_400
_SCRAPE_SECONDS = 15


async def waiting(rig, repeats):
    """From one count of the queue to the next, since that count is the only work that grows with the queue."""
    async with rig.copy("installed") as db:
        await data.add_organizations(db, 100)
        await policy.set_policy(db, {"grace_seconds": _DAY})
        count = rig.size(1_000_000)
        await data.add_events(db, count, "n % 100", "retry_scheduled", "now() + '1 day'", "'grace_period'")
        await db.execute("VACUUM ANALYZE")
        await rig.settle(db)
    daemon = rig.start()
    await until(lambda: daemon.metric("reconciler_waiting_events", reason="grace_period"), 120)
    # A replica that starts also looks once through all that wait, for those that wait for a store.
    await rig.sleep(5)
    shares, process = [], [psutil.Process(daemon.process.pid)]
    for _ in range(repeats):
        before, started = rig.database_seconds() + processor_seconds(process), time.monotonic()
        await rig.sleep(_SCRAPE_SECONDS)
        while await daemon.metric("reconciler_snapshot_age_seconds") >= time.monotonic() - started - 1 and rig.timed:
            await rig.sleep(_SCRAPE_SECONDS)
        used = rig.database_seconds() + processor_seconds(process) - before
        shares.append(100 * used / (time.monotonic() - started))
    await daemon.stop()
    yield "Idle, 1,000,000 events in their grace period: daemon and database", spread(shares, "% of a core", 1)


async def undo(rig, repeats):
    workload = rig.scaled(data.Workload("", 5000, deletes="one kb"))
    count = workload.documents
    manager = await drain.live_template(rig, workload)
    rows = " UNION ALL ".join(
        f"SELECT md5(string_agg((to_jsonb(t) - 'updated_at')::text, '' ORDER BY id)) FROM {table} t"
        for table in ("knowledge_bases", "documents", "document_versions", "document_chunks")
    )
    all_are = f"SELECT count(*) = {count} FROM knowledge_ingestion_outbox WHERE safe_reason_code = $1"
    seconds = []
    for _ in range(repeats):
        async with rig.copy("workload") as db:
            await rig.put_objects(workload, [name for _, _, name in await data.plan(db, workload)])
            await policy.set_policy(db, {"grace_seconds": _DAY})
            before, organization = await db.fetch(rows), await db.fetchval("SELECT md5('o0')::uuid")
            daemon = rig.start()
            mistake = "SELECT knowledge_lifecycle.delete_document($1, $2, id, 'mistake') FROM documents"
            await db.execute(mistake, organization, manager)
            await until(lambda: db.fetchval(all_are, "grace_period"))

            reconciler, started = shlex.join(COMMAND), time.monotonic()
            commands = await asyncio.create_subprocess_shell(
                f"""{reconciler} events list --organization {organization} --request-id mistake --ids |
                    {reconciler} undo --organization {organization} --actor {manager} --event -""",
                env=environment({"database_url": rig.dsn}),
                stdout=asyncio.subprocess.PIPE,
            )
            assert (await commands.communicate())[0] == f"Undid {count:,} of {count:,}.\n".encode()
            seconds.append(time.monotonic() - started)
            assert await daemon.stop() == 0 and await db.fetchval(all_are, "undone")
            assert await db.fetch(rows) == before and len(rig.objects_left(workload)) == count
    yield "`events list` piped into `undo`, for 5,000 documents", spread(seconds, digits=1)
