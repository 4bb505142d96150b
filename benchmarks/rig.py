"""The servers of a benchmark, and putting the same data in front of each contender."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from benchmarks.data import BUCKET
from reconciler.postgres.connection import connect
from reconciler.sandbox.postgres import Postgres
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from reconciler.stores.local.address import MARKER
from reconciler.stores.markers import PREFIX
from tests.support import launcher, servers
from tests.support.bucket import Bucket, s3_client
from tests.support.databases import copy_database, end_grace
from tests.support.process import COMMAND, Daemon, until
from tests.support.uploads import allow_unsigned_uploads, upload

DURABLE = {
    "fsync": "on",
    "shared_buffers": "2GB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "log_min_duration_statement": 10,
    "log_parameter_max_length": 0,
    # Idle until a profile switches the last one on.
    "shared_preload_libraries": "pg_stat_statements",
    "pg_stat_statements.track": "all",
    "compute_query_id": "off",
}
_CARELESS = DURABLE | {"fsync": "off", "shared_buffers": "128MB", "wal_level": "minimal", "max_wal_senders": 0}
DELAY = 0.02


class Rig:
    """Sizes and waits are multiplied by `scale`. A rig that is not `timed` only shows that the benchmarks work.

    It waits for no disk and forks its processes, so its figures mean nothing.
    """

    def __init__(self, postgres, s3, delayed_endpoint, scale, timed):
        self.postgres, self.s3, self.scale, self.timed = postgres, s3, scale, timed
        self.endpoints = {"volume": None, "minio": s3.meta.endpoint_url, "minio+20ms": delayed_endpoint}
        self.root = postgres.folder / "uploads"
        self.dsn = postgres.url("run")
        self._bucket_folder = postgres.folder / "minio/data" / BUCKET
        self._uploaded = {}
        self._models = {}
        self._daemons = []
        self.bucket = None

    def size(self, full, least=2):
        return max(round(full * self.scale), min(full, least))

    def scaled(self, workload):
        """A single document shrinks by its chunks."""
        sizes = ("documents", "live", "folder") if workload.documents > 1 or workload.folder else ("chunks",)
        return replace(workload, **{name: self.size(getattr(workload, name)) for name in sizes})

    async def sleep(self, seconds):
        await asyncio.sleep(seconds * self.scale)

    @asynccontextmanager
    async def copy(self, template, name="run"):
        async with connect(self.postgres.url(), None) as db:
            await db.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
            await copy_database(db, template, name)
        async with connect(self.postgres.url(name), None) as db:
            if await db.fetchval("SELECT to_regclass('knowledge_lifecycle.installation')"):
                # Or it would be a copy, which removes nothing.
                await db.execute(
                    """UPDATE knowledge_lifecycle.installation SET id = gen_random_uuid(), original = NULL;
                       DELETE FROM knowledge_lifecycle.store_owners"""
                )
            yield db

    async def set_grace(self, db):
        """It is over when the drain starts, but the daemon still has to look for rows that it holds back."""
        grace = timedelta(seconds=self.scale)
        await db.execute("UPDATE knowledge_lifecycle.cleanup_policy SET grace = $1, derived = $1", grace)

    async def with_model(self, tables, model):
        """The name of a template with these tables, still empty, and this model."""
        if (tables, model) not in self._models:
            async with self.copy("template0", name := f"model{len(self._models)}") as db:
                await db.execute(tables)
                await migrate(Settings(database_url=self.postgres.url(name)), lambda _: None, model)
                await self.set_grace(db)
            self._models[tables, model] = name
        return self._models[tables, model]

    async def put_objects(self, workload, names):
        """S3 objects are uploaded once, and from then on restored as copies of MinIO's own files."""
        if workload.store == "volume":
            shutil.rmtree(self.root, ignore_errors=True)
            self.root.mkdir()
            _write_files(self.root, names)
            if workload.one_object_in > 1:
                # Or the missing objects would look like a volume that is not mounted.
                (self.root / MARKER).touch()
            return
        if self.bucket:
            # The last run's marker is still there.
            shutil.rmtree(self._bucket_folder / "uploads", ignore_errors=True)
        if self.bucket is None or self.bucket.versioned != workload.versioned:
            if self.bucket:
                self.s3.delete_bucket(Bucket=BUCKET)
            self.bucket = Bucket(self.s3, BUCKET)
            self.bucket.versioned = workload.versioned
            allow_unsigned_uploads(self.bucket)
            if workload.versioned:
                self.bucket.set_versioning()
        key = (hash(frozenset(names)), workload.default_min_age, workload.versioned)
        if key in self._uploaded:
            subprocess.run(["cp", "-a", self._uploaded[key], self._bucket_folder / "uploads"], check=True)
        else:
            await upload(
                self.bucket, names, datetime.now(UTC) - timedelta(days=1) if workload.default_min_age else None
            )
            self._uploaded[key] = self.postgres.folder / f"objects{len(self._uploaded)}"
            subprocess.run(["cp", "-a", self._bucket_folder / "uploads", self._uploaded[key]], check=True)
        assert len(self._in_bucket_folder()) == len(names)

    def discard_versions(self):
        shutil.rmtree(self._bucket_folder / "uploads")

    def objects_left(self, workload):
        if workload.store == "volume":
            return {path.name for path in self.root.glob("*.pdf")}
        return {*self.bucket.versions(), *self._in_bucket_folder()}

    def _in_bucket_folder(self):
        folders = (folder for folder, _, files in os.walk(self._bucket_folder) if "xl.meta" in files)
        return [folder.removeprefix(f"{self._bucket_folder}/") for folder in folders if PREFIX not in folder]

    async def settle(self, db):
        """So that no run pays for the writes that set it up, or for what MinIO has left of the last one."""
        if self.timed:
            for trash in self.postgres.folder.glob("minio/data/.minio.sys/tmp/.trash/*"):
                await asyncio.to_thread(shutil.rmtree, trash, ignore_errors=True)
            await db.execute("CHECKPOINT")
            await asyncio.to_thread(os.sync)
        self.postgres.log.write_text("")

    def longest_transaction(self):
        logged = re.findall(r"duration: ([\d.]+) ms .*CALL", self.postgres.log.read_text())
        return max(map(float, logged), default=0) / 1000

    def start(self, store="volume", **settings):
        stores = {"local_root": self.root}
        if store != "volume":
            stores = {"s3_bucket": BUCKET, "s3_endpoint_url": self.endpoints[store]}
        tuning = {name.lower()[6:]: value for name, value in os.environ.items() if name.startswith("BENCH_")}
        command = (*COMMAND, "run") if self.timed else None
        self._daemons.append(Daemon({"database_url": self.dsn} | stores | tuning | settings, command))
        return self._daemons[-1]

    async def output_of(self, module, *arguments):
        if self.timed:
            command = [sys.executable, "-m", module, *arguments]
            done = await asyncio.to_thread(subprocess.run, command, capture_output=True, timeout=900)
            code, out, err = done.returncode, done.stdout, done.stderr
        else:
            code, out, err = await asyncio.to_thread(launcher.run, module, arguments, dict(os.environ))
        assert code == 0, err.decode()
        return out

    def kill_daemons(self):
        while self._daemons:
            self._daemons.pop().kill()

    def database_seconds(self):
        """Processor time. The postmaster's count includes the children that have ended."""
        postmaster = psutil.Process(int((self.postgres.data / "postmaster.pid").read_text().split()[0]))
        return processor_seconds([postmaster, *postmaster.children()]) + sum(postmaster.cpu_times()[2:4])


def _write_files(root, names):
    folder = os.open(root, os.O_RDONLY)
    for name in names:
        file = os.open(name, os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=folder)
        os.write(file, b"x")
        os.close(file)
    os.close(folder)


def processor_seconds(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


async def started_at(daemon):
    return datetime.fromisoformat((await until(lambda: daemon.lines("started")))[0]["timestamp"])


def peak_memory(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


async def _delaying_proxy(port):
    """Holds everything on its way to the store for DELAY, as distance would."""
    loop = asyncio.get_running_loop()

    async def pump(reader, writer, delay):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                loop.call_later(delay, writer.write, data)
        loop.call_later(delay + 0.001, writer.close)

    async def serve(client_reader, client_writer):
        with suppress(asyncio.CancelledError):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(pump(client_reader, writer, DELAY), pump(reader, client_writer, 0))

    return await asyncio.start_server(serve, "127.0.0.1", 0)


@asynccontextmanager
async def open_rig(scale=1, timed=True):
    async with AsyncExitStack() as stack:
        postgres = stack.enter_context(Postgres(DURABLE if timed else _CARELESS))
        async with connect(postgres.url()) as db:
            await db.execute("CREATE DATABASE installed")
        await migrate(Settings(database_url=postgres.url("installed")), lambda _: None, with_host_schema=True)
        await end_grace(postgres.url("installed"))
        (postgres.folder / "minio").mkdir()
        url = stack.enter_context(servers.local_minio(postgres.folder / "minio"))
        proxy = await _delaying_proxy(int(url.rpartition(":")[2]))
        stack.callback(proxy.close)
        yield Rig(postgres, s3_client(url), f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}", scale, timed)
