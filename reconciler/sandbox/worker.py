"""A real daemon process for the demo, which none of the user's settings reach."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reconciler.setting_names import PREFIX


@contextmanager
def worker(dsn: str, uploads: Path, *options: str, **more: str) -> Iterator["subprocess.Popen[bytes]"]:
    settings = {
        "DATABASE_URL": dsn,
        "LOCAL_ROOT": str(uploads),
        "LEASE_SECONDS": "2",
        "HTTP_PORT": "0",
        **more,
    }
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith((PREFIX, "PG"))}
    environment |= {PREFIX + name: value for name, value in settings.items()}
    command = [sys.executable, "-m", "reconciler", "run", *options]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
