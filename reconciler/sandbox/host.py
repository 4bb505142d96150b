"""Writes and reads rows as the host does."""

from dataclasses import dataclass
from typing import Self
from uuid import UUID, uuid4

from reconciler.postgres.connection import Connection

# The host's retrieval query, without its ranking.
RETRIEVABLE = """
    SELECT c.* FROM public.document_chunks c
    JOIN public.documents d ON d.id = c.document_id AND d.status = 'completed'
    JOIN public.knowledge_bases kb ON kb.id = c.knowledge_base_id
    LEFT JOIN public.document_versions v ON v.id = c.document_version_id
    WHERE (v.id = kb.active_document_version_id AND v.status = 'ready'
        OR kb.active_document_version_id IS NULL AND c.document_version_id IS NULL)
"""


async def add_user(connection: Connection) -> UUID:
    user = uuid4()
    await connection.execute(
        """INSERT INTO public.users (id, email, name, social_provider, created_at, updated_at)
           VALUES ($1, $2, 'Sample user', 'none', now(), now())""",
        user,
        f"{user}@example.invalid",
    )
    return user


@dataclass
class Organization:
    connection: Connection
    id: UUID
    manager: UUID

    @classmethod
    async def create(cls, connection: Connection) -> Self:
        organization = cls(connection, uuid4(), await add_user(connection))
        await connection.execute(
            """INSERT INTO public.organization (id, name, created_by, is_active, created_at, updated_at)
               VALUES ($1, 'Sample organization', $2, true, now(), now())""",
            organization.id,
            organization.manager,
        )
        return organization

    async def add_kb(self, id: UUID | None = None) -> UUID:
        kb = id or uuid4()
        await self.connection.execute(
            """INSERT INTO public.knowledge_bases (id, name, embedding_model, top_k, similarity_threshold,
                   user_id, organization_id, created_at, updated_at)
               VALUES ($1, 'Sample KB', 'sample', 5, 0.5, $2, $3, now(), now())""",
            kb,
            self.manager,
            self.id,
        )
        return kb

    async def add_document(
        self, kb: UUID, file_path: str | None = None, chunks: int = 3, id: UUID | None = None
    ) -> UUID:
        """A completed document whose chunks have no version."""
        document = id or uuid4()
        await self.connection.execute(
            """INSERT INTO public.documents (id, knowledge_base_id, filename, file_path, source_type, status,
                   chunk_size, chunk_overlap, meta_info, created_at, updated_at)
               VALUES ($1, $2, 'sample', $3, 'FILE', 'completed', 500, 50, '{}', now(), now())""",
            document,
            kb,
            file_path,
        )
        await self.add_chunks(document, chunks)
        return document

    async def add_chunks(self, document: UUID, count: int, version: UUID | None = None) -> None:
        await self.connection.execute(
            """INSERT INTO public.document_chunks (id, document_id, knowledge_base_id, document_version_id,
                   content, embedding, chunk_index, token_count, metadata)
               SELECT gen_random_uuid(), d.id, d.knowledge_base_id, $3, 'Sample text', '[1,2,3]', n, 2, '{}'
               FROM public.documents d, generate_series(1, $2) n WHERE d.id = $1""",
            document,
            count,
            version,
        )

    async def ingest(self, document: UUID, chunks: int = 3) -> UUID:
        """Finishes an ingestion: a new active version, and an event to clean up the one before it."""
        version = uuid4()
        async with self.connection.transaction():
            (kb,) = await self.connection.fetch(
                """SELECT id, active_document_version_id AS previous FROM public.knowledge_bases
                   WHERE id = (SELECT knowledge_base_id FROM public.documents WHERE id = $1) FOR UPDATE""",
                document,
            )
            await self.connection.execute(
                """WITH completed AS (UPDATE public.documents SET status = 'completed' WHERE id = $4),
                   superseded AS (
                       UPDATE public.document_versions SET status = 'superseded', superseded_at = now()
                       WHERE id = $5),
                   added AS (
                       INSERT INTO public.document_versions (id, organization_id, knowledge_base_id,
                           legacy_document_id, version_number, status, created_at, updated_at)
                       SELECT $1, $2, $3, $4, coalesce(max(version_number), 0) + 1, 'ready', now(), now()
                       FROM public.document_versions WHERE knowledge_base_id = $3),
                   announced AS (
                       INSERT INTO public.knowledge_ingestion_outbox (id, organization_id, knowledge_base_id,
                           document_version_id, event_type, idempotency_key, target_ref,
                           created_at, updated_at)
                       VALUES (gen_random_uuid(), $2, $3, $1, 'document_version.cleanup_superseded',
                           gen_random_uuid(), jsonb_build_object('previous_document_version_id', $5::uuid),
                           now(), now()))
                   UPDATE public.knowledge_bases SET active_document_version_id = $1 WHERE id = $3""",
                version,
                self.id,
                kb["id"],
                document,
                kb["previous"],
            )
            await self.add_chunks(document, chunks, version)
        return version

    async def retrievable(self, kb: UUID) -> int:
        return int(await self.connection.fetchval(f"SELECT count(*) FROM ({RETRIEVABLE} AND kb.id = $1) r", kb))

    async def delete_document(self, document: UUID) -> UUID:
        event: UUID = await self.connection.fetchval(
            "SELECT knowledge_lifecycle.delete_document($1, $2, $3)", self.id, self.manager, document
        )
        return event

    async def delete_kb(self, kb: UUID) -> UUID:
        event: UUID = await self.connection.fetchval(
            "SELECT knowledge_lifecycle.delete_knowledge_base($1, $2, $3)", self.id, self.manager, kb
        )
        return event
