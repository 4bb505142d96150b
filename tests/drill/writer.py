"""The host: uploads, ingests, deletes, rolls back, and writes to what it has deleted."""

import uuid
from contextlib import suppress

import asyncpg

from reconciler.sandbox.host import Organization
from tests.support.uploads import upload

NAMES = ("report.pdf", "보고서 (최종).pdf", "a+b #1.pdf", "100%.pdf")


class Writer:
    def __init__(self, random, volume, root, bucket):
        self.random, self.volume, self.root, self.bucket = random, volume, root, bucket
        self.organizations = []

    def new_id(self):
        return uuid.UUID(int=self.random.getrandbits(128))

    def spell(self, object):
        if object.startswith("uploads/"):
            return self.random.choice([object, object, self.bucket.url(object)])
        return self.random.choice([object, f"{self.root}/{object}"])

    async def cycle(self, db):
        """A KB of 150 documents and 50 KBs of one; a second organization names ten of their objects too."""
        while len(self.organizations) < 20:
            self.organizations.append(await Organization.create(db))
        org, other = (Organization(db, each.id, each.manager) for each in self.random.sample(self.organizations, 2))
        objects = [
            f"{'uploads/' if self.random.random() < 0.25 else ''}{self.new_id().hex}_{self.random.choice(NAMES)}"
            for _ in range(200)
        ]
        await upload(self.bucket, [object for object in objects if "/" in object])
        for object in objects:
            if "/" not in object:
                (self.volume / object).touch()

        large, sharing = self.new_id(), self.new_id()
        kbs = [large] * 150 + [self.new_id() for _ in range(50)]
        async with db.transaction():
            documents = await self.add(org, kbs, objects)
            sharers = await self.add(other, [sharing] * 10, self.random.sample(objects, 10))
            for document in documents[-3:] * 2:
                await org.ingest(document, 2)
                await db.execute("UPDATE drill.documents SET chunks = chunks + 2 WHERE id = $1", document)

        await db.execute("BEGIN")
        await self.delete(org, "document", documents[140:150])
        await db.execute("ROLLBACK")
        for start in range(0, 140, 35):
            await self.delete(org, "document", documents[start : start + 35])
            await self.write_late(org, documents[start])
        await self.delete(other, "document", sharers[:5])
        await self.delete(org, "knowledge_base", self.random.sample(kbs[149:], 46))
        await self.write_late(org, documents[-1])

    async def add(self, org, kbs, objects):
        documents = [self.new_id() for _ in objects]
        await org.connection.execute(
            """WITH new (id, kb, object, locator) AS (
                   SELECT * FROM unnest($3::uuid[], $4::uuid[], $5::text[], $6::text[])),
               ledger AS (INSERT INTO drill.documents SELECT id, kb, object, 3 FROM new),
               kbs AS (
                   INSERT INTO knowledge_bases (id, name, embedding_model, top_k, similarity_threshold, user_id,
                       organization_id, created_at, updated_at)
                   SELECT kb, '', '', 1, 0, $2, $1, now(), now() FROM new GROUP BY kb),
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
            f"""WITH marked AS (UPDATE drill.documents SET deleted = true WHERE {column} = ANY ($3))
                INSERT INTO drill.deletes
                SELECT knowledge_lifecycle.delete_{kind}($1, $2, target), target,
                    (SELECT kb FROM drill.documents WHERE {column} = target LIMIT 1)
                FROM unnest($3::uuid[]) target""",
            *(org.id, org.manager, targets),
        )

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
