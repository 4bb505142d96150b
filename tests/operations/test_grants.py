from urllib.parse import urlsplit

import pytest

from reconciler.hosts.nodease.schema import HOST_TABLES
from reconciler.sandbox.host import Organization
from tests.support.host_rows import add_member, sqlstate
from tests.support.world import World

DENIED = "42501"
LIFECYCLE = {"archive_knowledge_base", "restore_knowledge_base", "delete_knowledge_base", "delete_document", "redrive"}


async def callable_by(db):
    rows = await db.fetch(
        """SELECT proname FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace
           AND has_function_privilege(oid, 'EXECUTE')"""
    )
    for table in (*HOST_TABLES, "knowledge_lifecycle.logins", "knowledge_lifecycle.legal_holds"):
        assert await sqlstate(db.execute(f"SELECT FROM {table}")) == DENIED
    return {row[0] for row in rows} - {
        "locator_key",
        "list_faults",
        "installed_version",
        "recorded_definitions",
        "oldest_transaction",
        "installation_id",
        "judge_store",
        "stores_not_ours",
    }


async def test_a_worker_cleans_up_but_reads_no_content_and_requests_no_delete(world):
    url = await world.login("worker")
    worker = Organization(await world.connect(url), world.org.id, world.org.manager)
    others = {name for name in await callable_by(worker.connection) if not name.startswith("run_")}
    assert others == {
        "queue_status",
        "store_is_trusted",
        "trust_store",
        "check_store",
        "begin_adoption",
        "finish_adoption",
        "become_original",
        "deletes_in_doubt",
        "note_files_seen",
        "journal_state",
        "journal_segments",
    }
    assert await sqlstate(worker.delete_kb(world.kb)) == DENIED
    event = await world.deleted(world.file())
    await world.drain(database_url=url)
    assert (await world.receipt(event))["objects_deleted"] == 1
    assert (await world.cli("status", "--json", database_url=url)).json["events"]["document.purge"]["succeeded"] == 1
    assert (await world.cli("doctor", database_url=url)).code == 0


async def test_a_gateway_requests_deletes_and_nothing_else(world):
    url = await world.login("gateway")
    gateway = Organization(await world.connect(url), world.org.id, world.org.manager)
    others = {"under_legal_hold", "undo_delete", "count_delete", "delete_everything", "count_everything"}
    others.add("journal_lacks")
    assert await callable_by(gateway.connection) == LIFECYCLE | others
    await gateway.delete_document(await world.document())
    dead = await world.add_event(status="'dead_lettered'")
    await gateway.connection.execute(
        "SELECT knowledge_lifecycle.redrive($1, $2, $3)", gateway.id, gateway.manager, dead
    )
    done = await world.cli("run", "--once", database_url=url)
    assert done.code == 1 and "reconciler grant" in done.err


async def test_an_operator_sees_and_acts_only_as_their_user(world):
    other = await Organization.create(world.db)
    await add_member(other, "member", user=world.org.manager)
    own = await world.add_event(status="'dead_lettered'")
    foreign = await world.add_event(status="'dead_lettered'", organization_id=f"'{other.id}'")
    await world.cli("hold", "place", "--organization", other.id, "--actor", other.manager)
    url = await world.login("operator", "--as-user", world.org.manager)
    assert not await callable_by(await world.connect(url)) & (LIFECYCLE - {"redrive"} | {"work_step"})

    def cli(*arguments):
        return world.cli(*arguments, database_url=url)

    assert (await cli("events", "list", "--ids")).out.split() == [str(own)]
    assert (await cli("status", "--json")).json["events"]["document.purge"]["dead_lettered"] == 1
    assert ((await cli("events", "show", foreign)).code, (await cli("hold", "list")).out) == (1, "No holds.\n")
    assert (await cli("hold", "list", "--organization", other.id)).code == 1
    assert (await world.cli("grant", "gateway", urlsplit(url).username)).code == 1
    forged = ("--organization", other.id, "--actor", other.manager)
    for done in (await cli("redrive", *forged, "--event", foreign), await cli("hold", "release", *forged)):
        assert done.code == 1 and "permission.denied" in done.err
    assert (
        await cli("redrive", "--organization", world.org.id, "--actor", world.org.manager, "--event", own)
    ).code == 0

    # Inheriting an operator's functions binds to nobody, and so shows nothing.
    heir = await world.login()
    await world.db.execute(f"GRANT {urlsplit(url).username} TO {urlsplit(heir).username}")
    assert (await world.cli("events", "list", "--ids", database_url=heir)).out == ""
    assert (await world.cli("redrive", *forged, "--event", foreign, database_url=heir)).code == 1
    await world.db.execute("UPDATE users SET deactivated_at = now() WHERE id = $1", world.org.manager)
    assert (await cli("events", "list", "--ids")).out == ""


async def test_grants_outlast_migrate_until_they_are_revoked_whatever_the_logins_name(world):
    name = f'a"; DROP TABLE users; -- {world.kb.hex[:8]}'
    await world.db.execute('CREATE ROLE "{}"'.format(name.replace('"', '""')))
    allowed = "SELECT has_function_privilege($1, 'knowledge_lifecycle.queue_status()', 'EXECUTE')"
    assert (await world.cli("grant", "worker", name)).code == 0
    await world.db.execute("DROP FUNCTION knowledge_lifecycle.queue_status")
    await world.cli("migrate")
    assert await world.db.fetchval(allowed, name)
    await world.cli("grant", "worker", name, "--revoke")
    await world.cli("migrate")
    assert not await world.db.fetchval(allowed, name)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["worker", "public"], 1, "no login"),
        (["operator", "postgres"], 2, "--as-user"),
        (["operator", "postgres", "--as-user", "{manager}"], 1, "superuser"),
        (["operator", "pg_monitor", "--as-user", "0" * 32], 1, "no active user"),
    ],
)
async def test_a_grant_that_cannot_be_made_says_why(world, arguments, code, words):
    done = await world.cli("grant", *(each.format(manager=world.org.manager) for each in arguments))
    assert done.code == code and words in done.err


async def test_a_table_owner_who_is_no_superuser_can_do_it_all(empty_database, tmp_path):
    url, owner = urlsplit(empty_database), f"owner_{urlsplit(empty_database).path[6:]}"
    world = World(f"postgresql://{owner}:password@{url.netloc.rpartition('@')[2]}{url.path}", tmp_path / "uploads")
    admin = await world.connect(empty_database)
    await admin.execute(
        f"""CREATE ROLE {owner} LOGIN CREATEROLE PASSWORD 'password';
            GRANT CREATE ON DATABASE {url.path[1:]} TO {owner}; GRANT CREATE ON SCHEMA public TO {owner}"""
    )
    assert "CREATE EXTENSION vector" in (await world.cli("migrate", "--with-host-schema")).err
    await admin.execute("CREATE EXTENSION vector")
    assert (await world.cli("migrate", "--with-host-schema")).code == 0
    assert (await world.cli("policy", "set", "--grace", "0s")).code == 0
    async with world:
        event = await world.deleted(world.file(), chunks=1)
        await world.drain(database_url=await world.login("worker"))
        assert (await world.receipt(event))["documents_deleted"] == 1
        assert [(await world.cli(command)).code for command in ("verify", "doctor")] == [0, 0]


async def test_a_writer_with_no_grant_from_us_passes_the_guards_and_indexes(world):
    url = await world.login()
    await world.db.execute(f"GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO {urlsplit(url).username}")
    writer = Organization(await world.connect(url), world.org.id, world.org.manager)
    await writer.ingest(document := await writer.add_document(world.kb, "s3://b/uploads/a%20b.pdf"))
    await world.org.delete_document(document)
    assert await sqlstate(writer.ingest(document)) == "KL409"
