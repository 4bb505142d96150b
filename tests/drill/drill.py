"""One drill: a host that writes, replicas under faults, and then the checker."""

import asyncio
import math
import os
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

from reconciler.database.connection import DatabaseError, connect
from reconciler.database.verify import verify
from reconciler.sandbox.postgres import Postgres
from tests.drill.checker import check
from tests.drill.faults import Faults
from tests.drill.hosts import HOSTS
from tests.drill.stops import WHILE_STOPPED, Stops
from tests.support.bucket import Bucket
from tests.support.s3_proxy import s3_proxy
from tests.support.uploads import allow_unsigned_uploads

# The checker starts when no event is left, or when the backlog has not shrunk for this long.
STALL_SECONDS = 90
# Classes of SQLSTATE that no injected fault causes: bad data, a violated constraint and a wrong statement.
OUR_OWN_MISTAKES = ("22", "23", "42")


@dataclass
class Result:
    deletes: int
    faults: dict
    violations: dict
    # How much use was made of the safety net.
    safety_net: dict


async def keep_trying(dsn, step):
    """Repeats `step(db)` until it returns true, through restarts of the database."""
    while True:
        try:
            async with connect(dsn) as db:
                while not await step(db):
                    pass
                return
        except DatabaseError as error:
            if (error.sqlstate or "").startswith(OUR_OWN_MISTAKES):
                raise
        await asyncio.sleep(0.1)


async def converge(dsn, host):
    smallest = math.inf

    async def is_empty(db):
        nonlocal smallest
        await asyncio.sleep(0.2)
        backlog = await db.fetchval(host.backlog)
        if backlog < smallest:
            smallest = backlog
            patience.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)
        return not backlog

    with suppress(TimeoutError):
        async with asyncio.timeout(STALL_SECONDS) as patience:
            await keep_trying(dsn, is_empty)


async def drill(s3, seed, deletes, fault_count, host_name="nodease"):
    host = HOSTS[host_name]
    async with AsyncExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        dsn, bucket = postgres.url(), Bucket(s3)
        allow_unsigned_uploads(bucket)
        await host.install(dsn)
        async with connect(dsn) as db:
            for script in ("witness.sql", f"{host_name}/ledger.sql"):
                await db.execute((Path(__file__).parent / script).read_text().replace("@events@", host.events))
        volume, mount = postgres.folder / "volume", postgres.folder / "mount"
        volume.mkdir()
        volume.with_name("unmounted").mkdir()
        mount.symlink_to("volume")

        proxy = await stack.enter_async_context(s3_proxy(bucket.endpoint))
        settings = {"database_url": dsn, "local_root": mount, "s3_bucket": bucket.name, "s3_endpoint_url": proxy.url}
        faults = Faults(Random(f"faults {seed}"), settings, postgres, proxy, mount)
        stack.callback(faults.close)
        writer = host.writer(Random(f"writer {seed}"), volume, mount, bucket)
        done, seen = 0, Counter()

        def stored():
            files = (os.path.join(folder, name) for folder, _, names in os.walk(volume) for name in names)
            return {*(os.path.relpath(path, volume) for path in files), *bucket.keys()}

        stops = Stops(host, faults, stored)

        async def write(db):
            """Goes on until there have been enough of both, and does not run ahead of the faults."""
            nonlocal done
            await writer.cycle(db)
            done = await writer.deletes(db)
            if done > deletes * faults.injected.total() / fault_count:
                for _ in range(10):
                    await writer.keep_handing_over(db)
                    await asyncio.sleep(0.05)
            return done >= deletes and injecting.done()

        async def watch(db):
            for name, query in host.checker.ALWAYS.items():
                seen[name] += await db.fetchval(query)
            await asyncio.sleep(0.5)
            return writing.done()

        async def operate(db):
            if not writing.done():
                await stops.one(db)
                return False
            await stops.lift(db)
            return True

        async def finish(db):
            await writer.finish(db)
            return True

        async with asyncio.timeout(120 + 10 * fault_count + deletes / 50), asyncio.TaskGroup() as tasks:
            injecting = tasks.create_task(faults.inject(fault_count))
            writing = tasks.create_task(keep_trying(dsn, write))
            tasks.create_task(keep_trying(dsn, watch))
            tasks.create_task(keep_trying(dsn, operate))
        await converge(dsn, host)
        await keep_trying(dsn, finish)
        await converge(dsn, host)

        await faults.stop_all()
        async with connect(dsn, timeout=300) as db:
            await db.execute("ANALYZE")
            violations = await check(db, host, stored())
            used = {name: await db.fetchval(query) for name, query in host.checker.COUNTS.items()}
            violations["findings of verify"] = sum(each.found for each in await verify(db, 240))
        violations |= {**seen, WHILE_STOPPED: stops.removed, "unclean exits": faults.bad_exits}
        return Result(done, dict(faults.injected), violations, {**stops.done, **used})
