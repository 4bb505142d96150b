"""A second table of the drill's application, which is partitioned and whose schema keeps changing."""

from reconciler.postgres.connection import connect
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.drill.model import media, papers
from tests.support import library

TABLES = """
CREATE TABLE message (id text PRIMARY KEY, tenant text, note text) PARTITION BY LIST (id);
-- `kept` says that its message went in a way that no trigger sees.
CREATE TABLE preview (message text, tenant text, kept boolean NOT NULL DEFAULT false);
"""
MODEL = """
[tables.message]
tenant = "tenant"
rows = [{ table = "preview", where = { message = "{id}" } }]
"""


async def install(dsn):
    await library.install(dsn)
    async with connect(dsn) as db:
        await db.execute(f"SET search_path = public; {TABLES}{media.TABLES}{papers.TABLES}")
    await migrate(Settings(database_url=dsn), lambda _: None, library.MODEL + MODEL + media.MODEL + papers.MODEL)


async def one_partition(db, name, *, rename, drop_rows):
    """Adds a partition, deletes its rows in both ways, and drops it. Its rows have a tenant of their own."""
    ids = [f"{name}-{number}" for number in range(3)]
    values = ", ".join(f"'{each}'" for each in ids)
    async with db.transaction():
        await db.execute(f'CREATE TABLE "{name}" PARTITION OF message FOR VALUES IN ({values})')
        await db.execute(
            """WITH messages AS (INSERT INTO message SELECT unnest($1::text[]), $2)
               INSERT INTO preview SELECT unnest($1::text[]), $2""",
            *(ids, f"messages {name}"),
        )
    async with db.transaction():
        if rename:
            await db.execute("ALTER TABLE message RENAME id TO renamed")
        column = "renamed" if rename else "id"
        await db.execute(f'DELETE FROM "{name}" WHERE {column} = $1', ids[0])
        await db.execute(f"DELETE FROM message WHERE {column} = ANY ($1)", ids[1 : 2 if drop_rows else 3])
        if rename:
            await db.execute("ALTER TABLE message RENAME renamed TO id")


async def drop_old_partitions(db):
    """Only those that the daemon has met, since one that comes and goes within a moment leaves no trace."""
    partitions = await db.fetch(
        """SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = 'message'::regclass AND EXISTS (
               SELECT FROM pg_trigger WHERE tgrelid = inhrelid AND tgname = 'reconciler_capture_delete')"""
    )
    for (name,) in partitions:
        async with db.transaction():
            await db.execute(f"UPDATE preview SET kept = true WHERE message IN (SELECT id FROM {name})")
            await db.execute(f"DROP TABLE {name}")
