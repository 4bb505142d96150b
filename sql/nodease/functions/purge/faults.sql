-- What keeps the purge from working, or from seeing every row, as sentences for an operator.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_faults()
RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT fault FROM (VALUES
        ('documents', '{UPDATE,DELETE}', '{id,knowledge_base_id,file_path,status,updated_at}'),
        ('document_chunks', '{DELETE}', '{id,document_id,document_version_id,parent_chunk_id}'),
        ('document_versions', '{UPDATE,DELETE}', '{id,organization_id,knowledge_base_id,legacy_document_id,status}'),
        ('knowledge_bases', '{UPDATE,DELETE}', '{id,organization_id,lifecycle_state,active_document_version_id}'),
        ('knowledge_document_ingestion_jobs', '{UPDATE}', '{id,knowledge_base_id,document_id,result_document_version_id}'),
        ('knowledge_ingestion_outbox', '{UPDATE,DELETE}', '{id,organization_id,knowledge_base_id,event_type,status,
            owner_token,fencing_token,lease_expires_at,attempt_count,max_attempts,next_retry_at,retryable,
            safe_reason_code,dead_lettered_at,target_ref,safe_metadata,created_at,updated_at}'),
        ('rag_answer_runs', '{UPDATE}', '{id,knowledge_base_id}'),
        ('knowledge_collection_items', '{UPDATE,DELETE}', '{id,knowledge_base_id}'),
        ('source_policy_kb_use_grants', '{UPDATE,DELETE}', '{id,knowledge_base_id}'),
        ('source_authorization_provenance', '{UPDATE,DELETE}', '{id,knowledge_base_id}'),
        ('user_knowledge_permissions', '{UPDATE,DELETE}', '{id,knowledge_base_id}'),
        ('team_knowledge_permissions', '{UPDATE,DELETE}', '{id,knowledge_base_id}')
    ) used (name, privileges, columns),
        table_faults('public.' || used.name, used.privileges::text[], used.columns::name[]) fault;

    IF NOT EXISTS (
        SELECT FROM pg_index i WHERE i.indexrelid = to_regclass('public.ix_reconciler_documents_locator') AND i.indisvalid)
    THEN
        RETURN NEXT 'The index ix_reconciler_documents_locator, which finds shared objects, is missing or invalid.';
    END IF;
END $$;
