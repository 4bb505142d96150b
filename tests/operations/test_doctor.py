import json
import os
import subprocess
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from reconciler.doctor.database import transactions
from reconciler.hosts.nodease.schema import HOST_SCHEMA
from reconciler.postgres.connection import connect
from tests.support.host_rows import everything
from tests.support.iam import role
from tests.support.process import COMMAND, environment, run_command


def troubles(done, level="problem"):
    assert all(finding["fix"] for finding in done.json["findings"] if finding["level"] in ("problem", "warning"))
    assert done.code == (0 if done.json["ok"] else 1)
    return {finding["check"]: finding for finding in done.json["findings"] if finding["level"] == level}


@pytest.mark.parametrize("versions", ["erase", "keep"])
async def test_a_healthy_system_is_counted_and_left_exactly_as_it_was(world, bucket, versions):
    bucket.set_versioning()
    bucket.put("uploads/secret name.pdf")
    for locator in (bucket.url("uploads/secret name.pdf"), world.file("secret.pdf"), "secret-lost.pdf", "../secret"):
        await world.document(locator)
    before = await everything(world.db), os.listdir(world.root), bucket.versions()
    done = await world.cli("doctor", "--json", s3_versions=versions)
    assert troubles(done) == {} and "secret" not in done.out
    counts = [finding["counts"] for finding in done.json["findings"] if finding["counts"]]
    for expected in (
        {"sampled": 4, "refused": 1, "waiting": 0},
        {"sampled": 2, "found": 1},
        {"sampled": 1, "found": 1},
    ):
        assert expected in counts
    assert (await everything(world.db), os.listdir(world.root), bucket.versions()) == before


@pytest.mark.parametrize(
    ("damage", "check", "named"),
    [
        ("UPDATE knowledge_lifecycle.schema_version SET ready_version = 0", "schema", "Version 0"),
        ("DROP INDEX ix_reconciler_outbox_lane", "indexes", "ix_reconciler_outbox_lane"),
        ("ALTER TABLE documents DISABLE TRIGGER USER", "guards", "reconciler_hidden_document_is_final"),
        ("ALTER FUNCTION knowledge_lifecycle.redrive RESET ALL", "functions", "redrive"),
        ("GRANT EXECUTE ON FUNCTION knowledge_lifecycle.redrive TO PUBLIC", "privileges", "PUBLIC"),
        ("REVOKE ALL ON PROCEDURE knowledge_lifecycle.run_claim FROM {worker}", "privileges", "worker login"),
        ("CREATE TABLE notes (document uuid REFERENCES documents)", "foreign_keys", "notes"),
    ],
)
async def test_each_fault_of_the_database_is_named(world, damage, check, named):
    await world.db.execute(damage.format(worker=urlsplit(await world.login("worker")).username))
    found = troubles(await world.cli("doctor", "--json"))
    assert list(found) == [check] and named in found[check]["detail"]


async def test_a_wrong_mount_or_bucket_shows_before_any_delete(world, bucket, tmp_path):
    await world.document(world.file().name)
    await world.document("uploads/a.pdf")
    assert troubles(await world.cli("doctor", "--json", local_root=tmp_path)).keys() == {"objects_local", "objects_s3"}
    nowhere = {"local_root": tmp_path / "none", "s3_bucket": "none", "database_url": "postgresql://u@127.0.0.1:1/d"}
    assert troubles(await world.cli("doctor", "--json", **nowhere)).keys() == {"database", "volume", "bucket"}


@pytest.mark.parametrize(
    ("without", "check"),
    [(["s3:DeleteObject", "s3:DeleteObjectVersion"], "iam"), (["s3:GetObject"], "objects_s3"), ([], None)],
)
@pytest.mark.slow
async def test_a_missing_iam_action_is_named(world, bucket, without, check):
    bucket.put("uploads/a.pdf")
    await world.document("uploads/a.pdf")
    found = troubles(await world.cli("doctor", "--json", **role(bucket, without)))
    assert list(found) == ([check] if check else [])
    assert not check or without[0] in found[check]["fix"]


async def test_it_runs_before_migrate(empty_database, tmp_path):
    async with connect(empty_database) as db:
        await db.execute(HOST_SCHEMA)
    done = await run_command("doctor", "--json", database_url=empty_database, local_root=tmp_path)
    assert list(troubles(done)) == ["schema"] and {"foreign_keys", "locators"} <= troubles(done, "ok").keys()


async def test_a_missing_mount_shows_to_a_login_that_cannot_sample(world):
    await world.deleted("a.pdf")
    await world.drain()
    found = troubles(await world.cli("doctor", "--json", database_url=await world.login("worker")))
    assert "volume_not_trusted" in found["queue"]["detail"]


async def test_a_dead_letter_is_a_problem_and_the_owners_login_a_warning(world):
    await world.deleted("../a.pdf")
    await world.drain()
    as_owner = troubles(await world.cli("doctor", "--json"), "warning")
    as_worker = await world.cli("doctor", "--json", database_url=await world.login("worker"))
    assert "owner" in as_owner["login"]["detail"] and "login" not in troubles(as_worker, "warning")
    assert list(troubles(as_worker)) == ["dead_letters"]


async def test_a_database_that_is_read_only_by_default_is_a_problem(world):
    await world.db.execute(f"ALTER DATABASE {urlsplit(world.dsn).path[1:]} SET default_transaction_read_only = on")
    assert list(troubles(await world.cli("doctor", "--json"))) == ["writes"]


async def test_a_folder_that_the_daemons_user_cannot_write_is_found_among_the_samples(world):
    await world.document(file := world.file("secret/a.pdf"))
    file.parent.chmod(0o555)
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*unprivileged, *COMMAND, "doctor", "--json"]
    done = subprocess.run(command, env=environment(world.settings), capture_output=True, text=True)
    problems = [each["check"] for each in json.loads(done.stdout)["findings"] if each["level"] == "problem"]
    assert (done.returncode, problems, "secret" in done.stdout) == (1, ["folders"], False)


async def test_another_logins_open_transaction_is_named_once_it_is_older_than_the_limit(world):
    worker = await world.connect(await world.login("worker"))

    async def found(limit):
        return [finding.detail async for finding in transactions(worker, limit)]

    assert await found(timedelta(0)) == []
    await world.in_transaction()
    assert await found(timedelta(hours=1)) == []
    assert "transaction" in (await found(timedelta(0)))[0]
