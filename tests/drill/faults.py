"""Three replicas, and what is done to them and to what they depend on."""

import asyncio
import math
import signal
import time
from collections import Counter

from tests.support.process import Daemon, until
from tests.support.s3_proxy import error

LEASE = 2
KINDS = ("sigkill", "sigstop", "sigterm", "database_restart", "s3_outage", "volume_outage")


class Faults:
    def __init__(self, random, settings, postgres, proxy, mount):
        self.random, self.postgres, self.proxy, self.mount = random, postgres, proxy, mount
        self.settings = settings | {
            "lease_seconds": LEASE,
            "batch_size": 50,
            "poll_seconds": 0.05,
            "retry_base_seconds": 0.1,
            "retry_max_seconds": 1,
            "shutdown_seconds": 0.05,
        }
        self.replicas = [Daemon(self.settings) for _ in range(3)]
        self.injected = Counter()
        self.bad_exits = 0
        self.thawed_at = -math.inf
        self._s3_fault = None
        self._s3_called = asyncio.Event()
        proxy.rule = self._answer

    async def inject(self, count):
        """Every six faults hold each kind once. Freezes and store outages overlap with those that follow."""
        async with asyncio.TaskGroup() as lasting:
            for n in range(count):
                if n % len(KINDS) == 0:
                    order = self.random.sample(KINDS, len(KINDS))
                kind = order[n % len(KINDS)]
                luck, replica = self.random.random(), self.random.randrange(3)
                await asyncio.sleep(self.random.uniform(0.2, 1))
                await self._mid_batch()
                fault = getattr(self, kind)(luck, replica)
                if kind in ("sigstop", "s3_outage", "volume_outage"):
                    lasting.create_task(fault)
                else:
                    await fault
                self.injected[kind] += 1

    async def sigkill(self, _luck, replica):
        self.replicas[replica].process.kill()
        await self._expect_exit(self.replicas[replica], -signal.SIGKILL)
        self.replicas[replica] = Daemon(self.settings)

    async def sigterm(self, _luck, replica):
        await self._stop(self.replicas[replica])
        self.replicas[replica] = Daemon(self.settings)

    async def sigstop(self, luck, spared):
        frozen = [daemon for n, daemon in enumerate(self.replicas) if n != spared]
        for daemon in frozen:
            daemon.signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE * (0.75 + luck))
        self.thawed_at = time.monotonic()
        for daemon in frozen:
            daemon.signal(signal.SIGCONT)

    async def database_restart(self, luck, _replica):
        await asyncio.to_thread(self.postgres.stop, "immediate" if luck < 0.5 else "fast")
        await asyncio.to_thread(self.postgres.start)

    async def s3_outage(self, luck, flavour):
        self._s3_fault = [(503, "SlowDown"), (403, "AccessDenied"), (500, "InternalError")][flavour]
        await asyncio.sleep(0.5 + 2 * luck)
        self._s3_fault = None

    async def volume_outage(self, luck, _replica):
        self._point_mount_at("unmounted")
        await asyncio.sleep(0.5 + 2 * luck)
        self._point_mount_at("volume")

    def close(self):
        for daemon in self.replicas:
            daemon.kill()

    async def stop_all(self):
        for daemon in self.replicas:
            await self._stop(daemon)

    async def _stop(self, daemon):
        daemon.signal(signal.SIGCONT)
        await until(lambda: daemon.lines("started") or daemon.process.poll() is not None)
        daemon.signal(signal.SIGTERM)
        await self._expect_exit(daemon, 0)

    async def _expect_exit(self, daemon, expected_code):
        code = await daemon.exit_code()
        # One that stopped by itself may have done so with 0.
        if code != expected_code or (code == 0 and not daemon.lines("stopping")):
            self.bad_exits += 1
            print(f"A replica exited with {code}:\n{daemon.output[-3000:]}", flush=True)

    def _point_mount_at(self, folder):
        link = self.mount.with_name("next")
        link.symlink_to(folder)
        link.replace(self.mount)

    async def _mid_batch(self):
        self._s3_called.clear()
        await asyncio.wait([waiting := asyncio.create_task(self._s3_called.wait())], timeout=1)
        waiting.cancel()

    async def _answer(self, request):
        self.proxy.requests.clear()
        if not request.is_probe:
            self._s3_called.set()
        # As far away as a real S3, so that faults find batches in flight.
        await asyncio.sleep(0.05)
        return error(*self._s3_fault) if self._s3_fault else None
