"""Nodease's part in the commands."""

from collections.abc import Awaitable, Callable
from functools import partial
from uuid import UUID

from reconciler.engine import policy, proofs
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.nodease import operations
from reconciler.hosts.nodease.journaling import journaled
from reconciler.hosts.protocol import Data, Facts, Scope
from reconciler.journal import tables as journal
from reconciler.journal.standing import standing
from reconciler.postgres.connection import Connection
from reconciler.reasons import EventType
from reconciler.settings import Settings
from reconciler.text import history_text, moment, printable, read_id

_TARGETS = {EventType.DOCUMENT: "document", EventType.KNOWLEDGE_BASE: "KB", EventType.VERSION: "version"}


async def organization(db: Connection, text: str | None) -> UUID | None:
    return None if text is None else _id_in("--organization", text)


async def status(db: Connection, settings: Settings) -> tuple[Data, list[str]]:
    if not (found := await standing(db, settings, whole=False)):
        return {}, []
    return {"journal": found.as_data()}, ["", f"Journal: {found.problem or 'the database knows all that is in it.'}"]


def event_filters(actor: str | None, document: UUID | None, knowledge_base: UUID | None) -> Data:
    return {"actor": actor and _id_in("--actor", actor), "document": document, "knowledge_base": knowledge_base}


def event_heading(organization: str | None) -> str:
    return f"Organization {organization}"


def event_target(event: Data) -> str:
    return _TARGETS[event["event_type"]]


def event_story(event: Data) -> Facts:
    rows = [
        ("Target", f"{event_target(event)} {event['target_id'] or '(none)'}"),
        ("Organization", event["organization_id"]),
    ]
    if not any(entry["action"] == "knowledge.delete" for entry in event["history"]):
        rows.append(("Requested", f"{moment(event['created_at'])} by the host, with no audit row"))
    for entry in event["history"]:
        label = "Requested" if entry["action"] == "knowledge.delete" else "Redriven"
        rows.append((label, history_text(entry, f"user {entry['actor_id'] or '(removed)'}")))
    return rows


async def redriver(
    db: Connection, scope: Scope, request_id: str | None, abandon: bool
) -> tuple[Callable[[UUID], Awaitable[None]], str]:
    redrive = partial(operations.redrive, db, *manager_of(scope), request_id=request_id, abandon=abandon)
    return redrive, "no such event in this organization, or the actor has no role in it"


async def place_hold(
    db: Connection, scope: Scope, name: str | None, request_id: str | None, stop_cleanup: bool
) -> Data:
    (held, actor), kb = manager_of(scope), scope.knowledge_base
    async with journaled(db, held):
        changed = await operations.change_hold(db, True, held, actor, kb, request_id, name, stop_cleanup)
    if stop_cleanup:
        await policy.await_standstill(db, held)
    return {"changed": changed, "accepted_deletes": await operations.accepted_deletes(db, held, kb)}


async def release_hold(db: Connection, scope: Scope, name: str | None, request_id: str | None) -> bool:
    held, actor = manager_of(scope)
    async with journaled(db, held):
        return await operations.change_hold(db, False, held, actor, scope.knowledge_base, request_id, name)


def hold_facts(hold: Data) -> Facts:
    return [
        ("Organization", hold["organization_id"]),
        ("Knowledge base", hold["knowledge_base_id"] or "all"),
        ("Name", printable(hold["name"] or "")),
        ("Stops cleanup", "yes" if hold["stops_cleanup"] else "no"),
    ]


async def approve_truncate(db: Connection, organization: UUID | str | None, table: str) -> Data:
    raise UsageError("--table applies only with a model. Nothing changed.")


async def change_policy(db: Connection, changes: dict[str, float | None], end_journal: bool) -> None:
    if "derived_seconds" in changes:
        raise UsageError("--derived applies only with a model. Nodease hides a deleted document's chunks at once.")
    if end_journal:
        await journal.stop(db)
    if changes:
        await policy.set_policy(db, changes)


async def read_policy(db: Connection) -> tuple[Data, list[str]]:
    found = await policy.policy(db)
    if not (await journal.JournalTables.on(db).state()).journal:
        return found, []
    return found | {"journal": True}, ["Journal:      in use, so a replica without it gets no work"]


async def prove(db: Connection, kind: str, subject: str, table: str | None) -> Data:
    if table:
        raise UsageError("--table applies only with a model. For Nodease, pass --document or --knowledge-base.")
    return await proofs.read(db, kind, "prove($1, $2)", kind, _id_in("--organization", subject))


async def check_grant(db: Connection, job: str, as_user: UUID | None) -> None:
    if (job == "operator") != (as_user is not None):
        raise UsageError("an operator needs --as-user, and no other job takes it")
    active = "SELECT true FROM public.users WHERE id = $1 AND deactivated_at IS NULL"
    if as_user and not await db.fetchval(active, as_user):
        raise ReconcilerError("--as-user names no active user of the host's")


def manager_of(scope: Scope) -> tuple[UUID, UUID]:
    """The organization, and the user who acts for it."""
    if scope.organization is None or scope.actor is None:
        raise UsageError(f"Missing option '{'--actor' if scope.organization else '--organization'}'.")
    return _id_in("--organization", scope.organization), scope.actor


def _id_in(option: str, text: str) -> UUID:
    if (id := read_id(text)) is None:
        raise UsageError(f"Invalid value for '{option}': not a UUID")
    return id
