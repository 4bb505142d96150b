import shutil
import sys
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any
from uuid import UUID

import typer

from reconciler.cli.common import (
    AsJson,
    OnlyOrganization,
    console,
    id_option,
    moment,
    parse_id,
    print_json,
    table,
    with_database,
)
from reconciler.database import operations
from reconciler.database.connection import Connection
from reconciler.errors import ReconcilerError, UsageError
from reconciler.reasons import EventType, Reason, Status

app = typer.Typer(
    no_args_is_help=True,
    help="List events, or show one.\n\n\b\nExample:\n  reconciler events list --status dead_lettered",
)

_PAGE = 50
_IDS_IN_MEMORY = 40_000_000
_TARGETS = {EventType.DOCUMENT: "document", EventType.KNOWLEDGE_BASE: "KB", EventType.VERSION: "version"}
_RECEIPT_WORDS = {
    "documents_deleted": "{n} document{s} deleted",
    "chunks_deleted": "{n} chunk{s} deleted",
    "objects_deleted": "{n} object{s} deleted",
    "objects_missing": "{n} object{s} already gone",
    "objects_shared": "{n} object{s} kept, shared with a live document",
    "objects_version_kept": "{n} object{s} deleted, with old versions kept by setting",
    "objects_abandoned": "{n} object{s} left in place, abandoned by a manager",
    "target_missing": "the target was already gone",
}


@app.command("list")
def list_events(
    organization: OnlyOrganization = None,
    status: Annotated[
        list[Status] | None,
        typer.Option("--status", case_sensitive=False, metavar="NAME", help=f"Any of: {', '.join(Status)}."),
    ] = None,
    reason: Annotated[
        Reason | None, typer.Option(case_sensitive=False, metavar="CODE", help="A code that `status` shows.")
    ] = None,
    event_type: Annotated[
        EventType | None,
        typer.Option("--type", case_sensitive=False, metavar="NAME", help=f"One of: {', '.join(EventType)}."),
    ] = None,
    document: Annotated[UUID | None, id_option("--document", "Events that remove this document.")] = None,
    kb: Annotated[UUID | None, id_option("--knowledge-base", "Events of this KB and its documents.")] = None,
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
    filters: dict[str, Any] = {
        "organization": organization,
        "statuses": status or None,
        "reason": reason,
        "type": event_type,
        "document": document,
        "knowledge_base": kb,
        "after": after,
    }

    if ids:
        _print_ids(limit, filters)
        return

    async def show(connection: Connection) -> None:
        size = limit or _PAGE
        events = [event async for event in operations.events(connection, size + 1, **filters)]
        following = events[size - 1]["id"] if len(events) > size else None
        if as_json:
            print_json({"events": events[:size], "next_after": following})
        else:
            _print_page(events[:size], following)

    with_database(show, primary=False)


def _print_ids(limit: int | None, filters: dict[str, Any]) -> None:
    """Spooled, so that a slow reader keeps no snapshot open in the database, and a failure prints no partial list."""
    with SpooledTemporaryFile(_IDS_IN_MEMORY) as spool:
        with_database(lambda db: operations.write_event_ids(db, spool, limit, **filters), 600, primary=False)
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.flush()


def _print_page(events: list[dict[str, Any]], following: str | None) -> None:
    """One table for each organization, whose id a redrive needs and a row has no room for."""
    output = console()
    for organization in dict.fromkeys(event["organization_id"] for event in events):
        rows = (
            (event["id"], _TARGETS[event["event_type"]], event["status"], event["reason"], moment(event["created_at"]))
            for event in events
            if event["organization_id"] == organization
        )
        page = table(["Event", "Target", "Status", "Reason", "Requested"], rows)
        if output.width < 120:
            page.columns.pop()
        if output.width < 90:
            del page.columns[1]
        page.columns[0].no_wrap = True
        output.print(f"Organization {organization}", page, "", sep="\n")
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

    async def find(connection: Connection) -> dict[str, Any]:
        found = [event async for event in operations.events(connection, 1, history=True, event=event_id)]
        if not found:
            raise ReconcilerError(
                "no such event: the id is wrong, or it is past retention, or not visible to this login"
            )
        return found[0]

    event = with_database(find, primary=False)
    remedy = event["reason"] and event["reason"].remedy
    if as_json:
        print_json(event | {"remedy": remedy})
        return

    rows = [
        ("Event", event["id"]),
        ("Type", event["event_type"]),
        ("Target", f"{_TARGETS[event['event_type']]} {event['target_id'] or '(none)'}"),
        ("Organization", event["organization_id"]),
        *map(_history_row, event["history"]),
    ]
    if not any(entry["action"] == "knowledge.delete" for entry in event["history"]):
        rows.insert(4, ("Requested", f"{moment(event['created_at'])} by the host, with no audit row"))
    receipt = [
        _RECEIPT_WORDS[name].format(n=f"{n:,}", s="" if n == 1 else "s") for name, n in event["receipt"].items() if n
    ]
    rows += [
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


def _history_row(entry: dict[str, Any]) -> tuple[str, str]:
    text = f"{moment(entry['at'])} by user {entry['actor_id'] or '(removed)'}"
    if entry["request_id"]:
        # repr() turns control characters into text.
        text += f", request {entry['request_id']!r}"
    if entry["abandon_unreachable"]:
        text += ", abandoning unreachable objects"
    return "Requested" if entry["action"] == "knowledge.delete" else "Redriven", text
