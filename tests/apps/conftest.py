import os
import shutil
import sys
from contextlib import nullcontext

import psycopg
import pytest

pytest.register_assert_rewrite("tests.apps.rig", "tests.apps.reader")

from tests.apps.rig import Rig, Table, run  # noqa: E402
from tests.support.bucket import Bucket  # noqa: E402
from tests.support.docs import ROOT  # noqa: E402
from tests.support.process import environment  # noqa: E402


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The `reconciler` command, installed from a wheel whose sources are gone."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "tests"))
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, folder / "source")
    shutil.rmtree(folder / "source")
    run(sys.executable, "-m", "venv", folder / "venv")
    pip = (folder / "venv/bin/pip", "install", "--constraint", ROOT / "constraints.txt")
    run(*pip, *folder.glob("*.whl"), cwd=folder, env=environment({"PYTHONPATH": None}))
    return folder / "venv/bin/reconciler"


@pytest.fixture(params=["volume", "bucket"])
def rig(request, empty_database, tmp_path):
    bucket = Bucket(request.getfixturevalue("s3")) if request.param == "bucket" else None
    with psycopg.connect(empty_database, autocommit=True) as db:
        yield Rig(empty_database, db, tmp_path, bucket)


@pytest.fixture
def table(capsys):
    def show(text):
        with capsys.disabled() if os.environ.get("TEST_SHOW_TABLES") else nullcontext():
            print(text)

    return Table(show)
