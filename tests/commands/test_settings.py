import json
import uuid
from urllib.parse import quote, urlsplit

import pytest

from reconciler.errors import UsageError
from reconciler.setting_names import strays
from reconciler.settings import Settings
from tests.support.process import run_command


def load(monkeypatch, **values):
    for name, value in values.items():
        monkeypatch.setenv(f"RECONCILER_{name}", value)
    return Settings.load()


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg2", "postgresql+asyncpg"])
@pytest.mark.parametrize("escape", [lambda text: quote(text, safe=""), str], ids=["escaped", "raw"])
async def test_database_urls_as_people_write_them_connect(world, scheme, escape):
    login, password = f"login_{uuid.uuid4().hex}", "p@ss/w:rd#?é+ 1"
    await world.db.execute(f"CREATE ROLE {login} SUPERUSER LOGIN PASSWORD '{password}'")
    place = world.dsn.rpartition("@")[2]
    event = await world.deleted()
    await world.drain(database_url=f" {scheme}://{login}:{escape(password)}@{place}?sslmode=prefer&connect_timeout=5\n")
    assert await world.receipt(event)


async def test_libpq_variables_stand_in_for_an_empty_url(world):
    url = urlsplit(world.dsn)
    variables = {"PGHOST": url.hostname, "PGPORT": url.port, "PGUSER": url.username, "PGPASSWORD": url.password}
    assert (await world.cli("run", "--once", database_url="", PGDATABASE=url.path[1:], **variables)).code == 0


async def test_ids_in_upper_case_or_without_dashes_are_the_same_ids(world):
    ids = (world.org.id, world.org.manager, await world.document())
    event = await world.db.fetchval(
        "SELECT knowledge_lifecycle.delete_document({})".format(", ".join(f"'{id.hex.upper()}'" for id in ids))
    )
    await world.db.execute("UPDATE knowledge_ingestion_outbox SET target_ref = $1", {"document_id": ids[2].hex.upper()})
    await world.drain()
    assert (await world.receipt(event))["documents_deleted"] == 1


def test_an_at_sign_in_an_option_does_not_move_the_host(monkeypatch):
    for login in ("", "u:pw@"):
        url = f"postgresql://{login}127.0.0.1:5432/app?application_name=a"
        assert load(monkeypatch, DATABASE_URL=f"{url}@pod").dsn == f"{url}%40pod"


def test_an_empty_setting_is_unset(monkeypatch):
    default = Settings.load()
    for blank in ("", " \n"):
        assert load(monkeypatch, **{name.upper(): blank for name in Settings.model_fields}) == default


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        ("LOCAL_ROOT", "/app//uploads/", "/app/uploads"),
        ("S3_ENDPOINT_URL", "HTTP://127.0.0.1:9000/", "http://127.0.0.1:9000"),
        ("S3_PREFIX", "uploads", "uploads/"),
        ("S3_PREFIX", "/a/b/", "a/b/"),
        ("S3_BUCKET", "s3://files/", "files"),
        ("S3_VERSIONS", "Keep", "keep"),
        ("LOG_LEVEL", "WARN", "warning"),
        ("EVENT_TYPES", "document.purge, Knowledge_Base.purge,", ("document.purge", "knowledge_base.purge")),
    ],
)
def test_settings_as_people_type_them(monkeypatch, name, typed, clean):
    assert getattr(load(monkeypatch, **{name: typed}), name.lower()) == clean


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LEASE_SECONDS", "0.5"),
        ("POLL_SECONDS", "nan"),
        ("RETENTION_DAYS", "-1"),
        ("HTTP_PORT", "70000"),
        ("EVENT_TYPES", "document.purge,search.reindex"),
        ("EVENT_TYPES", ","),
        ("JOURNAL", "s3://journal--usw2-az1--x-s3/reconciler/"),
        ("S3_PREFIX", "uploads/.."),
        ("LOCAL_ROOT", "//"),
        ("S3_ENDPOINT_URL", "https://key:hunter2@127.0.0.1"),
        ("DATABASE_URL", "mysql://root:hunter2@127.0.0.1/app"),
        ("DATABASE_URL", "postgresql://root:hunter2/app"),
    ],
)
def test_a_bad_setting_is_named_and_not_shown(monkeypatch, name, value):
    with pytest.raises(UsageError, match=f"^RECONCILER_{name}: ") as raised:
        load(monkeypatch, **{name: value})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({}, "RECONCILER_LOCAL_ROOT"),
        ({"lease_seconds": 0}, "RECONCILER_LEASE_SECONDS"),
        ({"local_root": "x", "database_url": "postgres://u:hunter2@127.0.0.1:1/d?sslmode=x"}, "DATABASE_URL"),
    ],
)
async def test_wrong_settings_exit_2_with_one_line(settings, named):
    done = await run_command("run", "--once", **settings)
    (line,) = done.err.splitlines()
    assert done.code == 2 and named in line and "hunter2" not in line


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("RECONCILER_S3_VERSION", "S3_VERSIONS"),
        ("reconciler_s3_verisons", "S3_VERSIONS"),
        ("RECONCILER_VERSIONS", "S3_VERSIONS"),
        ("RECONCILER_S3_KEEP_VERSIONS", "S3_VERSIONS"),
        ("RECONCILER__S3_PREFIX", "S3_PREFIX"),
        ("RECONCILER_S3_ENDPOINT", "S3_ENDPOINT_URL"),
        ("RECONCILER_DB_URL", "DATABASE_URL"),
        ("RECONCILER_RETENTION", "RETENTION_DAYS"),
        ("RECONCILE_S3_VERSIONS", "S3_VERSIONS"),
        ("RECONCILLER_S3_VERSION", "S3_VERSIONS"),
        ("RECONCILERS3_VERSIONS", "S3_VERSIONS"),
        ("RECONCILER-S3-VERSIONS", "S3_VERSIONS"),
    ],
)
def test_a_mistyped_name_is_refused_with_the_one_that_was_meant(monkeypatch, typed, meant):
    monkeypatch.setenv(typed, "hunter2")
    with pytest.raises(UsageError, match=f"^{typed} is not a setting: did you mean RECONCILER_{meant}\\?$"):
        Settings.load()


def test_every_name_with_one_letter_missing_is_refused_even_beside_the_right_one():
    names = [f"RECONCILER_{name.upper()}" for name in Settings.model_fields]
    for name in names:
        for typed in (name[:n] + name[n + 1 :] for n in range(len(name))):
            assert strays({typed: "1", name: "1"}, Settings.model_fields) == {typed: name}


@pytest.mark.slow
async def test_what_kubernetes_injects_is_ignored_and_an_unknown_name_is_only_a_warning(world):
    injected = {"S3_BUCKET": "the-hosts-own"}
    for service in ("RECONCILER", "RECONCILER_HTTP", "RECONCILER_METRICS"):
        injected |= {f"{service}_{name}": "tcp://127.0.0.1:9464" for name in ("PORT", "PORT_9464_TCP")}
        injected |= {
            f"{service}_{name}": "9464" for name in ("SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT_9464_TCP_PORT")
        }
        injected |= {f"{service}_{name}": "127.0.0.1" for name in ("SERVICE_HOST", "PORT_9464_TCP_ADDR")}
    done = await world.cli("hold", "list", version="1.0", database_user="app", **injected)
    assert (done.code, done.err.splitlines()) == (
        0,
        [f"warning: RECONCILER_{name} is not a setting, and is ignored" for name in ("DATABASE_USER", "VERSION")],
    )
    done = await world.cli("run", "--once", version="1.0", **injected)
    lines = [json.loads(line) for line in (done.out + done.err).splitlines()]
    assert done.code == 0 and [line["name"] for line in lines if "name" in line] == ["RECONCILER_VERSION"]


@pytest.mark.parametrize("marks", ['""', "''", "\u201c\u201d"])
def test_quotation_marks_around_any_setting_are_named_as_the_cause(monkeypatch, marks):
    with pytest.raises(UsageError) as raised:
        load(monkeypatch, **{name.upper(): f"{marks[0]}/app{marks[1]}" for name in Settings.model_fields})
    assert str(raised.value).count("quotation marks") == len(Settings.model_fields)


async def test_only_a_model_may_use_the_whole_bucket(world):
    with pytest.raises(UsageError, match=r"^RECONCILER_S3_PREFIX: "):
        await world.drain(s3_prefix="/")
