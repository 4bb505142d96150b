"""A throwaway PostgreSQL server on loopback."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from reconciler.errors import ReconcilerError


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def find_programs() -> Path:
    """The first folder of PostgreSQL programs that has pgvector."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    for folder in (*map(Path, os.get_exec_path()), *debian):
        if (folder / "initdb").exists() and (folder / "pg_config").exists():
            share = subprocess.run([folder / "pg_config", "--sharedir"], capture_output=True, text=True).stdout
            if Path(share.strip(), "extension/vector.control").exists():
                return folder
    raise ReconcilerError(
        "found no PostgreSQL with pgvector on PATH. In a checkout, `make demo` installs one; elsewhere, "
        "install and activate it with `micromamba create -n demo -c conda-forge postgresql pgvector`."
    )


class Postgres:
    def __init__(self, settings: Mapping[str, object] | None = None) -> None:
        self.programs = find_programs()
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.settings = {"fsync": "off", **(settings or {})}
        # PostgreSQL refuses to run as root, and root's own TMPDIR may be closed to others.
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="reconciler-", dir="/tmp" if self._user else None))
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"
        if self._user:
            os.chown(self.folder, self._user.pw_uid, self._user.pw_gid)

    def __enter__(self) -> Self:
        try:
            self.create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_error: object) -> None:
        try:
            self.stop("immediate")
        finally:
            shutil.rmtree(self.folder)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/{database}"

    def create(self) -> None:
        self.run(
            "initdb",
            *("--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"),
            f"--pwfile={self._password_file()}",
        )

    def start(self) -> None:
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        options = " ".join(f"-c {name}='{value}'" for name, value in (settings | self.settings).items())
        self.run("pg_ctl", "start", "--wait", f"--log={self.log}", f"--options={options}")

    def stop(self, mode: str = "fast") -> None:
        if (self.data / "postmaster.pid").exists():
            self.run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def run(self, program: str, *arguments: str) -> None:
        user = self._user
        problem = f"PostgreSQL's {program} failed. Under root, user `nobody` must be able to run it."
        try:
            subprocess.run(
                [self.programs / program, *arguments],
                env={"PGDATA": str(self.data), "PATH": os.defpath, "LC_ALL": "C"},
                cwd=self.folder,
                user=user.pw_uid if user else None,
                group=user.pw_gid if user else None,
                extra_groups=[] if user else None,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
            )
        except (OSError, subprocess.CalledProcessError) as error:
            raise ReconcilerError(problem) from error

    def _password_file(self) -> Path:
        path = self.folder / "password"
        path.write_text(self.password)
        path.chmod(0o644)  # The folder keeps others out.
        return path
