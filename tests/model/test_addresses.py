"""Folders whose addresses come in several forms, or do not say where they lie."""

import tomllib
from hashlib import sha256

import pytest

from reconciler.errors import UsageError
from tests.support.bucket import Bucket

TABLES = "CREATE TABLE run (id int PRIMARY KEY, uri text); CREATE TABLE version (run text)"
MODEL = """
[tables.run]
files = [{ under = "{uri}/", store = "local" }]
[tables.version]
files = [{ under = "*/{run|before:/}/", store = "local", owns = false }]
"""


@pytest.mark.slow
async def test_a_folder_is_kept_at_any_depth_until_its_last_keeper_goes(application):
    app = application
    await app.install(MODEL, TABLES)
    kept = {"1/aa/out/x", "aa/x", "1/2/bb/out/deep/x"}
    app.put(*kept, "1/aab/out/x", "1/cc/out/aa")
    # So many rows name `bb` that they are asked for in another way.
    await app.app.execute("""
        INSERT INTO run VALUES (1, '1/aa/out'), (2, 'aa'), (3, '1/2'), (4, '1/aab/out'), (5, '1/cc/out');
        INSERT INTO version SELECT 'aa' UNION ALL SELECT 'bb' FROM generate_series(1, 40);
        INSERT INTO run SELECT n, n || '/bb' FROM generate_series(100, 200) n;
        DELETE FROM run WHERE id < 100""")
    await app.clean()
    assert app.files() == kept
    assert (await app.cli("sweep", "--older-than", "0s", "--list")).out == ""

    await app.app.execute("DELETE FROM version WHERE run = 'aa'")
    assert (await app.cli("run", "--once")).code == 0
    await app.clean()
    assert app.files() == {"1/2/bb/out/deep/x"}


async def test_no_other_rule_may_begin_with_a_star(application):
    await application.app.execute(TABLES)
    for old, new in ((", owns = false", ""), (":/}/", ":/}/out/"), ('under = "*', 'at = "*')):
        with pytest.raises(UsageError, match="no wildcard"):
            await application.install(MODEL.replace(old, new))


@pytest.mark.slow
async def test_a_sweep_works_where_two_rules_share_a_column_and_a_borrower_names_what_is_elsewhere(application):
    app = application
    rules = """
        [tables.run]
        files = [{ under = '{uri|after:proxy/}/', store = "local" }, { under = '{uri|before:proxy/}/' }]
        [tables.version]
        files = [{ under = "{run}/", owns = false, optional = true }]"""
    await app.install(rules, TABLES)
    app.put("1/out/x", "2/out/x", "3/out/x")
    await app.app.execute(f"""
        INSERT INTO run VALUES (1, 'proxy/1/out'), (2, '{app.root}/2/out');
        INSERT INTO version VALUES ('/elsewhere')""")
    (listed := app.root.parent / "list").write_text((await app.cli("sweep", "--older-than", "0s", "--list")).out)
    assert (await app.cli("sweep", "--older-than", "0s", "--delete", listed, "--none-borrowed")).code == 0
    await app.clean()
    assert app.files() == {"1/out/x", "2/out/x"}


@pytest.mark.slow
async def test_a_drafted_model_of_mixed_addresses_is_checked_before_any_installation(application, s3):
    app, bucket = application, Bucket(s3)
    app.use_bucket(bucket)
    await app.app.execute("CREATE TABLE run (id text PRIMARY KEY, uri text)")
    for number, id in enumerate(sha256(bytes(n)).hexdigest() for n in range(12)):
        start = "proxy:/" if number % 2 else f"s3://{bucket.name}/uploads/"
        await app.app.execute("INSERT INTO run VALUES ($1, $2)", id, start + id)
        # One proxied folder is empty.
        bucket.put(*[f"uploads/{id}/x"] * (number != 1))
    (model := app.root.parent / "model.toml").write_text((await app.cli("model", "draft")).out)
    rules = tomllib.loads(model.read_text())["tables"]["run"]["files"]
    assert {rule["under"] for rule in rules} == {r"{uri|before:proxy\:/}/", r"uploads/{uri|after:proxy\:/}/"}
    assert (await app.cli("model", "check", model)).code == 0
