import sys
from typing import Annotated
from uuid import UUID

import typer

from reconciler.cli.common import (
    NODEASE_PANEL,
    AsJson,
    NodeaseActor,
    OrganizationText,
    RequestId,
    console,
    id_option,
    print_json,
    table,
    text_option,
    with_host,
)
from reconciler.engine import operations
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.protocol import Data, Host, Scope
from reconciler.postgres.connection import Connection
from reconciler.text import moment, printable

app = typer.Typer(
    no_args_is_help=True,
    help="Place, release or list legal holds.\n\n\b\nExample:\n  reconciler hold place --name case-1042",
)

KnowledgeBase = Annotated[
    UUID | None, id_option("--knowledge-base", "This KB, instead of the whole organization.", NODEASE_PANEL)
]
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
        bool,
        typer.Option(
            help="Whether it stops the cleanup of accepted deletes, besides refusing new ones.",
            rich_help_panel=NODEASE_PANEL,
        ),
    ] = True,
    request_id: RequestId = None,
    as_json: AsJson = False,
) -> None:
    """Stop the cleanup of one tenant's deletes or, without --organization, of all.

    The application's deletes go on, and what they owned stays until the hold is released.

    \b
    Example:
      reconciler hold place --organization $TENANT --name case-1042
    """
    if name and len(name) > _MAX_NAME:
        raise UsageError(f"--name is longer than {_MAX_NAME} characters")

    scope = Scope(organization, actor, kb)
    result = with_host(
        lambda db, host: host.commands.place_hold(db, scope, name, request_id, stop_cleanup), _TIMEOUT_SECONDS
    )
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
    """Release one hold. Give it the options with which it was placed.

    \b
    Example:
      reconciler hold release --organization $TENANT --name case-1042
    """

    async def change(db: Connection, host: Host) -> int:
        if not await host.commands.release_hold(db, Scope(organization, actor, kb), name, request_id):
            raise ReconcilerError("there is no such hold; `reconciler hold list` shows those in force")
        return 0 if as_json else len(await _holds(db, host, organization))

    others = with_host(change, _TIMEOUT_SECONDS)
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

    async def read(db: Connection, host: Host) -> tuple[list[Data], Host]:
        return await _holds(db, host, organization), host

    holds, host = with_host(read, primary=False)
    if as_json:
        print_json({"holds": holds})
    elif not holds:
        print("No holds.")
    else:
        for hold in holds:
            placed = ("Placed", printable(f"{moment(hold['placed_at'])} by {hold['placed_by']}"))
            console().print(table(["", ""], [*host.commands.hold_facts(hold), placed]), "")


async def _holds(db: Connection, host: Host, organization: str | None) -> list[Data]:
    return await operations.holds(db, await host.commands.organization(db, organization))
