from datetime import UTC, datetime

import asyncpg
import pytest

from reconciler.sandbox.host import Organization, add_user
from tests.support import host_rows as host

OK, DENIED, HIDDEN, POLICY = None, "KL403", "KL404", "KL423"
OPERATIONS = ("archive_knowledge_base", "restore_knowledge_base", "delete_knowledge_base", "delete_document")
MESSAGES = {DENIED: "permission.denied", HIDDEN: "resource.hidden", POLICY: "policy.denied"}

ALL = (OK, OK, OK, OK)
NOTHING = (HIDDEN, HIDDEN, HIDDEN, HIDDEN)
NO_GRANT = (HIDDEN, HIDDEN, DENIED, HIDDEN)
TOO_WEAK = (DENIED, DENIED, DENIED, DENIED)
BUILDER = (DENIED, DENIED, DENIED, OK)
KB_MANAGER = (OK, OK, DENIED, OK)
LIFECYCLE = (OK, OK, DENIED, HIDDEN)


async def outcomes(world, actor, state=None, organization=None):
    """Tries each operation, on the KB in `state` or else in the state that it needs, and undoes it."""
    document = await world.document()
    results = []
    for operation in OPERATIONS:
        await world.db.execute("BEGIN")
        needed = "archived" if operation.startswith("restore") else "active"
        await world.db.execute("UPDATE knowledge_bases SET lifecycle_state = $1", state or needed)
        target = document if operation == "delete_document" else world.kb
        try:
            await world.db.execute(
                f"SELECT knowledge_lifecycle.{operation}($1, $2, $3)", organization or world.org.id, actor, target
            )
            results.append(OK)
        except asyncpg.PostgresError as error:
            assert error.message == MESSAGES[error.sqlstate]
            assert error.detail == ("source_managed" if error.sqlstate == POLICY else None)
            results.append(error.sqlstate)
        await world.db.execute("ROLLBACK")
    return tuple(results)


async def test_creator_and_named_manager_manage_until_a_membership_decides(world):
    named = await add_user(world.db)
    await world.db.execute("UPDATE organization SET managed_by = $1", named)
    assert await outcomes(world, world.org.manager) == await outcomes(world, named) == ALL

    await host.add_member(world.org, "member", user=world.org.manager)
    await host.add_member(world.org, "manager", "removed", user=named)
    assert await outcomes(world, world.org.manager) == NO_GRANT  # although the KB's user_id is theirs
    assert await outcomes(world, named) == NOTHING


async def test_only_an_active_membership_gives_a_role(world):
    for state, expected in {"active": ALL, "invited": NOTHING, "suspended": NOTHING, "removed": NOTHING}.items():
        assert await outcomes(world, await host.add_member(world.org, "manager", state)) == expected


@pytest.mark.parametrize("change", ["users SET deactivated_at = now()", "organization SET is_active = false"])
async def test_a_deactivated_user_or_organization_has_no_role(world, change):
    await world.db.execute(f"UPDATE {change}")
    assert await outcomes(world, world.org.manager) == NOTHING


async def test_grants_mean_nothing_without_a_role(world):
    stranger = await add_user(world.db)
    await host.grant(world.org, world.kb, "manager", user_id=stranger)
    await host.grant_domain(world.org, user_id=stranger)
    assert await outcomes(world, stranger) == await outcomes(world, None) == NOTHING


async def test_direct_grants(world):
    levels = {"none": NO_GRANT, "viewer": TOO_WEAK, "operator": TOO_WEAK, "builder": BUILDER, "manager": KB_MANAGER}
    for level, expected in levels.items():
        member = await host.add_member(world.org)
        await host.grant(world.org, world.kb, level, user_id=member)
        assert await outcomes(world, member) == expected, level


async def test_team_grants_in_any_case_and_under_old_names(world):
    levels = {"READ": TOO_WEAK, "execute": TOO_WEAK, "Write": BUILDER, "BUILDER": BUILDER, "admin": KB_MANAGER}
    for level, expected in (levels | {"owner": NO_GRANT, "": NO_GRANT}).items():
        member = await host.add_member(world.org)
        await host.grant(world.org, world.kb, level, team_id=await host.add_team(world.org, member))
        assert await outcomes(world, member) == expected, level


async def test_the_strongest_grant_counts_but_not_an_inactive_or_foreign_teams(world):
    member = await host.add_member(world.org)
    other = await Organization.create(world.db)
    await host.grant(world.org, world.kb, "viewer", user_id=member)
    await host.grant(world.org, world.kb, "builder", team_id=await host.add_team(world.org, member))
    await host.grant(world.org, world.kb, "manager", team_id=await host.add_team(world.org, member, active=False))
    await host.grant(other, world.kb, "manager", team_id=await host.add_team(other, member))
    assert await outcomes(world, member) == BUILDER


async def test_lifecycle_manage_allows_archive_and_restore_until_it_expires(world):
    past, future = datetime(2000, 1, 1, tzinfo=UTC), datetime(2999, 1, 1, tzinfo=UTC)
    for options, expected in (
        ({}, LIFECYCLE),
        ({"expires_at": future}, LIFECYCLE),
        ({"expires_at": past}, NO_GRANT),
        ({"action": "catalog_manage"}, NO_GRANT),
    ):
        direct, in_team, in_dead_team = [await host.add_member(world.org) for _ in range(3)]
        await host.grant_domain(world.org, user_id=direct, **options)
        await host.grant_domain(world.org, team_id=await host.add_team(world.org, in_team), **options)
        await host.grant_domain(world.org, team_id=await host.add_team(world.org, in_dead_team, False), **options)
        assert await outcomes(world, direct) == await outcomes(world, in_team) == expected
        assert await outcomes(world, in_dead_team) == NO_GRANT


async def test_a_kb_in_the_wrong_state_is_hidden(world):
    assert await outcomes(world, world.org.manager, "active") == (OK, HIDDEN, OK, OK)
    assert await outcomes(world, world.org.manager, "archived") == (HIDDEN, OK, OK, HIDDEN)
    assert await outcomes(world, world.org.manager, "deleted") == NOTHING


async def test_a_source_managed_kb_allows_only_document_deletes(world):
    await host.make_source_managed(world.org, world.kb)
    assert await outcomes(world, world.org.manager) == (POLICY, POLICY, POLICY, OK)
    assert await outcomes(world, await host.add_member(world.org)) == NO_GRANT


async def test_another_organizations_kb_and_one_without_any_are_hidden(world):
    other = await Organization.create(world.db)
    assert await outcomes(world, other.manager, organization=other.id) == NOTHING
    assert await outcomes(world, await host.add_member(other), organization=other.id) == NO_GRANT
    await world.db.execute("UPDATE knowledge_bases SET organization_id = NULL")
    assert await outcomes(world, world.org.manager) == NOTHING


async def test_a_stranger_cannot_tell_that_a_kb_is_locked(world):
    holder = await world.in_transaction()
    await holder.connection.execute("SELECT FROM knowledge_bases FOR UPDATE")
    other = await Organization.create(world.db)
    assert await host.sqlstate(other.delete_kb(world.kb)) == HIDDEN


async def test_public_can_execute_only_the_index_function_and_definers_pin_their_search_path(world):
    routines = await world.db.fetch(
        """SELECT proname, has_function_privilege('public', oid, 'EXECUTE') AS open, prosecdef, proconfig
           FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace"""
    )
    # Every writer of an indexed table has to run it, and does so with its own rights.
    assert [(each["proname"], each["prosecdef"]) for each in routines if each["open"]] == [("locator_key", False)]
    # `public` is there for the host's triggers, unless anyone can create objects in it, as on PostgreSQL 14.
    unsafe = await world.db.fetchval("SELECT has_schema_privilege('public', 'public', 'CREATE')")
    pinned = f"search_path=pg_catalog, knowledge_lifecycle, {'' if unsafe else 'public, '}pg_temp"
    assert all(pinned in routine["proconfig"] for routine in routines if routine["prosecdef"])
