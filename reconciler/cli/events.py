import shutil
import sys
from collections.abc import Awaitable, Callable
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any
from uuid import UUID

import typer

from reconciler.cli.common import (
    NODEASE_PANEL,
    AsJson,
    OrganizationText,
    console,
    id_option,
    parse_id,
    print_json,
    table,
    text_option,
    with_host,
)
from reconciler.durations import parse_duration
from reconciler.engine import operations
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.protocol import Data, Host
from reconciler.postgres.connection import Connection
from reconciler.reasons import EventType, Reason, Status
from reconciler.text import moment

app = typer.Typer(
    no_args_is_help=True,
    help="List events, or show one.\n\n\b\nExample:\n  reconciler events list --status dead_lettered",
)

_PAGE = 50
_IDS_IN_MEMORY = 40_000_000


def _parse_since(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


@app.command("list")
def list_events(
    organization: OrganizationText = None,
    status: Annotated[
        list[Status] | None,
        typer.Option("--status", case_sensitive=False, metavar="NAME", help=f"Any of: {', '.join(Status)}."),
    ] = None,
    reason: Annotated[
        Reason | None, typer.Option(case_sensitive=False, metavar="CODE", help="A code that `status` shows.")
    ] = None,
    event_type: Annotated[
        EventType | None,
        typer.Option(
            "--type",
            case_sensitive=False,
            metavar="NAME",
            help=f"One of: {', '.join(EventType)}.",
            rich_help_panel=NODEASE_PANEL,
        ),
    ] = None,
    document: Annotated[
        UUID | None, id_option("--document", "Events that remove this document.", NODEASE_PANEL)
    ] = None,
    kb: Annotated[
        UUID | None, id_option("--knowledge-base", "Events of this KB and its documents.", NODEASE_PANEL)
    ] = None,
    since: Annotated[
        float | None, typer.Option(parser=_parse_since, metavar="DURATION", help="Requested within, such as 2h.")
    ] = None,
    actor: Annotated[
        str | None, text_option("--actor", "ID", "Deletes by this actor, as `events show` names it.")
    ] = None,
    request_id: Annotated[
        str | None, text_option("--request-id", "TEXT", "Events with this request id in their history.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help=f"Default: {_PAGE}, or all with --ids.")] = None,
    after: Annotated[UUID | None, id_option("--after", "Start after this event: the next page.")] = None,
    ids: Annotated[bool, typer.Option("--ids", help="Print only ids, one a line.")] = False,
    as_json: AsJson = False,
) -> None:
    """List events, newest first.

    \b
    Example:
      reconciler events list --status dead_lettered --reason object_denied --ids
    """
    if ids and as_json:
        raise UsageError("--ids and --json exclude each other")

    async def filters_for(connection: Connection, host: Host) -> Data:
        return host.commands.event_filters(actor, document, kb) | {
            "organization": await host.commands.organization(connection, organization),
            "statuses": status or None,
            "reason": reason,
            "type": event_type,
            "since": since,
            "request_id": request_id,
            "after": after,
        }

    if ids:
        _print_ids(limit, filters_for)
        return

    async def show(connection: Connection, host: Host) -> None:
        size = limit or _PAGE
        filters = await filters_for(connection, host)
        events = [event async for event in operations.events(connection, host.terms.receipt, size + 1, **filters)]
        following = events[size - 1]["id"] if len(events) > size else None
        if as_json:
            print_json({"events": events[:size], "next_after": following})
        else:
            _print_page(host, events[:size], following)

    with_host(show, primary=False)


def _print_ids(limit: int | None, filters_for: Callable[[Connection, Host], Awaitable[dict[str, Any]]]) -> None:
    """Spooled, so that a slow reader keeps no snapshot open in the database, and a failure prints no partial list."""
    with SpooledTemporaryFile(_IDS_IN_MEMORY) as spool:

        async def write(connection: Connection, host: Host) -> None:
            await operations.write_event_ids(connection, spool, limit, **await filters_for(connection, host))

        with_host(write, 600, primary=False)
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.flush()


def _print_page(host: Host, events: list[dict[str, Any]], following: str | None) -> None:
    """One table for each organization, whose id a redrive needs and a row has no room for."""
    output = console()
    for organization in dict.fromkeys(event["organization_id"] for event in events):
        rows = (
            (
                event["id"],
                host.commands.event_target(event),
                event["status"],
                event["reason"],
                moment(event["created_at"]),
            )
            for event in events
            if event["organization_id"] == organization
        )
        page = table(["Event", "Target", "Status", "Reason", "Requested"], rows)
        if output.width < 120:
            page.columns.pop()
        if output.width < 90:
            del page.columns[1]
        page.columns[0].no_wrap = True
        output.print(host.commands.event_heading(organization), page, "", sep="\n")
    if following:
        print(f"For the next page, add: --after {following}")
    elif not events:
        print("No events.")


@app.command()
def show(event_id: Annotated[UUID, typer.Argument(parser=parse_id, metavar="ID")], as_json: AsJson = False) -> None:
    """Show who asked for an event and when, its attempts, and its receipt.

    \b
    Example:
      reconciler events show 0b5c1a52-6f0e-4d3b-9a57-2f1f6c7d8e90
    """

    async def find(connection: Connection, host: Host) -> tuple[Data, Host]:
        found = [
            event async for event in operations.events(connection, host.terms.receipt, 1, history=True, event=event_id)
        ]
        if not found:
            raise ReconcilerError(
                "no such event: the id is wrong, or it is past retention, or not visible to this login"
            )
        return found[0], host

    event, host = with_host(find, primary=False)
    remedy = event["reason"] and event["reason"].remedy
    if as_json:
        print_json(event | {"remedy": remedy})
        return

    words = host.terms.receipt
    receipt = [words[name].format(n=f"{n:,}", s="" if n == 1 else "s") for name, n in event["receipt"].items() if n]
    rows = [
        ("Event", event["id"]),
        ("Type", event["event_type"]),
        *host.commands.event_story(event),
        ("Status", f"{event['status']} since {moment(event['updated_at'])}"),
        ("Attempts", f"{event['attempts']} of {event['max_attempts']}"),
        ("Next try", event["next_retry_at"] and moment(event["next_retry_at"])),
        ("Reason", event["reason"]),
        ("Remedy", remedy),
        ("Receipt" if event["status"] == Status.SUCCEEDED else "So far", "\n".join(receipt) or "nothing removed"),
    ]
    facts = table(["", ""], (row for row in rows if row[1]))
    facts.columns[0].no_wrap = True
    console().print(facts)
