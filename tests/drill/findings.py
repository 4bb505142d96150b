"""Counts the violations of each kind, and keeps a few of the ids or objects that they concern."""

import traceback
from contextlib import contextmanager

EXAMPLES = 3
HARNESS = "errors in the drill itself"


class Findings:
    def __init__(self, site):
        self.site = site
        self.counts = {HARNESS: 0}
        self.examples = {}

    def add(self, name, subjects, count=None):
        subjects = [str(subject) for subject in subjects]
        count = len(subjects) if count is None else count
        self.counts[name] = self.counts.get(name, 0) + count
        known = self.examples.setdefault(name, [])
        if new := [subject for subject in subjects if subject not in known][: EXAMPLES - len(known)]:
            known += new
            self._tell(f"{count:,} {name}, such as {new}")

    def add_failure(self, name, text):
        """For a violation that concerns no row."""
        self.counts[name] = self.counts.get(name, 0) + 1
        self._tell(f"{name}: {text}")

    async def query(self, db, name, query, *arguments):
        """The query gives one row for each violation, whose only column is what that concerns."""
        rows = await db.fetch(f"SELECT v::text, count(*) OVER () FROM ({query}) q (v) LIMIT {EXAMPLES}", *arguments)
        self.add(name, [row[0] for row in rows], rows[0][1] if rows else 0)

    @contextmanager
    def surviving(self, step):
        """An error fails the drill, but does not cost it the results of its other steps."""
        try:
            yield
        except Exception:
            self.add_failure(HARNESS, f"{step}\n{traceback.format_exc()}")

    def _tell(self, text):
        print(f"found {text}", flush=True)
        self.site.note(f"found {text}")
