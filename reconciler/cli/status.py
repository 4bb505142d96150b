import json
import time
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import typer
from rich.console import Group, RenderableType

from reconciler.cli.common import (
    AsJson,
    console,
    duration,
    has_model,
    moment,
    print_json,
    printable,
    table,
    with_database,
)
from reconciler.cli.pause import describe_stops
from reconciler.durations import format_duration
from reconciler.engine import operations
from reconciler.engine.backlog import due_times
from reconciler.hosts.model import operations as model_operations
from reconciler.hosts.model.operations import ModelStatus
from reconciler.journal.standing import Standing, standing
from reconciler.postgres.connection import Connection, DatabaseError
from reconciler.reasons import EventType, Reason, Status
from reconciler.schema.hosts import MODEL, NODEASE
from reconciler.settings import Settings
from reconciler.telemetry.metrics import Backlog

_REFRESH_SECONDS = 2
_HEADERS = {
    EventType.DOCUMENT: "Documents",
    EventType.KNOWLEDGE_BASE: "Knowledge bases",
    EventType.VERSION: "Old versions",
    EventType.ROWS: "Events",
}


class _Overview(NamedTuple):
    backlog: Backlog
    event_types: tuple[EventType, ...]
    # Only with a model.
    model: ModelStatus | None = None
    without_derived: int | None = None
    journal: Standing | None = None


def status(
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh every two seconds, until Ctrl-C.")] = False,
) -> None:
    """Show what is waiting or dead, why, and what to do.

    \b
    Example:
      reconciler status --watch
    """

    if not watch:
        overview = with_database(_read, primary=False)
        if as_json:
            print_json(_as_data(overview))
        else:
            console().print(_as_text(overview))
        return

    # A wrong login ends the command. Once it has worked, an outage is shown and outlasted.
    with_database(_read, primary=False)
    output = console()
    full_screen = output.is_terminal and not as_json
    with suppress(KeyboardInterrupt), output.screen() if full_screen else nullcontext() as screen:
        while True:
            try:
                overview = with_database(_read, primary=False)
                frame: RenderableType = json.dumps(_as_data(overview)) if as_json else _as_text(overview)
            except DatabaseError as error:
                frame = json.dumps({"error": str(error)}) if as_json else f"error: {error}"
            if as_json:
                print(frame, flush=True)
            else:
                (screen.update if screen else output.print)(Group(moment(datetime.now(UTC)), "", frame))
            time.sleep(_REFRESH_SECONDS)


async def _read(connection: Connection) -> _Overview:
    backlog = await operations.backlog(connection)
    if await has_model(connection):
        model, without_derived = (
            await model_operations.status(connection),
            await model_operations.count_without_derived(connection),
        )
        return _Overview(backlog, MODEL.event_types, model, without_derived)
    return _Overview(backlog, NODEASE.event_types, journal=await standing(connection, Settings.load(), whole=False))


def _last_success(backlog: Backlog) -> datetime | None:
    return None if backlog.last_success is None else datetime.fromtimestamp(backlog.last_success, UTC)


def _as_data(overview: _Overview) -> dict[str, object]:
    backlog, event_types, model, without_derived, journal = overview
    last_success = _last_success(backlog)
    return {
        "organizations": backlog.organizations,
        "faults": backlog.faults,
        "events": {kind: {status: backlog.events[status, kind] for status in Status} for kind in event_types},
        **(
            {
                "remembered_rows": model.remembered_rows,
                "rows_without_derived_data": without_derived,
                "rules_in_review": model.rules_in_review,
            }
            if model
            else {}
        ),
        "oldest_due_age_seconds": backlog.oldest_due_seconds,
        "last_success_at": last_success and last_success.isoformat(),
        "waiting": [
            {"reason": reason, "events": n, "remedy": reason.remedy}
            | dict(zip(("first_due_at", "last_due_at"), due_times(backlog, reason) or (None, None), strict=True))
            for reason, n in sorted(backlog.waiting.items())
        ],
        "dead": [
            {"reason": reason, "events": n, "remedy": reason.remedy} for reason, n in sorted(backlog.dead.items())
        ],
        **backlog.net,
        **({"journal": journal.as_data()} if journal else {}),
    }


def _until(backlog: Backlog, reason: Reason) -> str:
    return " to ".join(dict.fromkeys(map(moment, due_times(backlog, reason)))) or "it is released"


def _as_text(overview: _Overview) -> RenderableType:
    backlog, event_types, model, without_derived, journal = overview
    counts = ([status, *(backlog.events[status, kind] for kind in event_types)] for status in Status)
    last_success = "none on record"
    if when := _last_success(backlog):
        last_success = f"{moment(when)}, {duration(time.time() - when.timestamp())} ago"
    parts: list[RenderableType] = [
        table(["Status", *(_HEADERS[kind] for kind in event_types)], counts),
        f"\nOldest due event: {duration(backlog.oldest_due_seconds) if backlog.oldest_due_seconds else 'none'}",
        f"Last success:     {last_success}",
    ]
    grace, derived = (format_duration(backlog.net[name]) for name in ("grace_seconds", "derived_seconds"))
    parts.append(
        f"Grace period:     {grace}" + (f", and {derived} for derived data" if model and derived != grace else "")
    )
    if model:
        parts.append(f"Remembered rows:  {model.remembered_rows:,} (kept only by a mention)")
    if without_derived:
        parts.append(f"Rows that came back without their derived data: {without_derived:,}. It must be computed again.")
    if model and model.rules_in_review:
        parts += ["", f"Rules that need a review: {', '.join(model.rules_in_review)}. See `reconciler doctor`."]
    if backlog.organizations is not None:
        parts.append(f"Organizations:    only the {backlog.organizations} that this login's user manages")
    if journal:
        parts += ["", f"Journal: {journal.problem or 'the database knows all that is in it.'}"]
    if backlog.faults:
        parts += ["", "Cleanup is stopped until this is repaired:", *map(printable, backlog.faults)]
    if stops := list(describe_stops(backlog.net)):
        parts += ["", *stops]
    if backlog.waiting:
        waiting = ((reason, n, _until(backlog, reason), reason.remedy) for reason, n in backlog.waiting.most_common())
        parts += ["", table(["Waiting", "Events", "Until", "Remedy"], waiting, prose=["Until", "Remedy"])]
    if backlog.dead:
        dead = ((reason, count, reason.remedy) for reason, count in backlog.dead.most_common())
        parts += ["", table(["Dead", "Events", "Remedy"], dead, prose=["Remedy"])]
    return Group(*parts)
