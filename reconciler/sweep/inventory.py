"""What the stores hold and which of it is named, in a temporary SQLite file, so that memory stays bounded."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple
from unicodedata import normalize

from reconciler.errors import ReconcilerError

# Names are bytes, because those on a volume need not be UTF-8.
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA temp_store = FILE;
PRAGMA cache_size = -16000;
CREATE TABLE objects (store, name, path, modified, age, size, named, PRIMARY KEY (store, name, path)) WITHOUT ROWID;
CREATE TABLE links (store, path);
-- The names that lead to no object, with their endings.
CREATE TABLE lost (store, ending, whole, PRIMARY KEY (store, ending, whole)) WITHOUT ROWID;
CREATE TABLE absent (rule, store, path, without_folder);
CREATE TABLE ownerless (rule, rendered, row, key, tenant, objects, modified, age);
CREATE TABLE mentioned (rule, key, PRIMARY KEY (rule, key)) WITHOUT ROWID;
CREATE VIEW unmentioned AS SELECT * FROM ownerless o
    WHERE NOT EXISTS (SELECT 1 FROM mentioned m WHERE m.rule = o.rule AND m.key = o.key);
CREATE TABLE listed (identity PRIMARY KEY, rows) WITHOUT ROWID;
"""
_ENDINGS = 16


class Stored(NamedTuple):
    """An object. `path` is below the root, or is the whole key. `age` is in seconds, by the store's own clock."""

    path: str
    modified: float
    age: float
    size: int


class Inventory:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def add(self, store: str, objects: Iterable[Stored], *, named: bool = False) -> None:
        self.db.executemany(
            "INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?)",
            ((store, _name(each.path), _bytes(each.path), *each[1:], named) for each in objects),
        )

    def add_links(self, store: str, paths: Iterable[str]) -> None:
        self.db.executemany("INSERT INTO links VALUES (?, ?)", ((store, _bytes(path)) for path in paths))

    def links(self, store: str) -> Iterator[str]:
        return (_text(path) for (path,) in self.db.execute("SELECT path FROM links WHERE store = ?", [store]))

    def mark(self, store: str, paths: Collection[str]) -> bool:
        """Notes that these are named. Returns whether any of them is there."""
        query = "UPDATE objects SET named = true WHERE store = ? AND name = ?"
        return bool(paths) and self.db.executemany(query, ((store, _name(path)) for path in paths)).rowcount > 0

    def mark_lost(self, store: str, paths: Iterable[str]) -> None:
        """For a locator that leads nowhere. Its object may lie in another letter case, or at another depth."""
        self.db.executemany(
            "INSERT OR IGNORE INTO lost VALUES (?, ?, ?)",
            ((store, ending, place == 0) for path in paths for place, ending in enumerate(_endings(path))),
        )

    def find(self, store: str, paths: Iterable[str]) -> Iterator[Stored]:
        query = "SELECT path, modified, age, size FROM objects WHERE store = ? AND name = ?"
        for wanted in paths:
            for path, *facts in self.db.execute(query, (store, _name(wanted))):
                yield Stored(_text(path), *facts)

    def unnamed(self, store: str) -> Iterator[Stored]:
        any_lost = self.db.execute("SELECT 1 FROM lost WHERE store = ?", [store]).fetchone()
        query = "SELECT path, modified, age, size FROM objects WHERE store = ? AND NOT named ORDER BY name, path"
        for path, *facts in self.db.execute(query, [store]):
            if not (any_lost and self._may_be_lost(store, _text(path))):
                yield Stored(_text(path), *facts)

    def _may_be_lost(self, store: str, path: str) -> bool:
        """Whether a lost name ends in this path, or this path in a lost name. A root at the wrong depth does that."""
        query = "SELECT 1 FROM lost WHERE store = ? AND ending = ? AND (whole OR ?)"
        return any(
            self.db.execute(query, (store, ending, place == 0)).fetchone()
            for place, ending in enumerate(_endings(path))
        )


@contextmanager
def open_inventory() -> Iterator[Inventory]:
    """SQLite unlinks the file as soon as it has opened it, so no name outlives the process."""
    try:
        with closing(sqlite3.connect("")) as db:
            db.executescript(_SCHEMA)
            yield Inventory(db)
    except sqlite3.OperationalError as error:
        raise ReconcilerError(
            f"cannot use a temporary file ({error.sqlite_errorname}): set TMPDIR to a writable folder with free space"
        ) from None


def packed(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _endings(path: str) -> list[bytes]:
    """The whole path comes first."""
    parts = _bytes(normalize("NFC", path).casefold()).rsplit(b"/", _ENDINGS)
    return [b"/".join(parts[start:]) for start in range(len(parts))]


def _name(path: str) -> bytes:
    return _bytes(normalize("NFC", path))


def _bytes(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def _text(path: bytes) -> str:
    return path.decode(errors="surrogateescape")
