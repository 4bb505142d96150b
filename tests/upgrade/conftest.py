"""The released commits, and a database that the first of them installed and used."""

from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.support.bucket import Bucket
from tests.support.process import until
from tests.support.release import NoHistory, extract_release
from tests.support.world import World


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    try:
        return {schema: extract_release(tmp_path_factory.mktemp("release"), schema) for schema in (2, 6)}
    except NoHistory as reason:
        pytest.skip(f"the upgrade test was skipped: {reason}")


@pytest.fixture
async def used(releases, empty_database, tmp_path, s3):
    """What the release leaves behind: three logins, a hold, a dead letter, and a KB whose worker was killed."""
    release = releases[2]
    await release.cli(empty_database, "migrate", "--with-host-schema")
    async with World(empty_database, tmp_path / "used") as world:
        org, bucket = world.org, Bucket(s3)
        world.use_bucket(bucket)
        logins = {job: await world.login() for job in ("worker", "gateway", "operator")}
        for job, url in logins.items():
            as_user = ("--as-user", org.manager) if job == "operator" else ()
            await release.cli(world.dsn, "grant", job, urlsplit(url).username, *as_user)
        who = ("--organization", org.id, "--actor", org.manager)
        held = await org.add_kb()
        await release.cli(logins["operator"], "hold", "place", *who, "--knowledge-base", held)

        kb = await org.add_kb()
        bucket.put(*(keys := [f"uploads/half/{n}_보고서.pdf" for n in range(15)]))
        locators = [*map(bucket.url, keys), *(str(world.file(f"half/{n}_보고서.pdf")) for n in range(15))]
        documents = sorted([await org.add_document(kb, locator) for locator in locators])
        remove_fault = await world.add_trigger("documents", f"OLD.id = '{documents[15]}'", "PERFORM pg_sleep(600)")

        daemon = world.start((*release.command, "run"), database_url=logins["worker"], batch_size=10)
        await world.reaches(dead := await world.deleted("../outside.pdf"), "dead_lettered")
        half_purged = await org.delete_kb(kb)
        sleeper = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
        await until(lambda: world.db.fetchval(sleeper))
        daemon.kill()
        await world.db.execute(f"SELECT pg_terminate_backend(pid, 30000) FROM ({sleeper}) s")
        await world.db.execute(remove_fault)
        assert 0 < await world.count("documents", "knowledge_base_id = $1", kb) < len(documents)
        yield SimpleNamespace(
            world=world, bucket=bucket, who=who, held=held, dead=dead, kb=kb, half_purged=half_purged, **logins
        )
