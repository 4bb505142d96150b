import asyncio

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from reconciler.hosts.nodease.schema import HOST_SCHEMA
from reconciler.hosts.nodease.verify import broken
from reconciler.postgres.connection import connect
from tests.support.docs import run_snippet
from tests.support.process import until

EVERY_OBJECT = """
    SELECT relname::text FROM pg_class WHERE relnamespace::regnamespace::text NOT LIKE 'pg_t%'
    UNION ALL SELECT tgname::text FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT proname::text FROM pg_proc UNION ALL SELECT nspname::text FROM pg_namespace ORDER BY 1
"""


async def test_uninstall_leaves_the_hosts_schema_with_its_audit_rows_and_events(world, empty_database):
    await world.login("worker")
    await world.org.ingest(await world.document())
    await world.deleted()
    await world.drain(event_types="document.purge")
    assert (await world.cli("uninstall")).code == 2
    assert [(await world.cli("uninstall", "--yes")).code for _ in range(2)] == [0, 0]
    async with connect(empty_database) as untouched:
        await untouched.execute(HOST_SCHEMA)
        assert await world.db.fetch(EVERY_OBJECT) == await untouched.fetch(EVERY_OBJECT)
    assert (await world.events(), await world.count("audit_logs")) == (2, 1)
    assert [(await world.cli(command)).code for command in ("migrate", "verify")] == [0, 0]


@pytest.mark.parametrize("status", ["pending", "leased", "retry_scheduled", "dead_lettered"])
async def test_it_refuses_while_a_purge_is_unfinished(world, status):
    await world.add_event(status=f"'{status}'")
    done = await world.cli("uninstall", "--yes")
    assert done.code == 1 and "unfinished" in done.err
    assert await broken(world.db, "index") == await broken(world.db, "trigger") == []


async def test_it_refuses_a_delete_that_commits_while_it_waits(world):
    deleter = await world.in_transaction()
    await deleter.delete_kb(world.kb)
    removal = asyncio.create_task(world.cli("uninstall", "--yes"))
    await until(lambda: world.count("pg_stat_activity", "wait_event = 'relation' AND datname = current_database()"))
    await deleter.connection.execute("COMMIT")
    assert (await removal).code == 1


async def test_it_does_not_take_a_view_of_the_hosts_with_it(world):
    await world.db.execute("CREATE VIEW held AS SELECT knowledge_lifecycle.under_legal_hold(id) FROM organization")
    done = await world.cli("uninstall", "--yes")
    assert done.code == 1 and "public.held" in done.err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
async def test_the_documented_filter_keeps_alembic_from_dropping_our_indexes(engine):
    models = sqlalchemy.MetaData()
    models.reflect(engine, only=["documents"], resolve_fks=True)
    for table in models.tables.values():
        table.indexes -= {index for index in table.indexes if index.name.startswith("ix_reconciler_")}

    def proposes_to_drop_ours(**options):
        with engine.connect() as connection:
            return "ix_reconciler_" in str(
                compare_metadata(MigrationContext.configure(connection, opts=options), models)
            )

    assert proposes_to_drop_ours()
    documented = run_snippet("docs/guides/migrations-and-backups.md", 0)
    assert not proposes_to_drop_ours(include_object=documented["include_object"])
