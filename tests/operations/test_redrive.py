import asyncio
import subprocess
import uuid

import asyncpg
import pytest

from reconciler.sandbox.host import Organization
from tests.support.host_rows import add_member, sqlstate
from tests.support.process import COMMAND, environment, until

REDRIVE = "SELECT knowledge_lifecycle.redrive($1, $2, $3)"
DEAD = {"status": "'dead_lettered'", "attempt_count": 5, "dead_lettered_at": "now()", "retryable": "false"}


def command(world, event, *more):
    return "redrive", "--organization", world.org.id, "--actor", world.org.manager, "--event", event, *more


async def test_only_an_active_manager_of_its_organization_redrives_a_dead_letter(world):
    event, org, other = await world.add_event(**DEAD), world.org, await Organization.create(world.db)
    for arguments, refusal in (
        ((org.id, await add_member(org), event), "KL403"),
        ((org.id, await add_member(org, "manager", "suspended"), event), "KL404"),
        ((org.id, other.manager, event), "KL404"),
        ((other.id, other.manager, event), "KL404"),
        ((org.id, org.manager, await world.add_event()), "KL404"),
        ((org.id, org.manager, await world.add_event("search.reindex", **DEAD)), "KL404"),
        ((org.id, org.manager, None), "KL404"),
    ):
        assert await sqlstate(world.db.execute(REDRIVE, *arguments)) == refusal
    repair = await world.add_trigger("audit_logs", "true", on="INSERT")
    assert await sqlstate(world.db.execute(REDRIVE, org.id, org.manager, event)) == "P0001"
    assert (await world.events("status = 'dead_lettered'"), await world.count("audit_logs")) == (2, 0)

    await world.db.execute(repair)
    await world.db.execute(REDRIVE, org.id, org.manager, event)
    assert await world.events(
        "status = 'pending' AND attempt_count = 0 AND dead_lettered_at IS NULL AND redrive_requested_at IS NOT NULL"
    )
    audit = await world.db.fetchrow("SELECT action, target_type, target_id FROM audit_logs")
    assert tuple(audit) == ("knowledge.cleanup.redrive", "knowledge_ingestion_outbox", str(event))


async def test_two_concurrent_redrives_give_one_audit_row(world):
    arguments = (world.org.id, world.org.manager, await world.add_event(**DEAD))
    first, second = (await world.in_transaction()).connection, await world.connect()
    await first.execute(REDRIVE, *arguments)
    racing = asyncio.create_task(sqlstate(second.execute(REDRIVE, *arguments)))
    await until(lambda: racing.done() or world.count("pg_stat_activity", "wait_event_type = 'Lock'"))
    await first.execute("COMMIT")
    assert (await racing, await world.count("audit_logs")) == ("KL404", 1)


async def test_abandoning_finishes_without_the_objects_that_must_not_be_touched(world):
    outside = world.root.parent / "outside.pdf"
    outside.touch()
    await world.document(outside)
    await world.document(world.file())
    event = await world.org.delete_kb(world.kb)
    await world.drain()
    assert (await world.cli(*command(world, event))).code == 0
    await world.drain()
    assert await world.state(event) == ("dead_lettered", "locator_outside_root")

    assert (await world.cli(*command(world, event, "--abandon-unreachable"))).code == 0
    await world.drain()
    receipt = await world.receipt(event)
    assert (receipt["objects_abandoned"], receipt["objects_deleted"], receipt["documents_deleted"]) == (1, 1, 2)
    assert outside.exists() and await world.count("audit_logs", "audit_metadata ? 'abandon_unreachable'") == 1


async def test_abandoning_does_not_skip_a_store_that_is_only_away(world):
    event = await world.deleted("s3://bucket/uploads/a.pdf")
    await world.db.execute("UPDATE knowledge_ingestion_outbox SET status = 'dead_lettered'")
    await world.cli(*command(world, event, "--abandon-unreachable"))
    await world.drain()
    assert await world.state(event) == ("retry_scheduled", "s3_not_configured")


async def test_a_list_of_ids_is_piped_in_as_people_save_it(world):
    await world.add_event(count=120, **DEAD)
    ids = (await world.cli("events", "list", "--status", "dead_lettered", "--ids")).out.split()
    lines = [ids[0].upper(), "", ids[1].replace("-", ""), f"  {ids[2]}\t", str(uuid.uuid4()), *ids]
    done = await world.cli(*command(world, "-"), stdin="\ufeff" + "\r\n".join(lines))
    assert (done.code, done.out) == (1, "Redrove 120 of 121; 1 refused.\n") and lines[4] in done.err
    assert await world.events("status = 'pending'") == await world.count("audit_logs") == 120


async def test_a_line_that_is_no_id_is_named_and_nothing_is_redriven(world):
    event = await world.add_event(**DEAD)
    done = await world.cli(*command(world, "-"), stdin=f"{event}\nEvent  Status\n")
    assert (done.code, await world.count("audit_logs")) == (2, 0) and "line 2" in done.err


async def test_a_refusal_names_the_state_of_an_event_only_to_its_own_manager(world):
    causes = {
        "pending": "waiting",
        "retry_scheduled": "waiting",
        "leased": "working on it",
        "succeeded": "succeeded",
        "cancelled": "cancelled",
    }
    events = {await world.add_event(status=f"'{status}'"): cause for status, cause in causes.items()}
    ids = "\n".join(map(str, events))
    done = await world.cli(*command(world, "-"), stdin=ids)
    for line, (event, cause) in zip(done.err.splitlines(), events.items(), strict=True):
        assert line.startswith(str(event)) and cause in line
    refused = (await world.cli(*command(world, "-", "--json"), stdin=ids)).json["refused"]
    assert refused == [{"id": str(event), "sqlstate": "KL404"} for event in events]

    other, event = await Organization.create(world.db), next(iter(events))
    for organization in (other.id, world.org.id):
        with pytest.raises(asyncpg.PostgresError) as raised:
            await world.db.execute(REDRIVE, organization, other.manager, event)
        assert (raised.value.sqlstate, raised.value.detail) == ("KL404", None)


@pytest.mark.parametrize("source", [("yes", str(uuid.UUID(int=1))), ("cat", "/dev/zero")], ids=["lines", "one line"])
def test_an_endless_input_is_refused_with_the_limit(world, source):
    with subprocess.Popen(source, stdout=subprocess.PIPE) as endless:
        arguments = [*COMMAND, *map(str, command(world, "-"))]
        done = subprocess.run(arguments, stdin=endless.stdout, env=environment(world.settings), capture_output=True)
    assert done.returncode == 2 and b"40 MB" in done.stderr
