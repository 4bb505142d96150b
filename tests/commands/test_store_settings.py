"""RECONCILER_STORE_<NAME>_URL and _KEY, as people type them."""

import subprocess
import sys

import pytest

from reconciler.errors import UsageError
from reconciler.settings import Settings
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics

URL, KEY = "RECONCILER_STORE_A_URL", "RECONCILER_STORE_A_KEY"
CHROMA = "chroma+http://127.0.0.1:1"
MISTAKES = [
    ({"RECONCILER_STORE_MY_MEDIA_URL": "file:///a"}, "letters and digits. Did you mean RECONCILER_STORE_MYMEDIA_URL?"),
    ({URL: CHROMA, "RECONCILER_STORE_A_API_KEY": "hunter2"}, f"Did you mean {KEY}?"),
    ({"RECONCILER_STORE__URL": "file:///a"}, "RECONCILER_STORE_<NAME>_URL"),
    ({"RECONCILER_STORE_JOURNAL_URL": "file:///a"}, "stands for RECONCILER_JOURNAL"),
    ({"RECONCILER_STORE_S3_URL": "file:///a"}, "only for a store like s3://"),
    ({URL: "qdarnt+https://127.0.0.1"}, "did you mean qdrant+https://?"),
    ({URL: "chroma://127.0.0.1:1"}, "chroma+https:// or chroma+http://"),
    ({URL: "https://127.0.0.1:1"}, "azure+https://, chroma+https:// or qdrant+https://"),
    ({URL: "hunter2"}, "it can be file, s3, "),
    ({URL: "s3://b/?endpiont=http://127.0.0.1:1"}, "the option endpiont, which is not known: did you mean endpoint?"),
    ({URL: "s3://b/?hunter2"}, "it takes endpoint, profile, versions or confirm"),
    ({URL: "file:///a?mode=ro"}, "it takes none"),
    ({URL: "s3://b/?versions=kept"}, "must be erase or keep"),
    ({URL: "s3://b/?versions=keep&versions=erase"}, "one value"),
    ({URL: "s3://b/?endpoint=127.0.0.1:1"}, "endpoint must look like https://"),
    ({URL: "s3://b/uploads/../x"}, "must look like s3://bucket/prefix/"),
    ({URL: "file://srv/media"}, "three slashes"),
    ({URL: "file:///srv/.."}, "not the whole file system"),
    ({URL: "file:///srv/a#b"}, "%23"),
    ({URL: "qdrant+http://127.0.0.1:hunter2"}, "must look like qdrant+https://"),
    ({URL: "postgresql://u:hunter2/app"}, "must look like postgresql://"),
    ({KEY: "hunter2"}, f"{KEY} is the key of no store: set {URL}"),
    ({"RECONCILER_S3_BUCKET": "b", "RECONCILER_STORE_S3_KEY": "a:hunter2"}, "in place of RECONCILER_S3_BUCKET"),
    ({"RECONCILER_LOCAL_ROOT": "/a", "RECONCILER_STORE_LOCAL_URL": "file:///a"}, "both declare the store local"),
    ({URL: "file:///a", URL.lower(): "file:///b"}, "is set twice"),
    ({URL: "s3://b/", "RECONCILER_S3_VERSIONS": "keep"}, "applies only to RECONCILER_S3_BUCKET"),
    ({URL: "s3://id:hunter2/x@b/"}, f"put the store's key in {KEY}"),
    ({URL: "s3://b/?endpoint=http://id:hunter2@127.0.0.1"}, f"put the store's key in {KEY}"),
    ({URL: "chroma+http://hunter2@127.0.0.1"}, f"put the store's key in {KEY}"),
    ({URL: "qdrant+http://127.0.0.1?api-key=hunter2"}, f"put the store's key in {KEY}"),
    ({URL: "azure+http://127.0.0.1/a/c?sv=1&sig=hunter2"}, f"put the store's key in {KEY}"),
    ({URL: '"file:///a"'}, "quotation marks"),
    ({URL: CHROMA, KEY: "'hunter2'"}, "quotation marks"),
    ({URL: CHROMA, KEY: "hunter2\nx"}, "line break"),
    ({URL: "file:///a", KEY: "hunter2"}, "a volume takes no key"),
    ({URL: "s3://b", KEY: "hunter2"}, "ACCESS_KEY_ID:SECRET_ACCESS_KEY"),
    ({URL: "postgresql://u:hunter2@127.0.0.1/d", KEY: "hunter2"}, "has a password too"),
    *(({URL: path}, "chroma run --path") for path in ("/data/db", "./db", "chroma:///db", "chroma+file:///db")),
    *(
        ({typed: "hunter2"}, f"{typed} is not a setting: did you mean {meant}?")
        for typed, meant in {
            "RECONCILER_STORE_A_URI": URL,
            "RECONCILER_STORES_A_URL": URL,
            "RECONCILE_STORE_A_URL": URL,
            "RECONCILER_STORE_A": URL,
            "RECONCILER_STORE_A_ENDPOINT": URL,
            "RECONCILER_STORE_A_TOKEN": KEY,
            "RECONCILER_STORE_URL": "RECONCILER_STORE_<NAME>_URL",
        }.items()
    ),
]


def test_each_mistake_is_named_and_no_value_is_shown(monkeypatch):
    for variables, words in MISTAKES:
        with monkeypatch.context() as patch, pytest.raises(UsageError) as raised:
            for name, value in variables.items():
                patch.setenv(name, value)
            print(variables, Settings.load())
        assert words in str(raised.value) and "hunter2" not in str(raised.value), variables


def test_urls_as_people_type_them(monkeypatch):
    typed = {
        "A": (" FILE://localhost/srv//a%20b/\n", "file:///srv/a%20b"),
        "B2": ("s3://b/up?versions=Keep&profile=eu", "s3://b/up/?versions=keep&profile=eu"),
        "C": ("s3://c", "s3://c/?"),
        "D": ("postgres+psycopg2://u:hunter2@127.0.0.1/d", "postgresql://u:hunter2@127.0.0.1/d?"),
        "E": (f"{CHROMA}?database=x", f"{CHROMA}?database=x"),
    }
    for name, (url, _) in typed.items():
        monkeypatch.setenv(f"RECONCILER_STORE_{name}_URL", url)
    monkeypatch.setenv("RECONCILER_STORE_E_KEY", "hunter2\n")
    monkeypatch.setenv("RECONCILER_STORE_F_URL", " ")
    monkeypatch.setenv("RECONCILER_STORE_SERVICE_HOST", "127.0.0.1")
    settings = Settings.load()
    assert {name: each.url for name, each in settings.stores.items()} == {
        name.lower(): url for name, (_, url) in typed.items()
    }
    assert settings.stores["e"].key.get_secret_value() == "hunter2" and Settings.unknown_names() == []
    assert "hunter2" not in f"{settings!r} {settings.stores} {settings.model_dump()}"


async def test_stores_that_overlap_are_refused_in_any_spelling(tmp_path):
    async def opens(**values):
        try:
            async with open_stores(Settings(**values), Metrics(), None):
                return True
        except UsageError as error:
            assert all(f"RECONCILER_{name.upper()}" in str(error) for name in values), error
            return False

    (tmp_path / "media/in").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "media")
    media, database = f"file://{tmp_path}/media", "postgresql://u@127.0.0.1:1/d"
    for other in ("media", "media/in", "link", "link/absent", "x/../m%65dia/", ""):
        assert not await opens(store_a_url=media, store_b_url=f"file://{tmp_path}/{other}"), other
        assert not await opens(store_b_url=f"file://{tmp_path}/{other}", journal=f"{tmp_path}/media"), other
    assert not await opens(local_root=f"{tmp_path}/link", store_a_url=media)
    for other in ("s3://files", "s3://files/uploads/in", "s3://files/%75ploads?endpoint=http://127.0.0.1:1"):
        assert not await opens(s3_bucket="files", store_a_url=other), other
    assert not await opens(store_a_url="s3://files", journal="s3://files/journal")
    assert not await opens(store_a_url=database, store_b_url=f"{database}?sslmode=disable")
    assert await opens(store_a_url=media, store_b_url=f"{media}2", journal=f"{tmp_path}/journal")
    assert await opens(s3_bucket="files", store_a_url="s3://files/uploads2", store_b_url="s3://files2")


def test_a_missing_extra_is_named():
    program = """
import sys
from reconciler.settings import Settings
from reconciler.stores.stores import parser_for
sys.modules["azure"] = None
parser_for(Settings(store_a_url="azure+http://127.0.0.1:1/account/container/"))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"UsageError: {URL}: this kind of store needs the extra `azure`" in done.stderr
