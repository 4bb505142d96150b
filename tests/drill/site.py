"""The folder that holds all of a drill but its bucket: the database, the volume, the journal and the logs."""

import os
import secrets
import shutil
import socket
import stat
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from reconciler.errors import ReconcilerError
from reconciler.sandbox.postgres import Postgres

# A crash here ends the server's processes and leaves the kernel running. So with synchronous_commit, which stays on,
# it loses no commit and tears no page, even without fsync and full_page_writes.
_SETTINGS = {
    "full_page_writes": "off",
    "wal_level": "minimal",
    "max_wal_senders": 0,
    "wal_init_zero": "off",
    "max_wal_size": "512MB",
    "max_parallel_workers_per_gather": 0,
    "max_parallel_maintenance_workers": 0,
    "maintenance_work_mem": "256MB",
    "jit": "off",
    "default_statistics_target": 10,
    "timezone": "UTC",
    "log_timezone": "UTC",
}


class Site:
    def __init__(self):
        self.keep = False
        # A VectorStore, if the host has one.
        self.vectors = None
        self.folder = Path(tempfile.mkdtemp(prefix="drill-"))
        self.volume, self.journal, self.logs = (self.folder / name for name in ("volume", "journal", "logs"))
        for folder in (self.volume, self.journal, self.logs, self.folder / "unmounted"):
            folder.mkdir()
        self.mount = self.folder / "mount"
        self.mount.symlink_to("volume")
        self.postgres = Postgres(_SETTINGS)
        self.postgres.port = _lasting_port()
        # Under root the server runs as another user, who must be able to reach its files.
        owner = self.postgres.folder.stat()
        if owner.st_uid == os.geteuid() or all(each.stat().st_mode & stat.S_IXOTH for each in self.folder.parents):
            os.chown(self.folder, owner.st_uid, owner.st_gid)
            self.postgres.data, self.postgres.log = self.folder / "database", self.folder / "database.log"
        self.dsn = self.postgres.url()

    def __enter__(self):
        try:
            self.postgres.create()
            self.postgres.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with suppress(ReconcilerError):
            self.postgres.stop("fast" if self.keep else "immediate")
        if self.keep:
            print(f"The volume, the journal and the logs are kept in {self.folder}. To see the database, run as")
            print(f"its owner: pg_ctl start -D {self.postgres.data} -o '-p {self.postgres.port} -k \"\"'")
            print(f"and then: psql {self.dsn}")
        else:
            shutil.rmtree(self.folder)
            shutil.rmtree(self.postgres.folder)

    def note(self, what):
        """Adds to the timeline, which tells what went on at the time of a violation."""
        with open(self.logs / "timeline.log", "a") as timeline:
            print(datetime.now(UTC).isoformat(timespec="milliseconds"), what, file=timeline)

    def point_mount_at(self, folder):
        link = self.mount.with_name("next")
        link.symlink_to(folder)
        link.replace(self.mount)

    def restart_database(self, mode):
        try:
            self.postgres.stop(mode)
            self.postgres.start()
        except ReconcilerError:
            # pg_ctl waits only for a minute.
            self.note("the restart failed, and is tried once more")
            self.postgres.stop("immediate")
            self.postgres.start()

    def files(self):
        for folder, _, names in os.walk(self.volume):
            yield from (f"{folder}/{name}".removeprefix(f"{self.volume}/") for name in names)


def _lasting_port():
    """One that the kernel gives to nobody else while the server is down."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := 20_000 + secrets.randbelow(10_000))):
            return port
