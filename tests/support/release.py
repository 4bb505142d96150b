"""The released commits, taken from git's history."""

import asyncio
import io
import re
import shutil
import site
import subprocess
import sys
import tarfile

from tests.support.docs import ROOT, page
from tests.support.process import Finished, environment


class NoHistory(Exception):
    pass


class Release:
    def __init__(self, folder):
        # -I and -S keep out the working directory and the editable install, which both lead to this checkout.
        self.python = (sys.executable, "-I", "-S")
        self.prelude = f"import sys; sys.path += {[str(folder), *site.getsitepackages()]!r}"
        self.command = (*self.python, "-c", f"{self.prelude}; from reconciler.cli import main; main()")
        self.folder = folder

    async def cli(self, url, *arguments, code=0, **settings):
        """Runs a command that must exit with `code`."""
        done = await asyncio.to_thread(
            subprocess.run,
            [*self.command, *map(str, arguments)],
            env=environment({"database_url": url} | settings),
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return Finished(done.returncode, done.stdout, done.stderr)


def extract_release(folder, schema):
    (commit,) = re.findall(rf"^\| {schema} \| `([0-9a-f]{{40}})`", page("DEVELOPERS.md"), re.MULTILINE)
    git = ("git", "-C", ROOT)
    if not (
        shutil.which("git")
        and (ROOT / ".git").exists()
        and subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode == 0
    ):
        raise NoHistory(f"this copy has no git history with the release, {commit[:7]}")
    archive = subprocess.run([*git, "archive", commit], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(folder)
    return Release(folder)
