"""Makes the changes in lost segments again. Every step can be interrupted and repeated."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from uuid import UUID

from reconciler.journal import tables as sql
from reconciler.journal.comparison import Comparison
from reconciler.journal.entries import Delete, Entry, HoldChange, Undo, entries_of
from reconciler.journal.location import Location
from reconciler.journal.segments import decode
from reconciler.postgres.connection import Connection

_DOCUMENTS_PER_TRANSACTION = 200
_READS_AT_ONCE = 16


@dataclass
class Lost:
    """All but the deletes, which may be too many to keep."""

    deletes: int = 0
    documents: int = 0
    undos: dict[UUID, Undo] = field(default_factory=dict)
    # For each hold: its last release, if any, and then how it was last placed after that, if it was.
    holds: dict[tuple[UUID, UUID | None, str], list[HoldChange]] = field(default_factory=dict)


@dataclass
class Applied:
    documents_deleted: int = 0
    knowledge_bases_deleted: int = 0
    deletes_undone: int = 0
    holds_placed: int = 0
    holds_released: int = 0
    knowledge_bases_kept: set[UUID] = field(default_factory=set)
    documents_kept: set[UUID] = field(default_factory=set)
    # Placing a hold that the backup has changes nothing, so somebody may have come to rely on one of these.
    released_holds: list[dict[str, object]] = field(default_factory=list)
    undos_refused: dict[str, str] = field(default_factory=dict)
    organizations_missing: set[UUID] = field(default_factory=set)


class Replay:
    def __init__(self, location: Location, comparison: Comparison, on_segment: Callable[[], None]) -> None:
        self._location = location
        self._comparison = comparison
        self._on_segment = on_segment
        self._applied = Applied()
        self._waiting: list[Delete] = []

    async def read(self) -> Lost:
        """Reads every lost segment, so that a torn one is found before anything is changed."""
        lost = Lost()
        kb_deletes = set()
        async for entry in self._entries():
            if isinstance(entry, Delete):
                lost.documents += len(entry.documents)
                lost.deletes += entry.event not in kb_deletes
                if entry.knowledge_base:
                    kb_deletes.add(entry.event)
            elif isinstance(entry, Undo):
                lost.undos[entry.event] = entry
            elif isinstance(entry, HoldChange):
                hold = entry.organization, entry.knowledge_base, entry.name
                releases = [each for each in lost.holds.get(hold, ()) if each.kind == "release"]
                lost.holds[hold] = [*releases, entry] if entry.kind == "hold" else [entry]
        return lost

    async def apply(self, db: Connection, lost: Lost) -> Applied:
        """Undos come before deletes, because what was brought back may have been deleted again."""
        applied = self._applied
        for (organization, kb, name), changes in lost.holds.items():
            results = await sql.replay_hold(db, [change.model_dump_json() for change in changes])
            applied.holds_placed += "placed" in results
            applied.holds_released += "released" in results
            if results[-1] == "released":
                applied.released_holds.append({"organization": organization, "knowledge_base": kb, "name": name})
            if "no_organization" in results:
                applied.organizations_missing.add(organization)
        for event, undo in lost.undos.items():
            if (result := await sql.replay_undo(db, undo.model_dump_json())) == "undone":
                applied.deletes_undone += 1
            elif result:
                applied.undos_refused[str(event)] = result
        async for delete in self._deletes(lost):
            await self._delete(db, delete)
        await self._flush(db)
        return applied

    async def _entries(self) -> AsyncIterator[Entry]:
        lost = list(self._comparison.lost)
        for start in range(0, len(lost), _READS_AT_ONCE):
            names = lost[start : start + _READS_AT_ONCE]
            for name, data in zip(names, await asyncio.gather(*map(self._location.read, names)), strict=True):
                for entry in entries_of(decode(name, data, self._comparison.journal)):
                    yield entry
                self._on_segment()

    async def _deletes(self, lost: Lost) -> AsyncIterator[Delete]:
        """Those that were not undone, with the entries of a KB merged."""
        partial: dict[UUID, Delete] = {}
        async for entry in self._entries():
            if isinstance(entry, Delete) and entry.event not in lost.undos:
                merged = partial.setdefault(entry.event, entry)
                merged.documents |= entry.documents
                if not merged.knowledge_base or len(merged.documents) >= merged.knowledge_base.documents:
                    yield partial.pop(entry.event)
        # The rest of their entries never reached the journal.
        for entry in partial.values():
            yield entry

    async def _delete(self, db: Connection, delete: Delete) -> None:
        if delete.knowledge_base:
            # Documents that went before their KB must not pass for others that it holds.
            await self._flush(db)
            documents, kept = await sql.replay_knowledge_base(db, delete.model_dump_json())
            self._applied.knowledge_bases_deleted += documents is not None
            self._applied.documents_deleted += documents or 0
            if kept:
                self._applied.knowledge_bases_kept.add(delete.knowledge_base.id)
        # Even after their KB, since the backup may have some of them in another.
        recorded = list(delete.documents.items())
        for start in range(0, len(recorded), _DOCUMENTS_PER_TRANSACTION):
            some = dict(recorded[start : start + _DOCUMENTS_PER_TRANSACTION])
            self._waiting.append(delete.model_copy(update={"documents": some}))
            if sum(len(each.documents) for each in self._waiting) >= _DOCUMENTS_PER_TRANSACTION:
                await self._flush(db)

    async def _flush(self, db: Connection) -> None:
        if self._waiting:
            deleted, kept = await sql.replay_documents(db, [each.model_dump_json() for each in self._waiting])
            self._applied.documents_deleted += deleted
            self._applied.documents_kept.update(kept)
            self._waiting.clear()
