SELECT c.conname AS name, c.conrelid::regclass::text AS child, parent.relname AS parent,
    c.confdeltype IN ('a', 'r') AS blocks
FROM pg_constraint c
JOIN pg_class parent ON parent.oid = c.confrelid AND parent.relnamespace = 'public'::regnamespace
JOIN pg_class child ON child.oid = c.conrelid
JOIN pg_attribute a ON a.attrelid = c.conrelid AND a.attnum = c.conkey[1]
WHERE c.contype = 'f' AND c.conparentid = 0
    AND parent.relname IN (
        'knowledge_bases', 'documents', 'document_versions', 'document_chunks', 'knowledge_ingestion_outbox',
        'knowledge_collection_items', 'source_policy_kb_use_grants', 'source_authorization_provenance',
        'user_knowledge_permissions', 'team_knowledge_permissions')
    AND NOT (child.relnamespace = 'public'::regnamespace AND child.relname || '.' || a.attname IN (
        'document_chunks.document_id', 'document_chunks.document_version_id', 'document_chunks.knowledge_base_id',
        'document_chunks.parent_chunk_id', 'document_versions.knowledge_base_id',
        'document_versions.legacy_document_id', 'documents.knowledge_base_id',
        'knowledge_bases.active_document_version_id', 'knowledge_collection_items.knowledge_base_id',
        'knowledge_document_ingestion_jobs.document_id', 'knowledge_document_ingestion_jobs.knowledge_base_id',
        'knowledge_document_ingestion_jobs.result_document_version_id',
        'knowledge_ingestion_outbox.document_version_id', 'knowledge_ingestion_outbox.knowledge_base_id',
        'rag_answer_runs.knowledge_base_id', 'source_authorization_provenance.knowledge_base_id',
        'source_policy_kb_use_grants.knowledge_base_id', 'team_knowledge_permissions.knowledge_base_id',
        'user_knowledge_permissions.knowledge_base_id'))
ORDER BY 2, 1
