import os
from contextlib import nullcontext

import psycopg
import pytest

pytest.register_assert_rewrite("tests.apps.rig")

from tests.apps.rig import Rig, Table  # noqa: E402
from tests.support.bucket import Bucket  # noqa: E402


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
