import asyncio

import asyncpg
import pytest

from reconciler.sandbox.host import Organization
from tests.support.host_rows import add_member, sqlstate
from tests.support.process import until

PLACE = "SELECT knowledge_lifecycle.place_hold($1, $2, $3, stop_cleanup => false)"


def hold(world, verb, *more, actor=None):
    return world.cli("hold", verb, "--organization", world.org.id, "--actor", actor or world.org.manager, *more)


@pytest.mark.parametrize("whole_organization", [True, False])
async def test_a_hold_refuses_new_deletes_until_it_is_released(world, whole_organization):
    scope = () if whole_organization else ("--knowledge-base", world.kb)
    accepted, document, other_kb = await world.deleted(), await world.document(), await world.org.add_kb()
    assert (await hold(world, "place", *scope, actor=await add_member(world.org))).code == 1
    assert [(await hold(world, "place", *scope, "--no-stop-cleanup", "--json")).json["changed"] for _ in range(2)] == [
        True,
        False,
    ]
    assert len((await world.cli("hold", "list", "--json")).json["holds"]) == 1

    for delete in (world.org.delete_document(document), world.org.delete_kb(world.kb)):
        with pytest.raises(asyncpg.PostgresError) as raised:
            await delete
        assert (raised.value.sqlstate, raised.value.detail) == ("KL423", "legal_hold")
    held = "SELECT knowledge_lifecycle.under_legal_hold($1, $2)"
    assert await world.db.fetchval(held, world.org.id, world.kb)
    assert await world.db.fetchval(held, world.org.id, other_kb) == whole_organization
    await world.drain()
    assert await world.receipt(accepted)

    assert [(await hold(world, "release", *scope)).code for _ in range(2)] == [0, 1]
    await world.org.delete_kb(world.kb)
    actions = await world.db.fetch("SELECT action FROM audit_logs WHERE action LIKE '%hold%' ORDER BY occurred_at")
    assert [row[0] for row in actions] == ["knowledge.hold.place", "knowledge.hold.release"]


@pytest.mark.parametrize("in_sql", [False, True])
async def test_by_default_a_hold_stops_a_delete_that_was_accepted(world, in_sql):
    event = await world.deleted(file := world.file())
    if in_sql:
        await world.db.execute("SELECT knowledge_lifecycle.place_hold($1, $2)", world.org.id, world.org.manager)
    else:
        assert (await hold(world, "place")).code == 0
    await world.drain()
    assert file.exists() and await world.state(event) == ("retry_scheduled", "on_hold")
    assert (await hold(world, "release")).code == 0
    await world.drain()
    assert not file.exists()


async def test_another_organizations_kb_cannot_be_held(world):
    other = await Organization.create(world.db)
    assert await sqlstate(world.db.execute(PLACE, other.id, other.manager, world.kb)) == "KL404"


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
@pytest.mark.parametrize("first", ["hold", "delete"])
async def test_of_a_hold_and_a_delete_one_is_first(world, first, isolation):
    winner, loser = await world.in_transaction(), await world.in_transaction(isolation)

    def place(org):
        return org.connection.execute(PLACE, org.id, org.manager, world.kb)

    await (place(winner) if first == "hold" else winner.delete_kb(world.kb))
    racing = asyncio.create_task(sqlstate(loser.delete_kb(world.kb) if first == "hold" else place(loser)))
    await until(lambda: racing.done() or world.count("pg_stat_activity", "wait_event = 'advisory'"))
    await winner.connection.execute("COMMIT")
    refusal = "KL423" if first == "hold" else "KL404"
    assert await racing == (refusal if isolation == "read committed" else "40001")
