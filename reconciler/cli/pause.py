import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import asyncpg
import typer

from reconciler.cli.common import AsJson, OrganizationText, print_json, text_option, with_host
from reconciler.engine import operations, policy
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.protocol import Host
from reconciler.postgres.connection import Connection
from reconciler.text import moment, printable

# These take time in proportion to the backlog.
TIMEOUT_SECONDS = 3600
_REFUSALS = {
    ("KL403", "owner_only"): "permission.denied: this needs the owner's login. An operator's must pass --organization.",
    ("KL403", "not_managed"): "permission.denied: this login does not manage that organization",
    ("KL404", "not_truncated"): "no TRUNCATE of that table awaits approval: see `reconciler doctor`. Nothing changed.",
    ("KL404", None): "there is no such organization or, with a model, no table declares a tenant. Nothing changed.",
}


def pause(organization: OrganizationText = None, as_json: AsJson = False) -> None:
    """Stop all cleanup, or one tenant's. Deletes are still accepted.

    It returns once the removals that were under way have ended: one lease at most, after any slow transaction.

    \b
    Example:
      reconciler pause --organization $TENANT
    """

    async def stop(db: Connection, host: Host) -> tuple[bool, bool]:
        scope = await host.commands.organization(db, organization)
        with _refusals():
            changed = await policy.pause(db, scope)
        await policy.await_standstill(db, scope)
        if scope is None:
            return changed, False
        return changed, not [event async for event in operations.events(db, (), 1, organization=scope)]

    changed, is_unknown = with_host(stop, TIMEOUT_SECONDS)
    if as_json:
        print_json({"changed": changed})
    else:
        whose = "This organization's cleanup" if organization else "All cleanup"
        until = "`reconciler resume` with the same --organization" if organization else "`reconciler resume`"
        print(f"{whose} {'is' if changed else 'was already'} paused. Nothing is removed until {until}.")
    if is_unknown:
        print("warning: no delete of this organization is on record. If it has any, check its id.", file=sys.stderr)


def resume(
    organization: OrganizationText = None,
    approve: Annotated[
        bool, typer.Option("--approve", help="Also release what the brake or a TRUNCATE holds back.")
    ] = False,
    table: Annotated[
        str | None, text_option("--table", "NAME", "With --approve: only this table's TRUNCATE, and no brake.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Lift a pause, and make waiting retries due now. It shortens no grace period.

    The pause of everything and that of a tenant are separate.

    \b
    Example:
      reconciler resume --organization $TENANT --approve
    """
    if table and not approve:
        raise UsageError("--table goes with --approve")

    async def go_on(db: Connection, host: Host) -> tuple[dict[str, Any], str]:
        scope = await host.commands.organization(db, organization)
        with _refusals():
            truncate = {"approved": await host.commands.approve_truncate(db, scope, table)} if table else {}
            result = await policy.resume(db, scope, approve and not table) | truncate
        unit = host.terms.unit
        if approved := result["approved"]:
            approved[unit] = approved.pop("size")
        net = await policy.policy(db)
        for kind, others in (("pauses", (None, str(scope))), ("brakes", (str(scope),))):
            result[kind] = [each for each in net[kind] if scope is None or each["organization"] in others]
        return result, unit

    result, unit = with_host(go_on, TIMEOUT_SECONDS)
    if as_json:
        print_json(result)
        return
    print("The pause is lifted." if result["was_paused"] else "There was no pause of this scope.")
    if result["retries"]:
        print(f"Retries that are due now: {result['retries']:,}")
    if approved := result["approved"]:
        print(f"Approved: {approved['events']:,} events, with {approved[unit]:,} {unit}.")
    for line in describe_stops(result):
        print(line)


def describe_stops(net: dict[str, Any]) -> Iterator[str]:
    for each in net["pauses"]:
        scope = f"organization {each['organization']}" if each["organization"] else "everything"
        yield printable(f"Paused: {scope}, since {moment(each['since'])}, by {each['login']}")
    for each in net["brakes"]:
        scope = f"organization {each['organization']}" if each["organization"] else "rows without a tenant"
        yield printable(f"Brake tripped: {scope}, since {moment(each['since'])}. `resume --approve` releases it.")


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except asyncpg.PostgresError as error:
        if message := _REFUSALS.get((error.sqlstate or "", error.detail)):
            raise ReconcilerError(message) from None
        raise
