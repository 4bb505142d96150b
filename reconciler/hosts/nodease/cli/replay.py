import sys
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import asyncpg
import typer
from rich.console import Console
from rich.progress import Progress

from reconciler.cli.common import AsJson, print_json, with_database
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts import registry
from reconciler.hosts.nodease.replay import Replay
from reconciler.journal import tables as journal
from reconciler.journal.comparison import compare
from reconciler.journal.faults import NOT_WITH_A_MODEL, Fault, JournalError
from reconciler.journal.location import Location, open_location
from reconciler.journal.owners import journal_owner
from reconciler.journal.writer import may_write, synchronize
from reconciler.postgres.connection import Connection
from reconciler.settings import Settings
from reconciler.text import printable

_TIMEOUT_SECONDS = 600
_UNFINISHED = "What was replayed stands, and cleanup stays stopped: run it again."


def replay(
    apply: Annotated[bool, typer.Option("--apply", help="Make the lost changes again. This cannot be undone.")] = False,
    accept_gaps: Annotated[
        bool, typer.Option("--accept-gaps", help="Apply although segments are missing from the journal.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """After a restore: compare the database with the journal. Exits 1 while it is behind.

    --apply needs the owner's login. Its deletes wait for no grace period and no brake.

    \b
    Example:
      RECONCILER_JOURNAL=/journal reconciler replay --apply
    """

    async def run(db: Connection) -> dict[str, Any]:
        await registry.refuse_others(db, "nodease", NOT_WITH_A_MODEL)
        async with open_location(Settings.load()) as location:
            if not location:
                raise UsageError("RECONCILER_JOURNAL is not set")
            if apply and not await journal.may_replay(db):
                raise ReconcilerError("--apply needs the owner's login. Nothing was done.")
            try:
                return await _replay(db, location, apply, accept_gaps)
            except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
                raise ReconcilerError(f"another transaction holds a lock that this needs. {_UNFINISHED}") from None

    try:
        result = with_database(run, _TIMEOUT_SECONDS, primary=apply)
    except KeyboardInterrupt:
        raise ReconcilerError(f"interrupted. {_UNFINISHED}" if apply else "interrupted") from None
    if as_json:
        print_json(result)
    else:
        print(*_describe(result), sep="\n")
    raise typer.Exit(1 if result["behind"] else 0)


async def _replay(db: Connection, location: Location, apply: bool, accept_gaps: bool) -> dict[str, Any]:
    tables = journal.JournalTables.on(db)
    state = await tables.state()
    found = await compare(tables, location, state, whole=True)
    if apply and found.gaps and not accept_gaps:
        raise ReconcilerError(
            f"segments are missing from the journal ({found.gaps:,}). One may hold an undo or a hold, and a replay"
            " without it would delete what was to be kept. Put them back, or add --accept-gaps. Nothing was done."
        )
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("Replaying" if apply else "Reading", total=len(found.lost) * (1 + apply))
        replay = Replay(location, found, lambda: progress.advance(task))
        lost = await replay.read()
        result: dict[str, Any] = {
            "behind": bool(found.lost),
            "empty": not found.newest,
            "lost": {
                "segments": len(found.lost),
                "deletes": lost.deletes,
                "documents": lost.documents,
                "undos": len(lost.undos),
                "holds": len(lost.holds),
            },
            "missing_segments": found.gaps,
            "applied": None,
        }
        if not apply or not found.newest:
            return result
        if found.lost:
            # Stops every replica, also one without the journal, until the last step.
            await tables.start(state.permit, found.journal)
            await tables.record(state.permit, found.newest, len(found.lost), min(found.lost), None)
            applied = asdict(await replay.apply(db, lost))
            result["applied"] = {name: sorted(v) if isinstance(v, set) else v for name, v in applied.items()}
            await journal.finish_replay(db, state.permit, found.lost)
    state = await tables.state()
    try:
        found = await synchronize(tables, location, state, partial(may_write, journal_owner(db, location), state))
    except JournalError as error:
        if error.fault is not Fault.NOT_OURS:
            raise
        # A replay only reads the journal, so it need not wait for the take-over.
        print(f"warning: cleanup stays stopped. {error}", file=sys.stderr)
        return result | {"behind": False}
    return result | {"behind": bool(found.lost)}


def _describe(result: dict[str, Any]) -> Iterator[str]:
    lost, applied = result["lost"], result["applied"]
    if result["empty"]:
        yield "The journal is empty, and this database has never used one. If it should have, check the mount."
    elif not lost["segments"]:
        yield "The database knows all that is in the journal."
    else:
        yield "The journal holds what the database had lost:" if applied else "The database is behind the journal:"
        yield from _counts(lost)
    if gaps := result["missing_segments"]:
        yield f"Numbers that have no segment: {gaps:,}. If segments were removed, what they held cannot be replayed."
    if applied:
        yield "Replayed:"
        yield from _counts(applied)
        for kb in applied["knowledge_bases_kept"]:
            yield f"Knowledge base {kb} was kept, because its documents, organization or creation time differ."
        for document in applied["documents_kept"]:
            yield f"Document {document} was kept, because this database has it in another organization."
        for hold in applied["released_holds"]:
            scope = "knowledge base {knowledge_base}" if hold["knowledge_base"] else "organization {organization}"
            yield f'The hold "{printable(hold["name"])}" on {scope.format(**hold)} was released again.'
        for event, cause in applied["undos_refused"].items():
            yield f"The delete {event} could not be undone again: {cause}."
        for organization in applied["organizations_missing"]:
            yield f"Organization {organization} is not in this database, so its holds were not placed."
    if result["behind"]:
        yield "Nothing is removed until `reconciler replay --apply` has made these changes again."
    elif applied:
        yield "The deletes are queued."


def _counts(counts: dict[str, Any]) -> Iterator[str]:
    return (f"  {name.replace('_', ' ')}: {n:,}" for name, n in counts.items() if isinstance(n, int))
