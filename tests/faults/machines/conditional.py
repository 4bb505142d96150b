"""The model's machine, in an application that has soft deletes, links that own nothing, and files on loan."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from tests.faults.machines.model import ModelMachine, ids, paths, tenant_of
from tests.support import library

TABLES = f"""{library.TABLES}
ALTER TABLE file ADD deleted_at timestamptz;
ALTER TABLE link ADD gone boolean DEFAULT false, ADD kind text DEFAULT 'owner';
CREATE TABLE loan (path text);
"""
MODEL = (
    library.MODEL.replace("[tables.file]", "[tables.file]\ndeleted_when = { deleted_at = { null = false } }")
    .replace("[tables.link]", "[tables.link]\ndeleted_when = { gone = true }")
    .replace('table = "file",', 'table = "file", when = { kind = "owner" },')
    + '[tables.loan]\nfiles = [{ at = "{path}", store = "local", owns = false }]'
)
some_ids = st.lists(ids, min_size=1, max_size=3)


class ConditionalMachine(ModelMachine):
    tables = (*ModelMachine.tables, "loan")

    def files(self):
        return dict(map(tuple, self.run(self.db.fetch("SELECT id, path FROM file WHERE deleted_at IS NULL"))))

    def deleted(self):
        return dict(map(tuple, self.run(self.db.fetch("SELECT id, path FROM file WHERE deleted_at IS NOT NULL"))))

    def kept(self):
        query = "SELECT file_id FROM link WHERE NOT gone UNION TABLE pin UNION SELECT body ->> 0 FROM note"
        return set(self.column(query))

    def named(self):
        return super().named() | set(self.column("TABLE loan"))

    def live_tenants(self):
        return self.column("SELECT tenant FROM link WHERE NOT gone")

    def step(self, step, claim=None, **arguments):
        before = self.deleted()
        result = super().step(step, claim, **arguments)
        gone = before.keys() - self.deleted().keys()
        assert gone <= self.ever_unlinked - self.kept(), "a deleted row that is in use is gone"
        self.paths_released += len(gone)
        self.rows_removed += len(gone)
        return result

    @initialize()
    def seed_soft_deletes(self):
        self.application_shares("f2")
        self.application_deletes_softly(["f1"])

    @rule(id=ids, path=paths)
    def application_uploads(self, id, path):
        if old := self.deleted().get(id):
            self.write("UPDATE file SET deleted_at = NULL, path = $2 WHERE id = $1", id, path)
            self.write("INSERT INTO chunk VALUES ($1, $1)", id)
            self.paths_released += old != path
        super().application_uploads(id, path)

    @rule(some=some_ids)
    def application_deletes_softly(self, some):
        self.paths_released += len(self.files().keys() & set(some))
        self.write("UPDATE file SET deleted_at = CASE WHEN id = ANY ($1) THEN now() ELSE deleted_at END", some)

    @rule(id=ids)
    def application_shares(self, id):
        self.write("INSERT INTO link VALUES ($1, $2, false, 'viewer')", id, tenant_of(id))

    @rule(some=some_ids, softly=st.booleans())
    def application_unlinks(self, some, softly=False):
        change = "UPDATE link SET gone = true WHERE NOT gone AND" if softly else "DELETE FROM link WHERE"
        lost = self.write(f"{change} file_id = ANY ($1) RETURNING file_id, kind", some)
        owned = {id for id, kind in lost if kind == "owner"}
        self.ever_unlinked |= owned
        # What a viewer has kept goes with the daily check, which this machine does not run.
        self.unlinked = self.unlinked - {id for id, _ in lost} | owned

    @rule(path=paths)
    def application_lends(self, path):
        if path in self.objects:
            self.write("INSERT INTO loan VALUES ($1)", path)

    @invariant()
    def no_borrowed_object_is_lost(self):
        assert self.named() <= self.objects.keys()
