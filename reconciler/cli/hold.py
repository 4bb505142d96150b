import sys
from typing import Annotated, Any
from uuid import UUID

import typer

from reconciler.cli.common import (
    AsJson,
    NodeaseActor,
    OrganizationText,
    RequestId,
    console,
    has_model,
    id_option,
    manager_of,
    moment,
    organization_for,
    print_json,
    printable,
    refuse_with_model,
    table,
    tenant_for,
    text_option,
    with_database,
)
from reconciler.cli.journaling import journaled
from reconciler.engine import operations, policy
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.model import operations as model_operations
from reconciler.postgres.connection import Connection

app = typer.Typer(
    no_args_is_help=True,
    help="Place, release or list legal holds.\n\n\b\nExample:\n  reconciler hold place --organization $ORG --actor $ME",
)

KnowledgeBase = Annotated[UUID | None, id_option("--knowledge-base", "This KB, instead of the whole organization.")]
Name = Annotated[str | None, text_option("--name", "TEXT", "Holds with different names are independent.")]

_MAX_NAME = 200
# Releasing takes time in proportion to the backlog.
_TIMEOUT_SECONDS = 600


@app.command()
def place(
    organization: OrganizationText = None,
    actor: NodeaseActor = None,
    kb: KnowledgeBase = None,
    name: Name = None,
    stop_cleanup: Annotated[
        bool, typer.Option(help="For Nodease: whether it also stops the cleanup of deletes that were already accepted.")
    ] = True,
    request_id: RequestId = None,
    as_json: AsJson = False,
) -> None:
    """Stop the cleanup of one tenant's deletes or, with a model and without --organization, of all.

    With a model, the application's deletes go on. In Nodease, the hold also refuses new ones.

    \b
    Example:
      reconciler hold place --organization $ORG --knowledge-base $KB --actor $ME
    """
    if name and len(name) > _MAX_NAME:
        raise UsageError(f"--name is longer than {_MAX_NAME} characters")

    async def change(db: Connection) -> dict[str, Any]:
        if not await has_model(db):
            scope, manager = manager_of(organization, actor)
            async with journaled(db, scope):
                changed = await operations.change_hold(db, True, scope, manager, kb, request_id, name, stop_cleanup)
            if stop_cleanup:
                await policy.await_standstill(db, scope)
            return {"changed": changed, "accepted_deletes": await operations.accepted_deletes(db, scope, kb)}
        refuse_with_model({"--actor": actor, "--knowledge-base": kb})
        if not stop_cleanup:
            raise UsageError("--no-stop-cleanup does not apply with a model, where that is all a hold does.")
        tenant = await tenant_for(db, organization)
        changed = await model_operations.place_hold(db, tenant, name, request_id)
        await policy.await_standstill(db, tenant)
        uncovered = await model_operations.tables_without_tenant(db) if tenant else []
        return {"changed": changed, "uncovered_tables": uncovered}

    result = with_database(change, _TIMEOUT_SECONDS)
    if as_json:
        print_json(result)
        return
    print("Hold placed." if result["changed"] else "That hold was already in place.")
    if accepted := result.get("accepted_deletes"):
        print(f"{accepted:,} accepted deletes will still be carried out. Leave out --no-stop-cleanup to stop them.")
    if uncovered := result.get("uncovered_tables"):
        print(
            "warning: these tables declare no tenant, so the hold does not cover deletes from them: "
            f"{printable(', '.join(uncovered))}. A hold without --organization does.",
            file=sys.stderr,
        )


@app.command()
def release(
    organization: OrganizationText = None,
    actor: NodeaseActor = None,
    kb: KnowledgeBase = None,
    name: Name = None,
    request_id: RequestId = None,
    as_json: AsJson = False,
) -> None:
    """Release one hold. An organization's hold and those of its KBs are separate.

    \b
    Example:
      reconciler hold release --organization $ORG --actor $ME
    """

    async def change(db: Connection) -> int:
        if await has_model(db):
            refuse_with_model({"--actor": actor, "--knowledge-base": kb})
            released = await model_operations.release_hold(db, await tenant_for(db, organization), name, request_id)
        else:
            scope, manager = manager_of(organization, actor)
            async with journaled(db, scope):
                released = await operations.change_hold(db, False, scope, manager, kb, request_id, name)
        if not released:
            raise ReconcilerError("there is no such hold; `reconciler hold list` shows those in force")
        return 0 if as_json else len(await _holds(db, organization))

    others = with_database(change, _TIMEOUT_SECONDS)
    if as_json:
        print_json({"changed": True})
    else:
        scope = " in this organization" if organization else ""
        print("Hold released." + (f" Still in force{scope}: {others}." if others else ""))


@app.command("list")
def list_holds(organization: OrganizationText = None, as_json: AsJson = False) -> None:
    """List the holds in force.

    \b
    Example:
      reconciler hold list --json
    """
    holds = with_database(lambda db: _holds(db, organization), primary=False)
    if as_json:
        print_json({"holds": holds})
    elif not holds:
        print("No holds.")
    else:
        for hold in holds:
            if "knowledge_base_id" in hold:
                rows = [
                    ("Organization", hold["organization_id"]),
                    ("Knowledge base", hold["knowledge_base_id"] or "all"),
                    ("Name", printable(hold["name"] or "")),
                    ("Stops cleanup", "yes" if hold["stops_cleanup"] else "no"),
                ]
            else:
                rows = [
                    ("Tenant", printable(hold["organization_id"] or "(all)")),
                    ("Name", printable(hold["name"] or "")),
                ]
            rows.append(("Placed", printable(f"{moment(hold['placed_at'])} by {hold['placed_by']}")))
            console().print(table(["", ""], rows), "")


async def _holds(db: Connection, organization: str | None) -> list[dict[str, Any]]:
    return await operations.holds(db, await organization_for(db, organization))
