"""What a draft consists of. It names tables, columns and JSON keys, and never a sampled value."""

from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.hosts.model.objects import StoreName


class FilesGuess(NamedTuple):
    table: str
    # One of `at` and `under` is set.
    at: str | None
    under: str | None
    store: StoreName | None
    sampled: int
    found: int
    # Many rows name one object.
    shared: bool
    optional: bool
    # The table that owns what this rule names, which the rule then only keeps.
    borrows_from: str | None
    # Why it is only a suggestion.
    doubt: str | None


class RowsGuess(NamedTuple):
    table: str
    target: str
    where: dict[str, str]
    sampled: int
    found: int


class VectorsGuess(NamedTuple):
    table: str
    store: str
    collection: str
    drop: bool
    where: dict[str, str]
    id: str | None
    # Of the values in the store that were tried, and how many of those a row has.
    sampled: int
    found: int
    optional: bool
    # Why it is only a suggestion.
    doubt: str | None


@dataclass
class Draft:
    files: list[FilesGuess] = field(default_factory=list)
    rows: list[RowsGuess] = field(default_factory=list)
    vectors: list[VectorsGuess] = field(default_factory=list)
    # Those whose rows no foreign key deletes.
    vector_tables: list[str] = field(default_factory=list)
    # A likely `deleted_when` for each table that seems to mark its rows as deleted.
    soft_deletes: dict[str, dict[str, object]] = field(default_factory=dict)
    # Sentences about what the stores hold that no rule explains.
    seen: list[str] = field(default_factory=list)
    # What was not examined, with the cause.
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def of_stores(self) -> list[FilesGuess | VectorsGuess]:
        return [*self.files, *self.vectors]
