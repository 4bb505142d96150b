"""The SQL files, and what `migrate` installs for one host."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from reconciler.postgres.connection import Connection
from reconciler.reasons import EventType
from reconciler.schema.ddl import Say
from reconciler.schema.definitions import Index, Trigger

_PACKAGE = Path(__file__).parents[1]
# A wheel has the SQL inside the package, and a checkout has it beside the package.
SQL = _PACKAGE / "sql" if (_PACKAGE / "sql/migrations").is_dir() else _PACKAGE.parent / "sql"


@dataclass(frozen=True)
class HostSchema:
    folder: str
    events_table: str
    # The SQL type of its organization_id.
    organization_type: str
    event_types: tuple[EventType, ...]

    def read(self, pattern: str) -> list[str]:
        """The host's files that match, and then the engine's, with the engine's placeholders filled in.

        A view could stand for the table of events too, but it would make the host's own ALTER COLUMN fail.
        """
        types = ", ".join(f"'{event_type}'" for event_type in self.event_types)
        return [
            path.read_text()
            .replace("@events@", self.events_table)
            .replace("@organization_id@", self.organization_type)
            .replace("@event_types@", types)
            .replace("@tables@", ",".join(self.tables()))
            for folder in (self.folder, "engine")
            for path in sorted((SQL / folder).glob(pattern))
        ]

    def indexes(self) -> list[Index]:
        files = map(tomllib.loads, self.read("indexes.toml"))
        return [Index(name, **fields) for file in files for name, fields in file.items()]

    def triggers(self) -> list[Trigger]:
        files = map(tomllib.loads, self.read("triggers.toml"))
        return [Trigger(name, **fields) for file in files for name, fields in file.items()]

    def tables(self) -> list[str]:
        """Those that must exist in `public` before anything is installed."""
        return [name for path in (SQL / self.folder).glob("tables.txt") for name in path.read_text().split()]

    def migrations(self, version: int) -> list[str]:
        """The one that all hosts share, and then the host's own if it has one."""
        folders = (SQL / "migrations", SQL / "migrations" / self.folder)
        return [path.read_text() for folder in folders for path in folder.glob(f"{version:04}_*.sql")]

    async def install(self, connection: Connection) -> None:
        """Adds what no file holds, in the transaction that installs the functions."""

    async def finish(self, connection: Connection, say: Say) -> None:
        """Does what is left once the triggers and indexes are in place."""
