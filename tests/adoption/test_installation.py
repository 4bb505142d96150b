import subprocess
import sys
import tomllib

import pytest

from tests.support.docs import ROOT, page
from tests.support.process import environment


def test_pyproject_lists_every_package():
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("reconciler/**/*.py")}
    listed = tomllib.loads(page("pyproject.toml"))["tool"]["setuptools"]
    assert set(listed["packages"]) == folders | set(listed["package-dir"])


@pytest.mark.parametrize(
    ("options", "absent", "command"),
    [(["-S"], "anyio", "--help"), ([], "asyncpg", "status"), ([], "aiobotocore", "doctor")],
    ids=["no library at all", "no asyncpg", "no aiobotocore"],
)
@pytest.mark.slow
def test_the_command_explains_an_installation_without_dependencies(options, absent, command):
    code = f"import sys; sys.modules['{absent}'] = None; from reconciler.cli import main; main()"
    settings = {"database_url": "postgresql://127.0.0.1:1/none", "s3_bucket": "uploads"}
    done = subprocess.run(
        [sys.executable, *options, "-c", code, command],
        cwd=ROOT,
        env=environment(settings),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "--no-deps" in done.stderr
