from typing import Annotated

import typer

from reconciler.cli.common import AsJson, NodeaseActor, OrganizationText, RequestId
from reconciler.cli.each_event import Action, Verb, act_on_each, read_ids
from reconciler.hosts import registry
from reconciler.hosts.protocol import Scope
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

    \b
    Example:
      reconciler events list --status dead_lettered --ids | reconciler redrive --event -
    """

    async def prepare(db: Connection) -> Action:
        host = await registry.require(db)
        act, unknown = await host.commands.redriver(db, Scope(organization, actor), request_id, abandon_unreachable)
        causes = {status: f"not a dead letter: {text}" for status, text in _STATES.items()} | {None: unknown}
        return Action(
            act,
            {("KL404", status): f"resource.hidden: {cause}" for status, cause in causes.items()},
        )

    act_on_each(read_ids([event], _REDRIVE), prepare, _REDRIVE, as_json)
