"""What the stores hold and which of it is named, in a temporary SQLite file, so that memory stays bounded."""

import json
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from unicodedata import normalize

from reconciler.errors import ReconcilerError
from reconciler.stores.prefixes import ANY_NAME, covers_of
from reconciler.stores.store import Listed

# How many rows a sweep handles at a time.
BATCH = 2000
# Told the name of a step, and how many more things it has dealt with.
Advance = Callable[[str, int], None]

# Names are bytes, because those on a volume need not be UTF-8.
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA temp_store = FILE;
PRAGMA cache_size = -16000;
CREATE TABLE objects (store, name, path, modified, age, size, named, PRIMARY KEY (store, name, path)) WITHOUT ROWID;
CREATE TABLE links (store, path);
-- The prefixes whose objects have been marked as named.
CREATE TABLE covers (store, start, PRIMARY KEY (store, start)) WITHOUT ROWID;
-- The endings of the locators that lead to no object.
CREATE TABLE lost (ending, whole, PRIMARY KEY (ending, whole)) WITHOUT ROWID;
-- The file names of objects that rows have, but not where their rules say.
CREATE TABLE misplaced (name PRIMARY KEY, why) WITHOUT ROWID;
CREATE TABLE absent (rule, store, path, refusal, locator);
CREATE TABLE ownerless (rule, rendered, row, key, tenant, objects, modified, age);
CREATE TABLE mentioned (rule, key, PRIMARY KEY (rule, key)) WITHOUT ROWID;
CREATE VIEW unmentioned AS SELECT * FROM ownerless o
    WHERE NOT EXISTS (SELECT 1 FROM mentioned m WHERE m.rule = o.rule AND m.key = o.key);
CREATE TABLE listed (identity PRIMARY KEY, rows) WITHOUT ROWID;
"""
_ENDINGS = 16
_BELOW = "store = ? AND name >= ? AND name < ?"


class Spared(StrEnum):
    """Why an object that no row names may be in use all the same."""

    MISSING = "name_of_missing_object"
    INCOMPLETE = "name_of_incomplete_row"
    ENDING = "ending_of_locator"


class Inventory:
    def __init__(self, db: sqlite3.Connection, endings: str) -> None:
        self.db = db
        # The characters in which the host's prefixes end.
        self.endings = endings

    def add(self, store: str, objects: Iterable[Listed], *, named: bool = False) -> None:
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

    def cover(self, store: str, start: str) -> bool:
        """Notes that every object whose path starts like this is named. Returns whether there is any."""
        if self.db.execute("INSERT OR IGNORE INTO covers VALUES (?, ?)", (store, _name(start))).rowcount:
            self.db.execute(f"UPDATE objects SET named = true WHERE {_BELOW}", _below(store, start))
        return bool(self.db.execute(f"SELECT 1 FROM objects WHERE {_BELOW} LIMIT 1", _below(store, start)).fetchone())

    def has_cover(self, store: str, starts: Iterable[str]) -> bool:
        query = "SELECT 1 FROM covers WHERE store = ? AND start = ?"
        return any(self.db.execute(query, (store, _name(start))).fetchone() for start in starts)

    def count_covers(self) -> int:
        return int(self.db.execute("SELECT count(*) FROM covers").fetchone()[0])

    def newest_below(self, store: str, starts: Iterable[str]) -> Iterator[Listed]:
        query = f"SELECT path, modified, age, size FROM objects WHERE {_BELOW} ORDER BY age LIMIT 1"
        for start in starts:
            for path, *facts in self.db.execute(query, _below(store, start)):
                yield Listed(_text(path), *facts)

    def mark_lost(self, paths: Iterable[str], *, whole: bool) -> None:
        """For a locator that leads nowhere. It spares the objects whose paths it ends with, in any letter case.

        A path that is `whole` also spares those that end with it, as they do below a root at the wrong depth.
        """
        self.db.executemany(
            "INSERT OR IGNORE INTO lost VALUES (?, ?)",
            ((ending, whole and place == 0) for path in paths for place, ending in enumerate(_endings(path))),
        )

    def mark_misplaced(self, paths: Iterable[str], why: Spared) -> None:
        """Spares the objects that have one of these file names, in any folder and any letter case."""
        self.db.executemany(
            "INSERT OR IGNORE INTO misplaced VALUES (?, ?)", ((_endings(path)[-1], why) for path in paths)
        )

    def find(self, store: str, paths: Iterable[str]) -> Iterator[Listed]:
        query = "SELECT path, modified, age, size FROM objects WHERE store = ? AND name = ?"
        for wanted in paths:
            for path, *facts in self.db.execute(query, (store, _name(wanted))):
                yield Listed(_text(path), *facts)

    def all_younger(self, store: str, age: float) -> bool:
        """False if the store is empty."""
        return bool(self.db.execute("SELECT max(age) < ? FROM objects WHERE store = ?", (age, store)).fetchone()[0])

    def unnamed(self, store: str) -> Iterator[tuple[Listed, Spared | None]]:
        in_doubt = self.db.execute("SELECT 1 FROM lost UNION ALL SELECT 1 FROM misplaced LIMIT 1").fetchone()
        query = "SELECT path, modified, age, size FROM objects WHERE store = ? AND NOT named ORDER BY name, path"
        for path, *facts in self.db.execute(query, [store]):
            yield Listed(_text(path), *facts), self._why_spared(_text(path)) if in_doubt else None

    def _why_spared(self, path: str) -> Spared | None:
        endings = _endings(path)
        if misplaced := self.db.execute("SELECT why FROM misplaced WHERE name = ?", [endings[-1]]).fetchone():
            return Spared(misplaced[0])
        query = "SELECT 1 FROM lost WHERE ending = ? AND (whole OR ?)"
        ways = [endings, *(_endings(cut + ANY_NAME) for cut in covers_of(path, self.endings))]
        asked = ((ending, place == 0) for way in ways for place, ending in enumerate(way))
        lost = any(self.db.execute(query, each).fetchone() for each in asked)
        return Spared.ENDING if lost else None


@contextmanager
def open_inventory(endings: str = "") -> Iterator[Inventory]:
    """SQLite unlinks the file as soon as it has opened it, so no name outlives the process."""
    try:
        with closing(sqlite3.connect("")) as db:
            db.executescript(_SCHEMA)
            yield Inventory(db, endings)
    except sqlite3.OperationalError as error:
        raise ReconcilerError(
            f"cannot use a temporary file ({error.sqlite_errorname}): set TMPDIR to a writable folder with free space"
        ) from None


def packed(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _endings(path: str) -> list[bytes]:
    """From the longest, which stands for the whole path, to the file's name."""
    parts = _bytes(normalize("NFC", path).casefold()).replace(b"\\", b"/").rsplit(b"/", _ENDINGS)[-_ENDINGS:]
    return [b"/".join(parts[start:]) for start in range(len(parts))]


def _below(store: str, start: str) -> tuple[str, bytes, bytes]:
    """No name is as long as the upper bound."""
    return store, _name(start), _name(start) + b"\xff" * 1025


def _name(path: str) -> bytes:
    return _bytes(normalize("NFC", path))


def _bytes(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def _text(path: bytes) -> str:
    return path.decode(errors="surrogateescape")
