"""One drill: a host that writes, replicas under faults, and then the checker."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random

from reconciler.postgres.connection import connect
from tests.drill.checker import check
from tests.drill.explanation import explain
from tests.drill.faults import Faults
from tests.drill.findings import Findings
from tests.drill.hosts import HOSTS
from tests.drill.load import Load
from tests.drill.progress import Progress
from tests.drill.site import Site
from tests.drill.stops import Stops
from tests.drill.vector_store import vector_store
from tests.support.bucket import Bucket
from tests.support.s3_proxy import s3_proxy
from tests.support.uploads import allow_unsigned_uploads


@dataclass
class Result:
    deletes: int
    faults: dict
    violations: dict
    # How much use was made of the safety net, and other counts that are only reported.
    safety_net: dict


async def drill(s3, plan, keep_failure=False):
    host = HOSTS[plan.host]
    async with AsyncExitStack() as stack:
        site, bucket = stack.enter_context(Site()), Bucket(s3)
        allow_unsigned_uploads(bucket)
        await host.install(site.dsn)
        async with connect(site.dsn) as db:
            for script in ("witness.sql", f"{plan.host}/ledger.sql"):
                await db.execute((Path(__file__).parent / script).read_text().replace("@events@", host.events))
        site.keep = keep_failure

        proxy = await stack.enter_async_context(s3_proxy(bucket.endpoint))
        settings = {
            "database_url": site.dsn,
            "local_root": site.mount,
            "s3_bucket": bucket.name,
            "s3_endpoint_url": proxy.url,
            "journal": site.journal if host.has_journal else None,
            "batch_size": plan.batch_size,
            "poll_seconds": plan.poll_seconds,
            "lease_seconds": plan.lease_seconds,
        }
        if hasattr(host.checker, "vectors"):
            site.vectors = await stack.enter_async_context(vector_store())
            settings |= site.vectors.settings
        findings = Findings(site)
        faults = Faults(Random(f"faults {plan.seed}"), settings, site, proxy, findings)
        stack.callback(faults.close)
        progress = Progress(plan, faults)
        stack.callback(asyncio.create_task(progress.keep_reporting()).cancel)
        writer = host.writer(Random(f"writer {plan.seed}"), site, bucket, plan)
        stops = Stops(host, site, writer, faults, progress, findings)
        load = Load(site, host, writer, faults, stops, progress, findings)

        for step in (load.run, load.restore, load.drain, faults.stop_all):
            progress.say(step.__name__)
            with findings.surviving(step.__name__):
                # A task group that fails can leave its task marked as cancelled.
                await asyncio.create_task(step())
        counts = {"deletes": progress.deletes, "faults during a call to S3": faults.mid_batch, **stops.done}
        if site.vectors:
            counts["calls to Chroma that were failed"] = site.vectors.calls_failed
        progress.say("check")
        with findings.surviving("check"):
            await check(site, host, bucket, findings, counts)
        with findings.surviving("explain"):
            await explain(site, host, findings)
        site.keep &= any(findings.counts.values())
        return Result(counts.pop("deletes"), dict(faults.injected), findings.counts, counts)
