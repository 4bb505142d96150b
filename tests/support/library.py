"""A small application with a model that uses every kind of rule.

A file owns an object and chunks, and goes with its folder. It also goes with its last link, unless it is pinned or a
note mentions it.
"""

from contextlib import asynccontextmanager

from reconciler.postgres.connection import connect
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.support.databases import end_grace, new_database

EVENTS = "knowledge_lifecycle.cleanup_events"
APPROVE = "SELECT knowledge_lifecycle.resume(approve => true)"
# The only tables of ours that may hold an application's values.
TAKE_IN = "SELECT knowledge_lifecycle.take_in()"
VALUE_TABLES = tuple(
    f"knowledge_lifecycle.{name}"
    for name in ["captures", "captured_items", "mention_questions", "remembered", "lost_references", "derived_removals"]
)
TABLE_NAMES = ("folder", "file", "chunk", "link", "pin", "note")
TABLES = """
CREATE TABLE folder (id text PRIMARY KEY);
CREATE TABLE file (id text PRIMARY KEY, tenant text, path text, folder_id text REFERENCES folder ON DELETE CASCADE);
CREATE INDEX ON file (folder_id);
CREATE TABLE chunk (file_id text, content text);
CREATE INDEX ON chunk (file_id);
CREATE TABLE link (file_id text, tenant text);
CREATE TABLE pin (file_id text);
CREATE TABLE note (body jsonb);
"""
MODEL = """
min_age = "0s"

[tables.file]
tenant = "tenant"
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { file_id = "{id}" } }]

[tables.link]
tenant = "tenant"
rows = [{ table = "file", where = { id = "{file_id}" }, unless = ["pin.file_id"], unless_mentioned = ["note.body"] }]
"""


async def install(dsn):
    async with connect(dsn) as db:
        await db.execute(f"SET search_path = public; {TABLES}")
    await migrate(Settings(database_url=dsn), lambda _: None, MODEL)
    await end_grace(dsn)


@asynccontextmanager
async def database(server_url):
    """Gives the URL of a new database. The first call on a server makes their template."""
    async with connect(f"{server_url}/postgres") as db:
        if not await db.fetchval("SELECT count(*) FROM pg_database WHERE datname = 'library'"):
            await db.execute("CREATE DATABASE library TEMPLATE template0")
            await install(f"{server_url}/library")
    async with new_database(server_url, "library") as dsn:
        yield dsn


async def add_file(db, id, tenant, path, chunks):
    await db.execute(
        """WITH chunks AS (INSERT INTO chunk SELECT $1, $1 FROM generate_series(1, $4))
           INSERT INTO file VALUES ($1, $2, $3)""",
        *(id, tenant, path and str(path), chunks),
    )


async def take_in(db):
    """Gives what the triggers have captured its events and items, as the daemon's next claim would."""
    while await db.fetchval(TAKE_IN):
        pass
