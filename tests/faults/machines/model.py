"""The writes of tests/support/library.py's application, and what must hold for its rows. Ids and names are reused."""

from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from reconciler.hosts.model.commands import prove
from reconciler.schema.catalog import SCHEMA_VERSION
from reconciler.stores.keys import name_prefixes
from tests.faults.machines.owners import Owners
from tests.support import library

IDS = ("f0", "f1", "f2", "f3", "f4")
ids = st.sampled_from(IDS)
paths = st.sampled_from(["a.pdf", "b.pdf", "c.pdf", "d.pdf"])


def tenant_of(id):
    return f"tenant {IDS.index(id) % 2}"


class ModelMachine(Owners):
    tables = library.TABLE_NAMES

    def __init__(self, world, run):
        super().__init__(world, run)
        # Each stored object, with the ids that have named it since it was last absent.
        self.objects = {}
        # The ids that have ever lost a link, and those whose present row has.
        self.ever_unlinked, self.unlinked = set(), set()
        self.paths_released = self.rows_removed = 0
        # The ids that got a chunk when they may have had no row.
        self.late = set()

    def everything(self):
        tables = (*self.tables, *library.VALUE_TABLES, library.EVENTS)
        return self.run(self.db.fetch(" UNION ALL ".join(f"SELECT t::text FROM {t} t" for t in tables) + " ORDER BY 1"))

    def scopes(self):
        return None, "tenant 0", "tenant 1"

    def change_hold(self, scope, place):
        self.write(f"SELECT knowledge_lifecycle.{'place' if place else 'release'}_hold($1, NULL, NULL)", scope)

    def is_request(self, event):
        return event["cause"] != "chain"

    def column(self, query):
        return [row[0] for row in self.run(self.db.fetch(query))]

    def files(self):
        return dict(map(tuple, self.run(self.db.fetch("SELECT id, path FROM file"))))

    def chunks(self):
        return Counter(self.column("SELECT file_id FROM chunk"))

    def kept(self):
        query = "SELECT file_id FROM link UNION SELECT file_id FROM pin UNION SELECT body ->> 0 FROM note"
        return set(self.column(query))

    def named(self):
        return set(self.files().values())

    def live_tenants(self):
        return self.column("SELECT tenant FROM link")

    def write(self, statement, *arguments):
        return self.run(self.db.fetch(statement, *arguments))

    def step(self, step, claim=None, **arguments):
        if step != "complete":
            return super().step(step, claim, **arguments)
        files, chunks, kept = self.files(), self.chunks(), self.kept()
        result = super().step(step, claim, **arguments)
        live = self.files()
        gone_files, gone_chunks = files.keys() - live.keys(), chunks - self.chunks()
        assert gone_files <= self.ever_unlinked - kept, "a file in use is gone"
        assert not gone_chunks.keys() & live.keys(), "a live file's chunk is gone"
        self.paths_released += len(gone_files)
        self.rows_removed += len(gone_files) + gone_chunks.total()
        return result

    def prefixes(self, rows):
        return [prefix for row in rows if row["locator"] for prefix in name_prefixes(row["locator"])]

    def remove_objects(self, rows, checked, shared, storage_works):
        def outcome(row):
            if not row["locator"]:
                return "missing"
            if row["id"] not in checked or not storage_works:
                return None
            if row["locator"] in shared:
                return "shared"
            self.objects.pop(row["locator"], None)
            return "deleted"

        return [outcome(row) for row in rows]

    @initialize()
    def seed(self):
        for id, path in zip(IDS, ("a.pdf", "a.pdf", "b.pdf", "c.pdf", "d.pdf"), strict=True):
            self.application_uploads(id, path)
            self.application_links(id)
        self.application_pins("f3")
        self.application_mentions("f4")
        self.application_deletes(["f0"], commits=True)
        self.application_unlinks(["f2", "f3", "f4"])
        self.claim("a", 2)

    @rule(id=ids, path=paths)
    def application_uploads(self, id, path):
        """To a new row, a row that comes back, or in place of a row's object."""
        if old := self.files().get(id):
            self.write("UPDATE file SET path = $2 WHERE id = $1", id, path)
            self.paths_released += old != path
        else:
            self.run(library.add_file(self.db, id, tenant_of(id), path, 3))
            self.unlinked.discard(id)
        self.objects.setdefault(path, set()).add(id)

    @rule(some=st.lists(ids, min_size=1, max_size=3), commits=st.booleans())
    def application_deletes(self, some, commits):
        self.write("SAVEPOINT application")
        self.paths_released += commits * len(self.write("DELETE FROM file WHERE id = ANY ($1) RETURNING 1", some))
        self.write("RELEASE application" if commits else "ROLLBACK TO application")

    @rule(id=ids)
    def application_writes_late(self, id):
        self.write("INSERT INTO chunk VALUES ($1, 'late')", id)
        self.late.add(id)

    @rule(some=st.lists(ids, min_size=1, max_size=2))
    def application_deletes_under_another_name(self, some):
        self.write("ALTER TABLE file RENAME path TO place")
        self.application_deletes(some, commits=True)
        self.write("ALTER TABLE file RENAME place TO path")

    def subjects_with_remains(self):
        """As the arguments of a proof. A tenant's proof is not promised to find a late chunk."""
        ids = self.files().keys() | set(self.column("SELECT file_id FROM chunk WHERE content <> 'late'"))
        ids = ids.union(*self.objects.values())
        tenants = {*map(tenant_of, ids), *self.live_tenants()}
        rows = {("row", id, "file") for id in ids | self.chunks().keys()}
        return rows | {("organization", tenant, None) for tenant in tenants}

    @rule()
    def auditor_asks(self):
        for subject in sorted(self.subjects_with_remains()):
            assert not self.run(prove(self.db, *subject))["erased"], f"a proof shows an erasure of {subject}"

    @rule(id=ids)
    def application_links(self, id):
        self.write("INSERT INTO link VALUES ($1, 'tenant 0')", id)

    @rule(some=st.lists(ids, min_size=1, max_size=3))
    def application_unlinks(self, some):
        lost = {row[0] for row in self.write("DELETE FROM link WHERE file_id = ANY ($1) RETURNING file_id", some)}
        self.ever_unlinked |= lost
        self.unlinked |= lost

    @rule(id=ids)
    def application_pins(self, id):
        self.write("INSERT INTO pin VALUES ($1)", id)

    @rule(id=ids)
    def application_mentions(self, id):
        """A mention that is written after its scan began is not promised to count."""
        if id not in self.ever_unlinked:
            self.write("INSERT INTO note VALUES (jsonb_build_array($1::text))", id)

    @rule(id=ids)
    def application_drops_mentions(self, id):
        self.write("DELETE FROM note WHERE body ? $1", id)

    @rule()
    def catch_up(self):
        self.write("UPDATE knowledge_lifecycle.declared_model SET next_scan_at = '-infinity'")
        self.write("SELECT knowledge_lifecycle.scan_mentions($1, clock_timestamp())", SCHEMA_VERSION)
        assert self.column("SELECT scan_failure FROM knowledge_lifecycle.declared_model") == [None]

    @invariant()
    def no_live_object_is_lost(self):
        assert set(self.files().values()) <= self.objects.keys()

    @invariant()
    def receipts_are_true(self):
        totals = Counter()
        for receipt in self.column(f"SELECT safe_metadata FROM {library.EVENTS}"):
            totals.update({name: count for name, count in receipt.items() if name.startswith(("rows_", "objects_"))})
        left = self.run(
            self.db.fetch(
                f"""SELECT e.status, c.rendered[1] LIKE '%.pdf'
                    FROM knowledge_lifecycle.pending_items() c LEFT JOIN {library.EVENTS} e ON e.id = c.event"""
            )
        )
        assert all(status != "succeeded" for status, _ in left)
        assert totals["rows_deleted"] == self.rows_removed
        counted = totals["objects_deleted"] + totals["objects_shared"]
        assert counted == self.paths_released - sum(is_object for _, is_object in left)

    def check_the_end(self):
        self.no_live_object_is_lost()
        self.receipts_are_true()
        self.auditor_asks()
        if self.run(self.world.all_events("status = 'succeeded'")):
            files, kept = self.files(), self.kept()
            assert self.objects.keys() == self.named(), "an object is left"
            assert files.keys() <= self.chunks().keys() <= files.keys() | self.late, "a chunk is left"
            assert self.unlinked & files.keys() <= kept, "a file that nothing keeps is left"
            assert not self.column("SELECT key FROM knowledge_lifecycle.mention_questions")
            assert set(self.column("SELECT key FROM knowledge_lifecycle.remembered WHERE key IS NOT NULL")) <= kept
