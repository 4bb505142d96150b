from contextlib import suppress
from functools import partial
from typing import Annotated

import asyncpg
import typer

from reconciler.cli.common import AsJson, NodeaseActor, OrganizationText, RequestId
from reconciler.cli.each_event import Action, Verb, act_on_each, read_ids
from reconciler.hosts import registry
from reconciler.hosts.nodease import operations
from reconciler.hosts.nodease.commands import manager_of
from reconciler.hosts.nodease.journaling import journaled
from reconciler.hosts.protocol import Scope
from reconciler.journal.owners import open_places
from reconciler.postgres.connection import Connection
from reconciler.settings import Settings
from reconciler.stores.calls import Outage

_UNDO = Verb("Undoing", "Undid", "undone")
_NOT_WITH_A_MODEL = (
    "undo does not apply with a model. Restore the rows before their cleanup starts, and they keep what they own; "
    "`reconciler pause` gives you the time."
)
_REFUSALS: dict[tuple[str, str | None], str] = {
    ("KL404", None): "resource.hidden: no such delete in this organization, or the actor has no role in it",
    ("KL409", None): "its rows have been changed or removed since, so they cannot be put back as they were",
    ("KL409", "cleanup_started"): "too late: its cleanup has started",
    ("KL409", "behind_journal"): "the database is behind the journal: run `reconciler replay` first",
    ("KL409", "store_not_ours"): (
        "a store belongs to another database, which may have removed its files: after a restore, run "
        "`reconciler adopt-volume --take-over` first"
    ),
    ("KL409", "files_not_seen"): "its files were not all found after a store had changed hands",
    ("KL409", "stores_not_checked"): (
        "the database has been restarted or restored, and no replica has read the stores' markers since: start one, "
        "or run `reconciler adopt-volume`"
    ),
    ("KL409", "already_undone"): "it was already undone",
    ("KL409", "knowledge_base_deleted"): "its knowledge base has been deleted since: undo that delete first",
    ("KL409", "accepted_before_upgrade"): (
        "it was accepted before the upgrade that brought undo, so what it changed was not recorded"
    ),
}


def undo(
    event: Annotated[
        list[str], typer.Option(metavar="ID", help="A delete's event, or - for one id a line on stdin. Repeatable.")
    ],
    organization: OrganizationText = None,
    actor: NodeaseActor = None,
    request_id: RequestId = None,
    as_json: AsJson = False,
) -> None:
    """Take back deletes whose cleanup has not started, each one audited.

    \b
    Example:
      reconciler events list --organization $ORG --request-id $MISTAKE --ids |
        reconciler undo --organization $ORG --actor $ME --event -
    """
    events = read_ids(event, _UNDO)

    async def prepare(db: Connection) -> Action:
        await registry.refuse_others(db, "nodease", _NOT_WITH_A_MODEL)
        manager = manager_of(Scope(organization, actor))
        await _read_markers(db)
        # A document can only come back after its knowledge base.
        first = await operations.knowledge_base_deletes(db, manager[0])
        events.sort(key=lambda each: each not in first)
        return Action(
            partial(operations.undo, db, *manager, request_id=request_id), _REFUSALS, journaled(db, manager[0])
        )

    act_on_each(events, prepare, _UNDO, as_json)


async def _read_markers(db: Connection) -> None:
    """So that the database knows whose its stores are, even while no replica runs."""
    async with open_places(db, Settings.load()) as places:
        for owner in places.owners.values():
            with suppress(Outage, asyncpg.InsufficientPrivilegeError):
                await owner.note()
