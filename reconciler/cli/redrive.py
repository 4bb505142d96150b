import io
import sys
from collections.abc import Awaitable, Callable
from typing import Annotated, NamedTuple
from uuid import UUID

import asyncpg
import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from reconciler.cli.common import (
    AsJson,
    NodeaseActor,
    OrganizationText,
    RequestId,
    has_model,
    manager_of,
    parse_id,
    print_json,
    refuse_with_model,
    tenant_for,
    with_database,
)
from reconciler.database import model_operations, operations
from reconciler.database.connection import Connection
from reconciler.errors import ReconcilerError, UsageError
from reconciler.reasons import Status

_REFUSALS = {
    "KL404": "resource.hidden: no such event in this organization, or the actor has no role in it",
    "55P03": "locked by another transaction: try again",
    "40P01": "locked by another transaction: try again",
}
_MODEL_REFUSALS = _REFUSALS | {"KL404": "resource.hidden: no such event, or it belongs to another tenant"}
_STATES: dict[str | None, str] = {
    Status.PENDING: "it is only waiting for its turn",
    Status.RETRY_SCHEDULED: "it is only waiting, and is tried again by itself; `reconciler events show` says why",
    Status.LEASED: "a daemon is working on it",
    Status.SUCCEEDED: "it has already succeeded",
    Status.CANCELLED: "it was cancelled",
}
_LISTED = 10
_MAX_INPUT_MB = 40


class _Refusal(NamedTuple):
    sqlstate: str
    status: str | None
    cause: str

    def __str__(self) -> str:
        if self.status in _STATES:
            return f"resource.hidden: not a dead letter: {_STATES[self.status]}"
        return self.cause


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
    events = _read_ids() if event == "-" else [_id(event, "--event")]
    redriven = 0
    refused: dict[UUID, _Refusal] = {}

    async def prepare(db: Connection) -> tuple[Callable[[UUID], Awaitable[None]], dict[str, str]]:
        if await has_model(db):
            refuse_with_model({"--actor": actor})
            tenant = await tenant_for(db, organization)
            return lambda each: model_operations.redrive(
                db, tenant, each, request_id, abandon_unreachable
            ), _MODEL_REFUSALS
        manager = manager_of(organization, actor)
        return lambda each: operations.redrive(db, *manager, each, request_id, abandon_unreachable), _REFUSALS

    async def redrive_all(connection: Connection) -> None:
        nonlocal redriven
        redrive_one, causes = await prepare(connection)
        quiet = len(events) < 2 or not sys.stderr.isatty()
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, disable=quiet) as progress:
            for each in progress.track(events, description="Redriving"):
                try:
                    await redrive_one(each)
                    redriven += 1
                except asyncpg.PostgresError as error:
                    if error.sqlstate not in causes:
                        raise
                    refused[each] = _Refusal(error.sqlstate, error.detail, causes[error.sqlstate])

    try:
        with_database(redrive_all)
    except KeyboardInterrupt:
        raise ReconcilerError("interrupted; the one under way may have been redriven too") from None
    finally:
        # What was done before an interruption or a lost connection stands.
        if not isinstance(sys.exception(), UsageError):
            _summarize(len(events), redriven, refused, as_json)
    raise typer.Exit(1 if refused else 0)


def _id(text: str, place: str) -> UUID:
    try:
        return parse_id(text)
    except typer.BadParameter:
        raise UsageError(
            f"{place} is not an event id, so nothing was redriven. `events list --ids` prints ids, one a line in UTF-8."
        ) from None


def _read_ids() -> list[UUID]:
    if sys.stdin.isatty():
        print("Reading event ids, one a line. End with Ctrl-D.", file=sys.stderr)
    limit = _MAX_INPUT_MB * 1_000_000
    data = sys.stdin.buffer.read(limit + 1)
    if len(data) > limit:
        raise UsageError(
            f"stdin is over the limit of {_MAX_INPUT_MB} MB, about a million ids, so nothing was redriven: split it"
        )
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace")
    return list(dict.fromkeys(_id(line, f"line {n} of stdin") for n, line in enumerate(lines, 1) if line.strip()))


def _summarize(total: int, redriven: int, refused: dict[UUID, _Refusal], as_json: bool) -> None:
    if as_json:
        refusals = [{"id": event, "sqlstate": refusal.sqlstate} for event, refusal in refused.items()]
        print_json({"total": total, "redriven": redriven, "refused": refusals})
        return
    for event, refusal in list(refused.items())[:_LISTED]:
        print(f"{event}: {refusal}", file=sys.stderr)
    if len(refused) > _LISTED:
        print(f"and {len(refused) - _LISTED:,} more; --json lists them all", file=sys.stderr)
    print(f"Redrove {redriven:,} of {total:,}" + (f"; {len(refused):,} refused." if refused else "."))
