"""The host: uploads, ingests, deletes, undoes, rolls back, and writes to what it has deleted."""

from contextlib import suppress

import asyncpg

from reconciler.sandbox.host import Organization
from tests.drill.uploader import Uploader, is_key

HANDED_OVER = 6


class Writer(Uploader):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.organizations = []
        self.held = None

    def spell(self, object):
        if is_key(object):
            url = self.bucket.url(object)
            # Amazon's console writes a space as a plus. Other clients leave a real plus as it is.
            plus = url.replace("%20", "+") if " " in object else url.replace("%2B", "+")
            return self.random.choice([object, url, plus])
        return self.random.choice([object, f"{self.root}/{object}"])

    async def step(self, db):
        """A KB of 150 documents and 50 KBs of one; a second organization names ten of their objects too."""
        while len(self.organizations) < 20:
            self.organizations.append(await Organization.create(db))
        org, other = (Organization(db, each.id, each.manager) for each in self.random.sample(self.organizations, 2))
        objects = await self.new_objects(200)

        large, sharing = self.new_id(), self.new_id()
        kbs = [large] * 150 + [self.new_id() for _ in range(50)]
        async with db.transaction():
            documents = await self.add(org, kbs, objects)
            sharers = await self.add(other, [sharing] * 10, self.random.sample(objects, 10))
            # These objects lose their first document and pass between live ones. About half are namesakes.
            passing = sorted(objects[:35], key=lambda object: "/scan" not in object)
            passing = passing[: HANDED_OVER // 2] + passing[-HANDED_OVER // 2 :]
            holders = await self.add(other, [sharing] * HANDED_OVER, passing)
            if self.wants_slow_row():
                await db.execute("UPDATE documents SET filename = 'slow' WHERE id = $1", documents[70])
            self.cycles += 1
            for document in documents[-3:] * 2:
                await org.ingest(document, 2)
                await db.execute("UPDATE drill.documents SET chunks = chunks + 2 WHERE id = $1", document)

        await db.execute("BEGIN")
        await self.delete(org, "document", documents[140:150])
        await db.execute("ROLLBACK")
        self.deletes -= 10
        for start in range(0, 140, 35):
            await self.delete(org, "document", documents[start : start + 35])
            await self.write_late(org, documents[start])
            await self.undo(org, documents[start : start + 2])
            holders = await self.hand_over(other, sharing, holders, passing)
        await self.delete(other, "document", sharers[:5])
        await self.undo(other, sharers[:2])
        await self.delete(org, "knowledge_base", self.random.sample(kbs[149:], 46))
        await self.write_late(org, documents[-1])
        await self.undo(org, [kbs[-2], self.random.choice([large, kbs[-1]]), *self.random.sample(documents[:140], 3)])
        self.held = (other, sharing, holders, passing)

    async def finish(self, db):
        """Nothing of this host's waits for a later day."""

    async def keep_handing_over(self, db):
        """Moves the last cycle's objects on once more, while the replicas work on its deletes."""
        # Whether a transaction committed is unknown after a lost connection, so then these stay where they are.
        held, self.held = self.held, None
        if held:
            org, kb, holders, objects = held
            org = Organization(db, org.id, org.manager)
            self.held = (org, kb, await self.hand_over(org, kb, holders, objects), objects)

    async def hand_over(self, org, kb, holders, objects):
        """Replaces live rows by new ones in one transaction, so that a live row names each object at all times."""
        async with org.connection.transaction():
            await org.connection.execute("DELETE FROM document_chunks WHERE document_id = ANY ($1)", holders)
            await org.connection.execute("DELETE FROM documents WHERE id = ANY ($1)", holders)
            await org.connection.execute("DELETE FROM drill.documents WHERE id = ANY ($1)", holders)
            return await self.add(org, [kb] * len(objects), objects)

    async def add(self, org, kbs, objects):
        documents = [self.new_id() for _ in objects]
        await org.connection.execute(
            """WITH new (id, kb, object, locator) AS (
                   SELECT * FROM unnest($3::uuid[], $4::uuid[], $5::text[], $6::text[])),
               ledger AS (INSERT INTO drill.documents (id, kb, object, chunks) SELECT id, kb, object, 3 FROM new),
               kbs AS (
                   INSERT INTO knowledge_bases (id, name, embedding_model, top_k, similarity_threshold, user_id,
                       organization_id, created_at, updated_at)
                   SELECT kb, '', '', 1, 0, $2, $1, now(), now() FROM new GROUP BY kb
                   ON CONFLICT (id) DO NOTHING),
               documents AS (
                   INSERT INTO documents (id, knowledge_base_id, filename, file_path, source_type, status,
                       chunk_size, chunk_overlap, meta_info, created_at)
                   SELECT id, kb, '', locator, 'FILE', 'completed', 1, 0, '{}', now() FROM new)
               INSERT INTO document_chunks (id, document_id, knowledge_base_id, content, embedding, chunk_index,
                   token_count, metadata)
               SELECT gen_random_uuid(), id, kb, '', '[1,2,3]', n, 1, '{}' FROM new, generate_series(1, 3) n""",
            *(org.id, org.manager, documents, kbs, objects, [self.spell(object) for object in objects]),
        )
        return documents

    async def delete(self, org, kind, targets):
        column = "id" if kind == "document" else "kb"
        await org.connection.execute(
            f"""WITH marked AS (
                    UPDATE drill.documents SET deleted = true, deleted_as = {column}
                    WHERE {column} = ANY ($3) AND NOT deleted)
                INSERT INTO drill.deletes
                SELECT knowledge_lifecycle.delete_{kind}($1, $2, target), target,
                    (SELECT kb FROM drill.documents WHERE {column} = target LIMIT 1)
                FROM unnest($3::uuid[]) target""",
            *(org.id, org.manager, targets),
        )
        self.deletes += len(targets)

    async def undo(self, org, targets):
        """Each races the replicas' claims, and the ledger changes only if it wins."""
        for target in targets:
            try:
                await org.connection.execute(
                    """WITH undone AS (UPDATE drill.deletes SET undone = true WHERE target = $3 RETURNING event, kb),
                       back AS (
                           UPDATE drill.documents SET deleted = false
                           WHERE kb = (SELECT kb FROM undone) AND deleted_as = $3)
                       SELECT knowledge_lifecycle.undo_delete($1, $2, event) FROM undone""",
                    *(org.id, org.manager, target),
                )
            except asyncpg.PostgresError as error:
                if error.sqlstate not in ("KL409", "55P03"):
                    raise

    async def write_late(self, org, document):
        """What the host's writers do without looking whether a document is deleted."""
        with suppress(asyncpg.PostgresError):
            await org.connection.execute("UPDATE documents SET status = 'completed' WHERE id = $1", document)
        with suppress(asyncpg.ForeignKeyViolationError):
            await org.connection.execute(
                """WITH added AS (
                       INSERT INTO document_chunks (id, document_id, knowledge_base_id, content, embedding,
                           chunk_index, token_count, metadata)
                       SELECT gen_random_uuid(), id, knowledge_base_id, '', '[1,2,3]', 0, 1, '{}'
                       FROM documents WHERE id = $1 RETURNING document_id)
                   UPDATE drill.documents SET chunks = chunks + 1 WHERE id IN (TABLE added)""",
                document,
            )
