"""A driver for each host. The tests in this folder reach a host's tables only through one of these.

A *row* names at most one object and has *dependents*, such as chunks. A tenant and a row are whatever the driver likes.
Locators are absolute paths or URLs, which every host reads alike.
"""

from dataclasses import replace
from typing import NamedTuple
from uuid import UUID, uuid4

from reconciler.reasons import EventType
from reconciler.sandbox.host import Organization
from tests.support import library
from tests.support.databases import new_database
from tests.support.world import OUTBOX, add_outbox_events


class Document(NamedTuple):
    id: UUID
    organization: Organization


class Nodease:
    events_table = OUTBOX
    # Deleting a row makes an event of the first type.
    event_types = (EventType.DOCUMENT, EventType.KNOWLEDGE_BASE, EventType.VERSION)
    # A trigger on its deletes can make a purge fail or wait.
    dependents_table = "document_chunks"
    # All that a cleanup may change, apart from the events.
    tables = ("knowledge_bases", "documents", "document_versions", "document_chunks", "audit_logs")
    # How an object is counted when its dependents needed a retry. Here the retry finds that it is already gone.
    object_after_retry = "objects_missing"

    @staticmethod
    def database(server_url):
        """A context that gives the URL of a new, migrated database."""
        return new_database(server_url, "installed")

    def __init__(self, db):
        self.db = db
        self.default_tenant = None

    async def add_tenant(self):
        return await Organization.create(self.db)

    async def add_row(self, locator=None, dependents=3, tenant=None):
        tenant = tenant or self.default_tenant
        return Document(await tenant.add_document(await tenant.add_kb(), locator and str(locator), dependents), tenant)

    async def delete(self, row, db=None):
        """As the application would, on `db` if that is given. Returns the event."""
        return await replace(row.organization, connection=db or self.db).delete_document(row.id)

    async def rows_left(self, row):
        """How many of the row and its dependents exist, hidden or not."""
        return await self.db.fetchval(
            """SELECT (SELECT count(*) FROM documents WHERE id = $1)
                   + (SELECT count(*) FROM document_chunks WHERE document_id = $1)""",
            row.id,
        )

    def is_dependent_of(self, row):
        """A condition for a trigger on `dependents_table`."""
        return f"OLD.document_id = '{row.id}'"

    def row_counts(self, dependents=3):
        """What the receipt for one row holds, apart from the count of its object."""
        return {"documents_deleted": 1, "chunks_deleted": dependents}

    async def add_events(self, count=1, tenant=None, event_type=None, **columns):
        """Writes events that have nothing left to remove; `columns` are SQL expressions. Returns the first."""
        tenant = tenant or self.default_tenant
        return await add_outbox_events(self.db, tenant.id, event_type or self.event_types[0], None, count, **columns)

    def operator_options(self):
        """What a command needs to manage the default tenant's events."""
        return "--organization", self.default_tenant.id, "--actor", self.default_tenant.manager


class Model:
    events_table = library.EVENTS
    event_types = ("rows.purge",)
    dependents_table = "chunk"
    tables = (*library.TABLE_NAMES, *library.VALUE_TABLES)
    # The object is an item of its own, which does not wait for the dependents.
    object_after_retry = "objects_deleted"
    database = staticmethod(library.database)

    def __init__(self, db):
        self.db = db
        self.default_tenant = None

    async def add_tenant(self):
        return str(uuid4())

    async def add_row(self, locator=None, dependents=3, tenant=None):
        await library.add_file(self.db, row := str(uuid4()), tenant or self.default_tenant, locator, dependents)
        return row

    async def delete(self, row, db=None):
        db = db or self.db
        await db.execute("DELETE FROM file WHERE id = $1", row)
        await library.take_in(db)
        return await db.fetchval(f"SELECT id FROM {self.events_table} ORDER BY created_at DESC LIMIT 1")

    async def rows_left(self, row):
        return await self.db.fetchval(
            "SELECT (SELECT count(*) FROM file WHERE id = $1) + (SELECT count(*) FROM chunk WHERE file_id = $1)", row
        )

    def is_dependent_of(self, row):
        return f"OLD.file_id = '{row}'"

    def row_counts(self, dependents=3):
        return {"rows_deleted": dependents}

    async def add_events(self, count=1, tenant=None, event_type=None, **columns):
        columns = {"source": "'public.file'", "rows": 1, "items": 0, "cause": "'statement'"} | columns
        return await self.db.fetchval(
            f"""INSERT INTO {self.events_table} (id, organization_id, event_type, {", ".join(columns)})
                SELECT gen_random_uuid(), $1, $2, {", ".join(map(str, columns.values()))}
                FROM generate_series(1, $3) n RETURNING id""",
            *(tenant or self.default_tenant, event_type or self.event_types[0], count),
        )

    def operator_options(self):
        return "--organization", self.default_tenant


HOSTS = {"nodease": Nodease, "model": Model}
