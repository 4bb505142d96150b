"""The lines of a segment, as a replay reads them."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from reconciler.journal.faults import Fault, JournalError
from reconciler.journal.segments import Segment, path_of

# Only PostgreSQL reads these, which keeps every value that it can write.
Timestamp = str


class Start(BaseModel):
    kind: Literal["start"]


class _Change(BaseModel):
    organization: UUID
    actor: UUID | None
    at: Timestamp


class KnowledgeBase(BaseModel):
    id: UUID
    created_at: Timestamp
    # In all the entries of its delete together.
    documents: int


class Delete(_Change):
    kind: Literal["delete"]
    event: UUID
    # Each one's id and created_at.
    documents: dict[UUID, Timestamp]
    knowledge_base: KnowledgeBase | None = None


class Undo(_Change):
    kind: Literal["undo"]
    event: UUID


class HoldChange(_Change):
    kind: Literal["hold", "release"]
    knowledge_base: UUID | None
    name: str
    stop_cleanup: bool = False


Entry = Start | Delete | Undo | HoldChange
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="kind")])


def entries_of(segment: Segment) -> list[Entry]:
    try:
        return [_ENTRY.validate_json(line) for line in segment.lines.split("\n")]
    except ValidationError:
        raise JournalError(
            Fault.DAMAGED, f"{path_of(segment.name)} has a line that this release cannot read."
        ) from None
