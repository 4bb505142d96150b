"""An installation on Nodease, with one organization and one KB."""

import uuid

from reconciler.sandbox.host import Organization
from tests.support.installation import Installation

OUTBOX = "knowledge_ingestion_outbox"


class World(Installation):
    def __init__(self, dsn, root):
        super().__init__(dsn, root, OUTBOX)

    async def __aenter__(self):
        await super().__aenter__()
        self.org = await Organization.create(self.db)
        self.kb = await self.org.add_kb()
        return self

    async def in_transaction(self, isolation="read committed"):
        """The organization, on another connection whose transaction stays open."""
        connection = await self.connect()
        await connection.execute(f"BEGIN ISOLATION LEVEL {isolation}; SELECT 1")
        return Organization(connection, self.org.id, self.org.manager)

    async def document(self, locator=None, chunks=3):
        return await self.org.add_document(self.kb, None if locator is None else str(locator), chunks)

    async def deleted(self, locator=None, chunks=3):
        """Adds a document and deletes it. Returns the event."""
        return await self.org.delete_document(await self.document(locator, chunks))

    async def add_event(self, event_type="document.purge", target_ref=None, count=1, **columns):
        return await add_outbox_events(self.db, self.org.id, event_type, target_ref, count, **columns)


async def add_outbox_events(db, organization, event_type, target_ref, count, **columns):
    """Writes events past the lifecycle functions; `columns` are SQL expressions. Returns the first."""
    columns = {"organization_id": f"'{organization}'", "created_at": "now()", "updated_at": "now()"} | columns
    return await db.fetchval(
        f"""INSERT INTO {OUTBOX} (id, idempotency_key, event_type, target_ref, {", ".join(columns)})
            SELECT gen_random_uuid(), gen_random_uuid(), $1, $2, {", ".join(map(str, columns.values()))}
            FROM generate_series(1, $3) n RETURNING id""",
        event_type,
        {"document_id": str(uuid.uuid4())} if target_ref is None else target_ref,
        count,
    )
