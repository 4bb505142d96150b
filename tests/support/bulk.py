"""Many documents at once."""


async def add_documents(db, kb, locators):
    await db.execute(
        """INSERT INTO documents (id, knowledge_base_id, filename, file_path, source_type, status, chunk_size,
               chunk_overlap, meta_info, created_at)
           SELECT gen_random_uuid(), $1, 'sample', locator, 'FILE', 'completed', 1, 0, '{}', now()
           FROM unnest($2::text[]) locator""",
        kb,
        list(map(str, locators)),
    )


async def delete_each_document(org):
    await org.connection.execute(
        "SELECT knowledge_lifecycle.delete_document($1, $2, id) FROM documents WHERE status = 'completed'",
        *(org.id, org.manager),
    )
