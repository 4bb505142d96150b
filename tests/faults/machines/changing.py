"""The model's machine, in a database whose partitions come and go and which is restored from a dump."""

from contextlib import AsyncExitStack

from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from reconciler.hosts.model import gaps
from reconciler.schema.catalog import SCHEMA_VERSION
from tests.faults.machines.model import ModelMachine
from tests.support import backups

# Each partition holds the messages of the tenant of its name.
partitions = st.sampled_from(["ann", "bob"])


class ChangingMachine(ModelMachine):
    """A restore needs a commit, so each example has a database of its own."""

    tables = (*ModelMachine.tables, "message", "preview")

    def __init__(self, new_world, run):
        self.stack = AsyncExitStack()
        super().__init__(run(self.stack.enter_async_context(new_world())), run)
        # The partitions that exist, and those of them that the daemon has seen.
        self.partitions, self.seen = set(), set()
        self.has_gap = self.restored = False

    def previews(self):
        return set(self.column("SELECT message FROM preview"))

    def step(self, step, claim=None, **arguments):
        if step != "complete":
            return super().step(step, claim, **arguments)
        previews = self.previews()
        result = super().step(step, claim, **arguments)
        gone = previews - self.previews()
        assert not gone & set(self.column("SELECT id FROM message")), "a live message's preview is gone"
        self.rows_removed += len(gone)
        return result

    def subjects_with_remains(self):
        """A tenant's proof is not promised to know of a partition that the daemon never saw."""
        rows = {("row", id, "message") for id in self.previews()}
        tenants = self.column("SELECT tenant FROM preview WHERE tenant IS NOT NULL")
        return super().subjects_with_remains() | rows | {("organization", tenant, None) for tenant in tenants}

    @initialize()
    def seed_partitions(self):
        self.application_adds_partition("ann")
        self.daemon_looks()
        self.application_deletes_message("ann", 0, directly=False)

    @rule(name=partitions)
    def application_adds_partition(self, name):
        if name in self.partitions:
            return
        self.partitions.add(name)
        self.write(f"CREATE TABLE {name} PARTITION OF message FOR VALUES IN ('{name}0', '{name}1')")
        self.write("INSERT INTO message SELECT $1::text || n, $1 FROM generate_series(0, 1) n", name)
        self.write(f"INSERT INTO preview SELECT id, tenant FROM {name} WHERE id NOT IN (SELECT message FROM preview)")
        self.write(f"UPDATE preview SET kept = false, tenant = $1 WHERE message IN (SELECT id FROM {name})", name)

    @rule(name=partitions, number=st.integers(0, 1), directly=st.booleans())
    def application_deletes_message(self, name, number, directly):
        if name in self.partitions:
            self.write(f"DELETE FROM {name if directly else 'message'} WHERE id = $1", f"{name}{number}")

    @rule(name=partitions)
    def application_drops_partition(self, name):
        if name not in self.partitions:
            return
        known = name if name in self.seen else None
        self.write(f"UPDATE preview SET kept = true, tenant = $1 WHERE message IN (SELECT id FROM {name})", known)
        self.write(f"DROP TABLE {name}")
        self.has_gap |= name in self.seen
        self.partitions.remove(name)
        self.seen.discard(name)
        self.gaps_are_true()

    @rule()
    def daemon_looks(self):
        self.step("watch_capture")
        for _ in self.partitions - self.seen:
            self.step("adopt_partition")
        self.seen = set(self.partitions)

    @precondition(lambda self: not self.restored)
    @rule()
    def database_is_restored(self):
        self.restored = True
        self.run(self.transaction.commit())
        self.run(backups.restore(self.world.dsn, self.run(backups.dump(self.world.dsn))))
        self.db = self.world.db = self.run(self.world.connect())
        self.transaction = self.db.transaction()
        self.run(self.transaction.start())
        # Every table has a new oid, so no rule runs before the daemon has looked for references again.
        self.write("SELECT knowledge_lifecycle.review_references($1, '{}')", SCHEMA_VERSION)
        self.gaps_are_true()

    def gaps_are_true(self):
        found = [gap.kind for gap in self.run(gaps.still_open(self.db))]
        assert found == [gaps.PARTITION_DROPPED] * self.has_gap

    def check_the_end(self):
        super().check_the_end()
        self.gaps_are_true()
        if self.run(self.world.all_events("status = 'succeeded'")):
            orphans = self.column("SELECT message FROM preview WHERE NOT kept EXCEPT SELECT id FROM message")
            assert not orphans, "a preview is left"

    def teardown(self):
        try:
            super().teardown()
        finally:
            self.run(self.stack.aclose())
