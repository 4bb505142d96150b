import json
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import typer
from rich.console import Group, RenderableType

from reconciler.cli.common import AsJson, console, duration, print_json, table, with_host
from reconciler.cli.pause import describe_stops
from reconciler.durations import format_duration
from reconciler.engine import operations
from reconciler.engine.backlog import due_times
from reconciler.hosts.protocol import Data, Host
from reconciler.postgres.connection import Connection, DatabaseError
from reconciler.reasons import EventType, Reason, Status
from reconciler.settings import Settings
from reconciler.telemetry.metrics import Backlog
from reconciler.text import moment, printable

_REFRESH_SECONDS = 2


class _Overview(NamedTuple):
    backlog: Backlog
    event_types: Mapping[EventType, str]
    # What the host adds.
    data: Data
    lines: list[str]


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
        overview = with_host(_read, primary=False)
        if as_json:
            print_json(_as_data(overview))
        else:
            console().print(_as_text(overview))
        return

    # A wrong login ends the command. Once it has worked, an outage is shown and outlasted.
    with_host(_read, primary=False)
    output = console()
    full_screen = output.is_terminal and not as_json
    with suppress(KeyboardInterrupt), output.screen() if full_screen else nullcontext() as screen:
        while True:
            try:
                overview = with_host(_read, primary=False)
                frame: RenderableType = json.dumps(_as_data(overview)) if as_json else _as_text(overview)
            except DatabaseError as error:
                frame = json.dumps({"error": str(error)}) if as_json else f"error: {error}"
            if as_json:
                print(frame, flush=True)
            else:
                (screen.update if screen else output.print)(Group(moment(datetime.now(UTC)), "", frame))
            time.sleep(_REFRESH_SECONDS)


async def _read(connection: Connection, host: Host) -> _Overview:
    backlog = await operations.backlog(connection)
    return _Overview(backlog, host.terms.event_types, *await host.commands.status(connection, Settings.load()))


def _last_success(backlog: Backlog) -> datetime | None:
    return None if backlog.last_success is None else datetime.fromtimestamp(backlog.last_success, UTC)


def _as_data(overview: _Overview) -> dict[str, object]:
    backlog, event_types = overview.backlog, overview.event_types
    last_success = _last_success(backlog)
    return {
        "organizations": backlog.organizations,
        "faults": backlog.faults,
        "events": {kind: {status: backlog.events[status, kind] for status in Status} for kind in event_types},
        **overview.data,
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
    }


def _until(backlog: Backlog, reason: Reason) -> str:
    return " to ".join(dict.fromkeys(map(moment, due_times(backlog, reason)))) or "it is released"


def _as_text(overview: _Overview) -> RenderableType:
    backlog, event_types = overview.backlog, overview.event_types
    counts = ([status, *(backlog.events[status, kind] for kind in event_types)] for status in Status)
    last_success = "none on record"
    if when := _last_success(backlog):
        last_success = f"{moment(when)}, {duration(time.time() - when.timestamp())} ago"
    parts: list[RenderableType] = [
        table(["Status", *event_types.values()], counts),
        f"\nOldest due event: {duration(backlog.oldest_due_seconds) if backlog.oldest_due_seconds else 'none'}",
        f"Last success:     {last_success}",
    ]
    grace, derived = (format_duration(backlog.net[name]) for name in ("grace_seconds", "derived_seconds"))
    parts.append(f"Grace period:     {grace}" + (f", and {derived} for derived data" if derived != grace else ""))
    if backlog.organizations is not None:
        parts.append(f"Organizations:    only the {backlog.organizations} that this login's user manages")
    parts += overview.lines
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
