import subprocess
from urllib.parse import quote

from reconciler.database import safety
from reconciler.sandbox.host import Organization
from tests.support.host_rows import everything, sqlstate
from tests.support.process import until
from tests.support.s3_proxy import s3_proxy

SCHEMA = """
    WITH spaces AS (SELECT oid FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'),
    relations AS (SELECT * FROM pg_class WHERE relnamespace IN (TABLE spaces))
    SELECT concat_ws(' ', pg_get_functiondef(oid), has_function_privilege('public', oid, 'EXECUTE'))
    FROM pg_proc WHERE pronamespace IN (TABLE spaces) AND prokind <> 'a'
    UNION ALL SELECT concat_ws(' ', pg_get_triggerdef(oid), tgenabled) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT concat_ws(' ', pg_get_indexdef(indexrelid), indisvalid)
    FROM pg_index WHERE indrelid IN (SELECT oid FROM relations)
    UNION ALL SELECT concat_ws(' ', oid::regclass, relkind, relreplident, reloptions, pg_get_viewdef(oid))
    FROM relations
    UNION ALL SELECT concat_ws(' ', attrelid::regclass, attname, format_type(atttypid, atttypmod), attnotnull,
        pg_get_expr(adbin, adrelid))
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid IN (SELECT oid FROM relations) AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace IN (TABLE spaces)
    UNION ALL SELECT oid::regtype::text FROM pg_type WHERE typnamespace IN (TABLE spaces)
    UNION ALL SELECT concat_ws(' ', version, ready_version, oldest_served) FROM knowledge_lifecycle.schema_version
"""
NAMES = ("report.pdf", "보고서.pdf", "분기 보고서", "50%41.pdf", "100% 완료.pdf", "a+b c.pdf")


async def migrate(world):
    done = await world.cli("migrate")
    assert done.code == 0, done.err


async def assert_the_half_purged_kb_is_gone(used):
    world = used.world
    await world.reaches(used.half_purged, "succeeded")
    receipt = await world.receipt(used.half_purged)
    assert (receipt["documents_deleted"], receipt["chunks_deleted"]) == (30, 90)
    assert receipt["objects_deleted"] + receipt.get("objects_missing", 0) == 30
    assert await world.count("knowledge_bases", "id = $1", used.kb) == 0
    assert not list(world.root.glob("half/*")) and not [key for key in used.bucket.keys() if "half/" in key]  # noqa: SIM118


def test_the_releases_processes_load_no_code_of_this_checkout(release):
    code = f"""{release.prelude}
import reconciler.cli.app, reconciler.daemon
for name, module in sys.modules.items():
    if "reconciler" in name:
        print(module.__file__)"""
    files = subprocess.run([*release.python, "-c", code], capture_output=True, text=True, check=True).stdout
    assert files and all(file.startswith(str(release.folder)) for file in files.splitlines())


async def test_the_new_code_finishes_what_the_release_left_on_the_schema_of_a_fresh_install(used, world):
    fresh, world = world, used.world
    accepted = await world.deleted()
    before = await everything(world.db)
    await migrate(world)
    refused = await world.cli("undo", *used.who, "--event", accepted, database_url=used.operator)
    assert refused.code == 1 and "accepted before the upgrade" in refused.err
    assert await everything(world.db) == before
    assert {row[0] for row in await world.db.fetch(SCHEMA)} == {row[0] for row in await fresh.db.fetch(SCHEMA)}

    gateway = Organization(await world.connect(used.gateway), world.org.id, world.org.manager)
    assert await sqlstate(gateway.delete_kb(used.held)) == "KL423"
    event = await gateway.delete_document(await world.document(file := world.file()))
    done = await world.cli(
        "redrive", *used.who, "--event", used.dead, "--abandon-unreachable", database_url=used.operator
    )
    assert done.code == 0, done.err
    await world.expire_leases()
    daemon = world.start(database_url=used.worker, retry_base_seconds=0.05)
    await assert_the_half_purged_kb_is_gone(used)
    await until(lambda: world.all_events("status = 'succeeded'"))
    assert (await world.receipt(used.dead))["objects_abandoned"] == 1
    assert ((await world.receipt(event))["objects_deleted"], file.exists()) == (1, False)
    assert (await daemon.stop(), (await world.cli("verify")).code) == (0, 0)


async def test_the_released_daemon_and_commands_work_through_and_after_the_migration(used, release):
    world, bucket, org = used.world, used.bucket, used.world.org
    # The killed worker's lease must outlast the migration, so that its KB is finished on the new schema.
    await world.db.execute(
        "UPDATE knowledge_ingestion_outbox SET lease_expires_at = now() + '1 hour' WHERE status = 'leased'"
    )
    daemon = world.start((*release.command, "run"), database_url=used.worker, retry_base_seconds=0.05)
    await world.reaches(await world.deleted(world.file()), "succeeded")
    await migrate(world)
    await world.expire_leases()
    await assert_the_half_purged_kb_is_gone(used)

    # Each name is used by a document, by a KB's document, and twice by a pair that spells one object differently.
    kb, doomed, live, kept_files, kept_keys = await org.add_kb(), [], [], set(), set()
    for name in NAMES:
        own, in_kb, one, other = keys = [f"uploads/{folder}/{name}" for folder in ("own", "kb", "one", "other")]
        bucket.put(*keys)
        files = [world.file(key.removeprefix("uploads/")) for key in keys]
        for locator in (bucket.url(in_kb), str(files[1])):
            await org.add_document(kb, locator)
        doomed += [bucket.url(own), files[0]]
        for deleted, alive in (
            (bucket.url(one), one),
            (other, f"https://s3.amazonaws.com/{bucket.name}/{quote(other)}"),
            (files[2], f"one/{name}"),
            (f"other/{name}", files[3]),
        ):
            doomed.append(deleted)
            live.append(await world.document(alive))
        kept_files |= set(files[2:])
        kept_keys |= {one, other}
    versioned = await org.add_document(await org.add_kb(), chunks=0)
    *_, current = [await org.ingest(versioned) for _ in range(2)]
    await org.delete_kb(kb)
    for locator in doomed:
        await world.deleted(locator)

    async def remaining():
        await until(lambda: world.all_events("status IN ('succeeded', 'cancelled', 'dead_lettered')"))
        assert await world.events("status <> 'succeeded' AND id <> $1", used.dead) == 0
        return {path for path in world.root.glob("*/*") if path.is_file()}, bucket.keys()

    assert await remaining() == (kept_files, kept_keys)
    assert await world.count("knowledge_bases", "id = $1", kb) == 0
    versions = await world.db.fetch("SELECT document_version_id FROM document_chunks WHERE document_id = $1", versioned)
    assert [row[0] for row in versions] == [current] * 3
    for document in live:
        await org.delete_document(document)
    assert await remaining() == (set(), set())
    proof = (await world.cli("proof", "--knowledge-base", kb, "--json", database_url=used.operator)).json
    assert (proof["erased"], proof["outcomes"]) == (True, {"deleted": 2 * len(NAMES)})
    proof = (await world.cli("proof", "--knowledge-base", used.kb, "--json")).json
    assert [request["actor"] for request in proof["requests"]] == [str(org.manager)]

    async def operator(*arguments):
        return (await release.cli(used.operator, *arguments, "--json")).json

    assert (await operator("status"))["events"]["document.purge"]["dead_lettered"] == 1
    (listed,) = (await operator("events", "list", "--status", "dead_lettered"))["events"]
    assert listed["id"] == (await operator("events", "show", used.dead))["id"] == str(used.dead)
    assert (await operator("redrive", *used.who, "--event", used.dead, "--abandon-unreachable"))["redriven"] == 1
    await world.reaches(used.dead, "succeeded")
    assert await operator("hold", "place", *used.who) == {"changed": True}
    assert await operator("hold", "release", *used.who, "--knowledge-base", used.held) == {"changed": True}
    assert [hold["knowledge_base_id"] for hold in (await operator("hold", "list"))["holds"]] == [None]
    assert await sqlstate(org.delete_kb(world.kb)) == "KL423"

    assert "Nothing changed" in (await release.cli(world.dsn, "migrate")).out
    await until(lambda: daemon.answers("/readyz"))
    assert (await daemon.stop(), (await world.cli("verify")).code) == (0, 0)


async def test_the_released_daemon_waits_at_a_barrier_also_after_its_claim(world, release, bucket):
    async def waits(event, reason):
        await until(lambda: world.events("id = $1 AND safe_reason_code = $2 AND owner_token IS NULL", event, reason))
        assert (await world.event(event))["attempt_count"] == 0 and await world.count("document_chunks") == 3

    async with s3_proxy(bucket.endpoint) as proxy:
        world.use_bucket(bucket, proxy)
        world.start((*release.command, "run"), lease_seconds=3, retry_base_seconds=0.05)
        await safety.set_policy(world.db, {"grace_seconds": 3600})
        await waits(event := await world.deleted(file := world.file()), "grace_period")
        await safety.pause(world.db, None)
        await safety.set_policy(world.db, {"grace_seconds": 0})
        await waits(event, "paused")

        claimed = "OLD.status = 'pending' AND NEW.status = 'leased'"
        remove = await world.add_trigger(world.events_table, claimed, "PERFORM pause()", on="UPDATE")
        await safety.resume(world.db, None, False)
        await waits(event, "paused")
        assert file.exists() and await world.count("knowledge_lifecycle.cleanup_deletes", "state = 'started'")
        await world.db.execute(remove)
        await safety.resume(world.db, None, False)
        await world.reaches(event, "succeeded")

        # A storage call that is under way ends, but the rows stay.
        bucket.put("uploads/a")
        arrived, go_on = proxy.hold_deletes()
        event = await world.deleted(bucket.url("uploads/a"))
        await arrived.wait()
        await safety.pause(world.db, None)
        go_on.set()
        await waits(event, "paused")
        await safety.resume(world.db, None, False)
        await world.reaches(event, "succeeded")
