from typing import Annotated
from uuid import UUID

import typer

from reconciler.cli.common import (
    Actor,
    AsJson,
    OnlyOrganization,
    Organization,
    RequestId,
    console,
    id_option,
    moment,
    print_json,
    table,
    with_database,
)
from reconciler.database import operations
from reconciler.errors import ReconcilerError

app = typer.Typer(
    no_args_is_help=True,
    help="Place, release or list legal holds.\n\n\b\nExample:\n  reconciler hold place --organization $ORG --actor $ME",
)

KnowledgeBase = Annotated[UUID | None, id_option("--knowledge-base", "This KB, instead of the whole organization.")]


@app.command()
def place(
    organization: Organization,
    actor: Actor,
    kb: KnowledgeBase = None,
    request_id: RequestId = None,
    as_json: AsJson = False,
) -> None:
    """Refuse new deletes. One that was already accepted still runs.

    \b
    Example:
      reconciler hold place --organization $ORG --knowledge-base $KB --actor $ME
    """
    changed = with_database(lambda db: operations.change_hold(db, True, organization, actor, kb, request_id))
    if as_json:
        print_json({"changed": changed})
    else:
        print("Hold placed." if changed else "That hold was already in place.")


@app.command()
def release(
    organization: Organization,
    actor: Actor,
    kb: KnowledgeBase = None,
    request_id: RequestId = None,
    as_json: AsJson = False,
) -> None:
    """Release one hold. An organization's hold and those of its KBs are separate.

    \b
    Example:
      reconciler hold release --organization $ORG --actor $ME
    """
    if not with_database(lambda db: operations.change_hold(db, False, organization, actor, kb, request_id)):
        raise ReconcilerError("there is no such hold; `reconciler hold list` shows those in force")
    if as_json:
        print_json({"changed": True})
    else:
        others = len(with_database(lambda db: operations.holds(db, organization)))
        print("Hold released." + (f" Still in force in this organization: {others}." if others else ""))


@app.command("list")
def list_holds(organization: OnlyOrganization = None, as_json: AsJson = False) -> None:
    """List the holds in force.

    \b
    Example:
      reconciler hold list --json
    """
    holds = with_database(lambda db: operations.holds(db, organization), primary=False)
    if as_json:
        print_json({"holds": holds})
    elif not holds:
        print("No holds.")
    else:
        for hold in holds:
            rows = (
                ("Organization", hold["organization_id"]),
                ("Knowledge base", hold["knowledge_base_id"] or "all"),
                ("Placed", f"{moment(hold['placed_at'])} by {hold['placed_by']}"),
            )
            console().print(table(["", ""], rows), "")
