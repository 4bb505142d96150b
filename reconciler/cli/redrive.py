from functools import partial
from typing import Annotated

import typer

from reconciler.cli.common import (
    AsJson,
    NodeaseActor,
    OrganizationText,
    RequestId,
    has_model,
    manager_of,
    refuse_with_model,
    tenant_for,
)
from reconciler.cli.each_event import Action, Verb, act_on_each, read_ids
from reconciler.engine import operations
from reconciler.hosts.model import operations as model_operations
from reconciler.postgres.connection import Connection
from reconciler.reasons import Status

_REDRIVE = Verb("Redriving", "Redrove", "redriven")
_STATES: dict[str | None, str] = {
    Status.PENDING: "it is only waiting for its turn",
    Status.RETRY_SCHEDULED: "it is only waiting, and is tried again by itself; `reconciler events show` says why",
    Status.LEASED: "a daemon is working on it",
    Status.SUCCEEDED: "it has already succeeded",
    Status.CANCELLED: "it was cancelled",
}


def redrive(
    event: Annotated[
        str, typer.Option(metavar="ID", help="The dead letter, or - for one id a line on stdin, up to 40 MB.")
    ],
    organization: OrganizationText = None,
    actor: NodeaseActor = None,
    abandon_unreachable: Annotated[
        bool,
        typer.Option("--abandon-unreachable", help="Finish without objects that must not be touched. They stay."),
    ] = False,
    request_id: RequestId = None,
    as_json: AsJson = False,
) -> None:
    """Put dead letters back in the queue, each one audited.

    Nodease needs --organization and --actor. With a model, --event is enough.

    \b
    Example:
      reconciler events list --organization $ORG --status dead_lettered --ids |
        reconciler redrive --organization $ORG --actor $ME --event -
    """

    async def prepare(db: Connection) -> Action:
        if await has_model(db):
            refuse_with_model({"--actor": actor})
            act = partial(model_operations.redrive, db, await tenant_for(db, organization))
            unknown = "no such event, or it belongs to another tenant"
        else:
            act = partial(operations.redrive, db, *manager_of(organization, actor))
            unknown = "no such event in this organization, or the actor has no role in it"
        causes = {status: f"not a dead letter: {text}" for status, text in _STATES.items()} | {None: unknown}
        return Action(
            lambda each: act(each, request_id, abandon_unreachable),
            {("KL404", status): f"resource.hidden: {cause}" for status, cause in causes.items()},
        )

    act_on_each(read_ids([event], _REDRIVE), prepare, _REDRIVE, as_json)
