import json
import sys
from typing import Annotated, Any
from uuid import UUID

import asyncpg
import typer

from reconciler.cli.common import (
    AsJson,
    NodeaseActor,
    OrganizationText,
    RequestId,
    id_option,
    print_json,
    with_database,
)
from reconciler.engine.operations import call
from reconciler.errors import ReconcilerError, UsageError
from reconciler.gateway.errors import refusal
from reconciler.hosts import registry
from reconciler.hosts.nodease.commands import manager_of
from reconciler.hosts.protocol import Scope
from reconciler.postgres.connection import Connection

_TIMEOUT_SECONDS = 3600
_NOT_WITH_A_MODEL = "delete does not apply with a model: delete the rows as the application would"
_OFFBOARDING_REFUSALS = {
    "KL403": "The actor must be a manager of the organization.",
    "KL404": "The actor must be one of its managers. A deactivated organization needs the owner's login and any user.",
    "KL423": "`reconciler hold list` shows the holds on the organization and its knowledge bases.",
}


def delete(
    organization: OrganizationText = None,
    actor: NodeaseActor = None,
    documents: Annotated[list[UUID] | None, id_option("--document", "A document. Repeatable.")] = None,
    kbs: Annotated[list[UUID] | None, id_option("--knowledge-base", "A knowledge base. Repeatable.")] = None,
    everything: Annotated[
        bool, typer.Option("--everything", help="All of the organization's knowledge bases, to off-board it.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm --everything.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would go, and change nothing.")] = False,
    request_id: RequestId = None,
    as_json: AsJson = False,
) -> None:
    """Delete documents or knowledge bases, all or none, and print their events.

    It needs the gateway's login or the owner's. Only the owner's can off-board a deactivated organization.

    \b
    Example:
      reconciler delete --organization $ORG --actor $ME --knowledge-base $KB --dry-run
    """
    # Documents come first, because a deleted knowledge base hides its own.
    targets = {"document": list(dict.fromkeys(documents or ())), "knowledge_base": list(dict.fromkeys(kbs or ()))}

    async def run(db: Connection) -> dict[str, Any]:
        await registry.refuse_others(db, "nodease", _NOT_WITH_A_MODEL)
        manager = manager_of(Scope(organization, actor))
        if everything:
            if documents or kbs:
                raise UsageError("--everything cannot be combined with --document or --knowledge-base")
            if not yes and not dry_run:
                raise UsageError(
                    "this deletes all of the organization's knowledge: add --yes, or --dry-run to count it"
                )
            return await _offboard(db, manager, dry_run, request_id)
        if not documents and not kbs:
            raise UsageError("nothing to delete: pass --document, --knowledge-base or --everything")
        subject = "one of them"
        try:
            if dry_run:
                query = "SELECT knowledge_lifecycle.count_delete($1, $2, $3, $4)"
                return dict(json.loads(await call(db, query, *manager, *targets.values())))
            events = []
            async with db.transaction(isolation="read_committed"):
                for kind, ids in targets.items():
                    for target in ids:
                        subject = f"{kind.replace('_', ' ')} {target}"
                        query = f"SELECT knowledge_lifecycle.delete_{kind}($1, $2, $3, $4)"
                        events.append(await db.fetchval(query, *manager, target, request_id))
            return {"events": events}
        except asyncpg.PostgresError as error:
            if refused := refusal(error):
                raise ReconcilerError(f"{subject} is refused ({refused}), and nothing was deleted") from None
            raise

    result = with_database(run, _TIMEOUT_SECONDS)
    if as_json:
        print_json(result)
    elif dry_run:
        print("Nothing was changed. This would go:")
        for name in ("knowledge_bases", "documents", "chunks", "objects"):
            print(f"  {name.replace('_', ' ').capitalize() + ':':17}{result[name]:,}")
        if result["objects_shared"]:
            print(f"Objects that other documents name too, and that would stay: {result['objects_shared']:,}")
    elif result["events"]:
        print(*result["events"], sep="\n")
    else:
        print("The organization has no knowledge base left to delete.", file=sys.stderr)


async def _offboard(
    db: Connection, manager: tuple[UUID, UUID], dry_run: bool, request_id: str | None
) -> dict[str, Any]:
    try:
        if dry_run:
            return dict(json.loads(await call(db, "SELECT knowledge_lifecycle.count_everything($1, $2)", *manager)))
        query = "SELECT knowledge_lifecycle.delete_everything($1, $2, $3)"
        return {"events": await call(db, query, *manager, request_id)}
    except asyncpg.PostgresError as error:
        if refused := refusal(error):
            why = _OFFBOARDING_REFUSALS.get(refused.sqlstate, "Try again.")
            raise ReconcilerError(f"off-boarding is refused ({refused}), and nothing was deleted. {why}") from None
        raise
