"""A model's part in the commands."""

from collections.abc import Awaitable, Callable
from functools import partial
from uuid import UUID

from reconciler.durations import format_duration
from reconciler.engine import policy, proofs
from reconciler.errors import UsageError
from reconciler.hosts.model import gaps, operations, vectors_proof
from reconciler.hosts.protocol import Data, Facts, Scope
from reconciler.journal.faults import NOT_WITH_A_MODEL
from reconciler.postgres.connection import Connection
from reconciler.settings import Settings
from reconciler.text import history_text, moment, printable

_CAUSES = {
    "statement": "a statement deleted or changed the rows",
    "truncate": "the table was truncated",
    "chain": "a rule deleted the rows",
    "recheck": "what had kept something seems to be gone",
    "last_mention": "remembered rows lost their last mention",
    "sweep": "`sweep --delete` listed them as orphans",
}
_ACTIONS = {"redrive": "Redriven", "hold.place": "Hold placed", "hold.release": "Hold released"}


async def organization(db: Connection, text: str | None) -> str | None:
    return None if text is None else str(await db.fetchval("SELECT knowledge_lifecycle.tenant_of($1)", text))


async def status(db: Connection, settings: Settings) -> tuple[Data, list[str]]:
    found, without_derived = await operations.status(db), await operations.count_without_derived(db)
    lines = [f"Remembered rows:  {found.remembered_rows:,} (kept only by a mention)"]
    if graces := [f"{format_duration(grace)} for {printable(name)}" for name, grace in found.table_graces.items()]:
        lines.insert(0, f"Tables' own:      at least {', '.join(graces)}, for derived data too")
    if found.untaken_rows:
        lines.append(f"Rows that were captured, and are still to be taken in: {found.untaken_rows:,}.")
    if without_derived:
        lines.append(f"Rows that came back without their derived data: {without_derived:,}. It must be computed again.")
    if found.rules_in_review:
        lines += ["", f"Rules that need a review: {', '.join(found.rules_in_review)}. See `reconciler doctor`."]
    return {
        "remembered_rows": found.remembered_rows,
        "untaken_rows": found.untaken_rows,
        "table_grace_seconds": found.table_graces,
        "rows_without_derived_data": without_derived,
        "rules_in_review": found.rules_in_review,
    }, lines


def event_filters(actor: str | None, document: UUID | None, knowledge_base: UUID | None) -> Data:
    _refuse({"--document": document, "--knowledge-base": knowledge_base})
    return {"actor": actor}


def event_heading(organization: str | None) -> str:
    return f"Tenant {printable(organization)}" if organization else "No tenant"


def event_target(event: Data) -> str:
    return f"{event['rows']:,} row{'' if event['rows'] == 1 else 's'} of {printable(event['table'])}"


def event_story(event: Data) -> Facts:
    rows = [
        ("Target", event_target(event)),
        ("Tenant", event["organization_id"] or ""),
        ("Cause", _CAUSES[event["cause"]]),
        ("Requested", f"{moment(event['created_at'])} by login {event['actor']}"),
    ]
    for entry in event["history"]:
        text = history_text(entry, f"login {entry['actor']}") + (f", named {entry['name']!r}" if entry["name"] else "")
        rows.append((_ACTIONS.get(entry["action"], entry["action"].capitalize()), text))
    return [(label, printable(text)) for label, text in rows]


async def redriver(
    db: Connection, scope: Scope, request_id: str | None, abandon: bool
) -> tuple[Callable[[UUID], Awaitable[None]], str]:
    redrive = partial(operations.redrive, db, await _tenant(db, scope), request_id=request_id, abandon=abandon)
    return redrive, "no such event, or it belongs to another tenant"


async def place_hold(
    db: Connection, scope: Scope, name: str | None, request_id: str | None, stop_cleanup: bool
) -> Data:
    tenant = await _tenant(db, scope)
    if not stop_cleanup:
        raise UsageError("--no-stop-cleanup does not apply with a model, where that is all a hold does.")
    changed = await operations.place_hold(db, tenant, name, request_id)
    await policy.await_standstill(db, tenant)
    return {"changed": changed, "uncovered_tables": await operations.tables_without_tenant(db) if tenant else []}


async def release_hold(db: Connection, scope: Scope, name: str | None, request_id: str | None) -> bool:
    return await operations.release_hold(db, await _tenant(db, scope), name, request_id)


def hold_facts(hold: Data) -> Facts:
    return [("Tenant", printable(hold["organization_id"] or "(all)")), ("Name", printable(hold["name"] or ""))]


async def approve_truncate(db: Connection, organization: UUID | str | None, table: str) -> Data:
    return await operations.approve_truncate(db, organization, table)


async def change_policy(db: Connection, changes: dict[str, float | None], end_journal: bool) -> None:
    if end_journal:
        raise UsageError(NOT_WITH_A_MODEL)
    if "derived_seconds" in changes:
        wanted: Data = await policy.policy(db) | changes
        if wanted["derived_seconds"] > wanted["grace_seconds"]:
            raise UsageError(
                f"--derived cannot be longer than the grace period, which is {format_duration(wanted['grace_seconds'])}"
                ". Pass --grace too. Nothing changed."
            )
    await policy.set_policy(db, changes)


async def read_policy(db: Connection) -> tuple[Data, list[str]]:
    found = await policy.policy(db)
    wait = format_duration(found["derived_seconds"]) if found["derived_seconds"] else "goes at once"
    return found, [f"Derived data: {wait}"]


async def prove(db: Connection, kind: str, subject: str, table: str | None) -> Data:
    if kind == "row":
        proof = await proofs.read(db, kind, "prove_row($1, $2)", table, subject)
    else:
        _refuse({f"--{kind.replace('_', '-')}": None if kind == "organization" else subject})
        proof = await proofs.read(db, kind, "prove_tenant($1)", subject)
    return await vectors_proof.qualify(db, await gaps.qualify(db, kind, proof))


async def check_grant(db: Connection, job: str, as_user: UUID | None) -> None:
    _refuse({"--as-user": as_user})
    if job == "gateway":
        raise UsageError("the gateway job does not apply with a model: the application's login needs no grant")


async def _tenant(db: Connection, scope: Scope) -> str | None:
    _refuse({"--actor": scope.actor, "--knowledge-base": scope.knowledge_base})
    return await organization(db, scope.organization)


def _refuse(options: dict[str, object]) -> None:
    for name, value in options.items():
        if value is not None:
            why = "the actor is the database login" if name == "--actor" else "it belongs to Nodease"
            raise UsageError(f"{name} does not apply with a model, since {why}. Nothing was done.")
