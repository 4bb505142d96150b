import psycopg
import pytest

pytest.register_assert_rewrite("tests.apps.rig")

from tests.apps.rig import Rig  # noqa: E402
from tests.support.bucket import Bucket  # noqa: E402


@pytest.fixture(params=["volume", "bucket"])
def rig(request, empty_database, tmp_path):
    bucket = Bucket(request.getfixturevalue("s3")) if request.param == "bucket" else None
    with psycopg.connect(empty_database, autocommit=True) as db:
        yield Rig(empty_database, db, tmp_path, bucket)
