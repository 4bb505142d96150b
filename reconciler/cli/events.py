import shutil
import sys
from collections.abc import Awaitable, Callable
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any
from uuid import UUID

import typer

from reconciler.cli.common import (
    AsJson,
    OrganizationText,
    console,
    has_model,
    id_in,
    id_option,
    moment,
    organization_for,
    parse_id,
    print_json,
    printable,
    refuse_with_model,
    table,
    text_option,
    with_database,
)
from reconciler.durations import parse_duration
from reconciler.engine import operations
from reconciler.errors import ReconcilerError, UsageError
from reconciler.postgres.connection import Connection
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
_MODEL_RECEIPT_WORDS = _RECEIPT_WORDS | {
    "rows_deleted": "{n} row{s} deleted",
    "rows_linked": "{n} row{s} kept, still linked",
    "rows_mentioned": "{n} row{s} kept, still mentioned",
    "still_owned": "{n} item{s} kept, still owned by a live row",
    "items_skipped": "{n} item{s} skipped, under a rule that has left the model",
    "objects_shared": "{n} object{s} kept, named by a live row or under `keep`",
    "objects_abandoned": "{n} object{s} left in place, abandoned by an operator",
}
_CAUSES = {
    "statement": "a statement deleted or changed the rows",
    "truncate": "the table was truncated",
    "chain": "a rule deleted the rows",
    "last_mention": "remembered rows lost their last mention",
    "sweep": "`sweep --delete` listed them as orphans",
}
_ACTIONS = {"redrive": "Redriven", "hold.place": "Hold placed", "hold.release": "Hold released"}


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
        typer.Option("--type", case_sensitive=False, metavar="NAME", help=f"One of: {', '.join(EventType)}."),
    ] = None,
    document: Annotated[UUID | None, id_option("--document", "Events that remove this document.")] = None,
    kb: Annotated[UUID | None, id_option("--knowledge-base", "Events of this KB and its documents.")] = None,
    since: Annotated[
        float | None, typer.Option(parser=_parse_since, metavar="DURATION", help="Requested within, such as 2h.")
    ] = None,
    actor: Annotated[
        str | None, text_option("--actor", "ID", "Deletes by this user or, with a model, by this database login.")
    ] = None,
    request_id: Annotated[
        str | None, text_option("--request-id", "TEXT", "Deletes or, with a model, redrives with this request id.")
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

    async def filters_for(connection: Connection) -> dict[str, Any]:
        if model := await has_model(connection):
            refuse_with_model({"--document": document, "--knowledge-base": kb})
        return {
            "organization": await organization_for(connection, organization),
            "statuses": status or None,
            "reason": reason,
            "type": event_type,
            "document": document,
            "knowledge_base": kb,
            "since": since,
            "actor": actor if model or actor is None else id_in("--actor", actor),
            "request_id": request_id,
            "after": after,
        }

    if ids:
        _print_ids(limit, filters_for)
        return

    async def show(connection: Connection) -> None:
        size = limit or _PAGE
        filters = await filters_for(connection)
        events = [event async for event in operations.events(connection, size + 1, **filters)]
        following = events[size - 1]["id"] if len(events) > size else None
        if as_json:
            print_json({"events": events[:size], "next_after": following})
        else:
            _print_page(events[:size], following)

    with_database(show, primary=False)


def _print_ids(limit: int | None, filters_for: Callable[[Connection], Awaitable[dict[str, Any]]]) -> None:
    """Spooled, so that a slow reader keeps no snapshot open in the database, and a failure prints no partial list."""
    with SpooledTemporaryFile(_IDS_IN_MEMORY) as spool:

        async def write(connection: Connection) -> None:
            await operations.write_event_ids(connection, spool, limit, **await filters_for(connection))

        with_database(write, 600, primary=False)
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.flush()


def _print_page(events: list[dict[str, Any]], following: str | None) -> None:
    """One table for each organization, whose id a redrive needs and a row has no room for."""
    output = console()
    for organization in dict.fromkeys(event["organization_id"] for event in events):
        rows = (
            (event["id"], _target(event), event["status"], event["reason"], moment(event["created_at"]))
            for event in events
            if event["organization_id"] == organization
        )
        page = table(["Event", "Target", "Status", "Reason", "Requested"], rows)
        if output.width < 120:
            page.columns.pop()
        if output.width < 90:
            del page.columns[1]
        page.columns[0].no_wrap = True
        output.print(_heading(events[0]["event_type"], organization), page, "", sep="\n")
    if following:
        print(f"For the next page, add: --after {following}")
    elif not events:
        print("No events.")


def _target(event: dict[str, Any]) -> str:
    if event["event_type"] != EventType.ROWS:
        return _TARGETS[event["event_type"]]
    return f"{event['rows']:,} row{'' if event['rows'] == 1 else 's'} of {printable(event['table'])}"


def _heading(event_type: str, organization: str | None) -> str:
    if event_type != EventType.ROWS:
        return f"Organization {organization}"
    return f"Tenant {printable(organization)}" if organization else "No tenant"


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

    model = event["event_type"] == EventType.ROWS
    words = _MODEL_RECEIPT_WORDS if model else _RECEIPT_WORDS
    receipt = [words[name].format(n=f"{n:,}", s="" if n == 1 else "s") for name, n in event["receipt"].items() if n]
    rows = [
        ("Event", event["id"]),
        ("Type", event["event_type"]),
        *(_model_story(event) if model else _nodease_story(event)),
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


def _nodease_story(event: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        ("Target", f"{_target(event)} {event['target_id'] or '(none)'}"),
        ("Organization", event["organization_id"]),
    ]
    if not any(entry["action"] == "knowledge.delete" for entry in event["history"]):
        rows.append(("Requested", f"{moment(event['created_at'])} by the host, with no audit row"))
    for entry in event["history"]:
        label = "Requested" if entry["action"] == "knowledge.delete" else "Redriven"
        rows.append((label, _history_text(entry, f"user {entry['actor_id'] or '(removed)'}")))
    return rows


def _model_story(event: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        ("Target", _target(event)),
        ("Tenant", event["organization_id"] or ""),
        ("Cause", _CAUSES[event["cause"]]),
        ("Requested", f"{moment(event['created_at'])} by login {event['actor']}"),
    ]
    for entry in event["history"]:
        text = _history_text(entry, f"login {entry['actor']}") + (f", named {entry['name']!r}" if entry["name"] else "")
        rows.append((_ACTIONS.get(entry["action"], entry["action"].capitalize()), text))
    return [(label, printable(text)) for label, text in rows]


def _history_text(entry: dict[str, Any], actor: str) -> str:
    text = f"{moment(entry['at'])} by {actor}"
    if entry["request_id"]:
        # repr() turns control characters into text.
        text += f", request {entry['request_id']!r}"
    if entry["abandon_unreachable"]:
        text += ", abandoning unreachable objects"
    return text
